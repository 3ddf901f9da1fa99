"""Whether memory levels off over a month of generated traffic: browsing with names, leases that move, and habits."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.papers.results import table
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import Events, Handshakes, Leases, Lookups
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt
from tests import habits, planting
from tests.planting import DAY, MIDNIGHT, ZEEK

HOSTS, SITES, BATCHES, BATCH = 300, 100_000, 20, 10_000
NAMES = Categorical.of([f"www.site{number}.example" for number in range(SITES)])
CONTROLLER = "203.0.113.9"


def _day(day):
    """In batches, so that the generator's own memory stays small."""
    random, length = np.random.default_rng(day), DAY / BATCHES
    laptop = f"fd00::{random.integers(1, 1 << 16):x}:7a2e:91b0:{day + 1:x}"
    beacon = planting.beacon(laptop, CONTROLLER, 300, 0.2, length=0.98 * DAY, seed=day)
    parts = [beacon, habits.calls(random), habits.bittorrent(random), habits.update_peers(random)]
    for piece in range(BATCHES):
        web = planting.browsing(HOSTS, BATCH, length=length, sites=SITES, seed=day * BATCHES + piece, name=f"w{piece}")
        sites = (web.flows.destination_ip.low - web.flows.destination_ip.low.min()).astype(int)
        web = _later(web.with_flows(domain=NAMES[sites].compact()), piece * length)
        batch = planting.merged(web, *(each.take((each.flows.end - MIDNIGHT) // length == piece) for each in parts))
        batch.ids[:] = np.strings.add(batch.ids, f"-{day}")
        yield _later(batch, day * DAY)


def _later(batch, seconds):
    return batch.with_flows(start=batch.flows.start + seconds, end=batch.flows.end + seconds)


def _leases(day):
    """Every day, a third of the devices swap their addresses."""
    devices = np.append(np.arange(200), 200 + np.random.default_rng(day).permutation(HOSTS - 200))
    columns = {
        "time": np.full(HOSTS, MIDNIGHT + day * DAY),
        "assigned_ip": [f"10.1.{number // 256}.{number % 256}" for number in range(HOSTS)],
        "mac": [f"02:00:00:00:{number // 256:02x}:{number % 256:02x}" for number in devices],
        "host_name": [f"pc-{number}" for number in devices],
    }
    return Events.of([Leases.of(HOSTS, columns)])


def _events(batch):
    flows = batch.flows.take(batch.flows.domain.known)
    ends = {name: getattr(flows, name) for name in ("source_ip", "destination_ip", "destination_port")}
    ends["time"], answered = flows.start, Categorical.full(len(flows), "NOERROR")
    lookups = Lookups.of(len(flows), ends | {"query": flows.domain, "rcode": answered})
    return Events.of([lookups, Handshakes.of(len(flows), ends | {"server_name": flows.domain})])


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def _run(days):
    hunt, rows = Hunt(ZEEK), []
    for day in range(days):
        hunt.engine.observe_events(_leases(day), 0)
        for batch in _day(day):
            hunt.engine.observe_events(_events(batch), 0)
            hunt.read([batch])
        raised = [incident for incident in hunt.incidents() if incident.severity >= MEDIUM]
        counts = len({each.case for each in raised}), sum(each.destination == CONTROLLER for each in raised)
        if day % 5 == 4 or not day:
            rows.append([day + 1, f"{hunt.connections:,}", *counts, _megabytes("VmRSS"), _megabytes("VmHWM")])
    return rows


def month(days=30):
    """The figures include the generator's memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as processes:
        rows = processes.submit(_run, days).result()
    table(f"{HOSTS} hosts", ["Day", "Connections", "Cases", "The beacon's incidents", "MB", "Peak MB"], rows)
