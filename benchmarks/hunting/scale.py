"""The engine's memory and speed on made-up traffic, each run in a process of its own."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.papers.results import table
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt
from tests import planting
from tests.planting import DAY, HOUR, ZEEK

PIECE = 50_000


def _run(count, days, flooding):
    beacon = planting.beacon("10.1.0.7", "203.0.113.9", 900, 0.3, length=days * DAY)
    hunt, pieces, busy = Hunt(ZEEK), count // PIECE, 0.0
    length = days * DAY / pieces
    for piece in range(pieces):
        web = planting.browsing(5000, PIECE, length=length, sites=100_000, seed=piece, name=f"web{piece}")
        web = web.with_flows(start=web.flows.start + piece * length, end=web.flows.end + piece * length)
        due = (beacon.flows.start - planting.MIDNIGHT) // length == piece
        batches = [planting.merged(web, beacon.take(due))]
        if flooding and piece == pieces // 10:
            batches = chain(batches, _flood(flooding, (piece + 1) * length))
        for batch in batches:
            began = time.process_time()
            hunt.read([batch])
            busy += time.process_time() - began
    raised = [incident for incident in hunt.incidents() if incident.severity >= MEDIUM]
    found = [place for place, incident in enumerate(raised, 1) if incident.destination == "203.0.113.9"]
    floods = [incident.connections for incident in raised if incident.kind == "flood"]
    # getrusage would give the parent's peak, where that is higher.
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024
    place = f"{found[0] if found else '-'} of {len(raised)}"
    return [f"{hunt.connections:,}", days, place, floods, megabytes, f"{hunt.connections / busy:,.0f}"]


def _flood(sources, start):
    for first in range(0, sources, PIECE):
        batch = planting.flood(
            "10.1.0.1", PIECE, HOUR / 100, start=start + first / PIECE * HOUR / 100, name=f"flood{first}"
        )
        batch.flows.source_ip.low[:] += np.uint64(first)
        yield batch


def scale(runs=((10_000_000, 7, 0), (1_500_000, 1, 1_000_000))):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        rows = [processes.submit(_run, *run).result() for run in runs]
    table(
        "5,000 hosts",
        ["Connections", "Days", "The beacon's rank", "Floods' sizes", "Peak MB", "Connections a CPU second"],
        rows,
    )
