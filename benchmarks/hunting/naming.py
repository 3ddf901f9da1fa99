"""The label loop: one beacon is named, and another of its kind then starts on another host."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.hunting.planted import office
from benchmarks.papers.results import table
from hullwatch.data.label import Label
from hullwatch.formats.decoders import decoder_for
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.state import State
from tests import planting
from tests.planting import HOUR, MIDNIGHT, ZEEK

NAMED_AT, SECOND_STARTS, END = 6 * HOUR, 7 * HOUR, 10 * HOUR
CONTROLLERS = ("203.0.113.1", "203.0.113.2")


def _run(traffic, *, name):
    """The seconds until the second beacon has its name and until it is raised, and the other raised incidents."""
    lines = planting.zeek_lines(traffic)
    batch = decoder_for(ZEEK, "records").decode(lines, [None] * len(lines)).batch
    ends = batch.flows.end - MIDNIGHT
    with TemporaryDirectory() as folder, State(Path(folder), ZEEK, create=True) as state:
        daemon = SimulatedDaemon(ZEEK, state)
        morning = daemon.score(batch.take(ends < NAMED_AT))
        if name:
            named = morning.batch.take(np.strings.startswith(morning.batch.ids, "first"))
            daemon.label([Label(id_, "implant", batch="named") for id_ in named.ids.tolist()], named)
            daemon.settle()
        later = daemon.score(batch.take((ends >= NAMED_AT) & (ends < END)))
        incidents = [update.incident for update in daemon.engine.updates()]
    second = later.take(np.strings.startswith(later.batch.ids, "second"))
    delays = (second.times[rows] - second.times[0] for rows in (second.verdicts.classes == "implant", second.alerts))
    others = [each for each in incidents if each.severity >= MEDIUM and each.destination not in CONTROLLERS]
    return *(f"{each.min():,.0f}" if len(each) else "never" for each in delays), len(others)


def naming(kinds=((30, 0.2), (120, 0.5))):
    rows, background = [], office(names=False, seed=1, hosts=2)
    for period, jitter in kinds:
        traffic = planting.merged(
            *background,
            planting.beacon("10.0.0.10", CONTROLLERS[0], period, jitter, name="first"),
            planting.beacon("10.1.0.11", CONTROLLERS[1], period, jitter, start=SECOND_STARTS, seed=1, name="second"),
        )
        rows += [[f"{period} s ± {jitter:.0%}", name, *_run(traffic, name=name)] for name in (False, True)]
    header = ["Beacons", "First is named", "Second named after (s)", "Raised after (s)", "Other incidents"]
    table("Ten hours of eight hosts, with the SVMs", header, rows)
