"""The ranking on the real captures of docs/benchmarks/hunting.md."""

import numpy as np
import pytest

from benchmarks.hunting.captures import BENIGN, MALICIOUS, ends_of, rank
from hullwatch.formats.files.file_reader import read_files
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt
from tests.arrivals import interleaved, shifted, shuffled
from tests.planting import HOUR

CAPTURES = {capture.name.rpartition("/")[2].partition(".")[0]: capture for capture in MALICIOUS + BENIGN}
INTRUDED = {
    "comfoo": ([1], 1),
    "zetaswitch": ([1], 2),
    "ctu-botnet-4": ([1], 2),
    "nmap": ([1], 1),
    "iot23-34-1": ([2, 1], 6),
    "vps": ([1], 4),
}
"""The lowest rank of each intruder by risk, and the most cases."""
QUIET = {"ctu-normal-40": (2, 1), "ctu-normal-42": (0, 1), "sme-ubuntu": (0, 0), "sme-windows": (0, 0)}
"""The most incidents from home, and from outside."""
READ = pytest.mark.parametrize("read", ["folder", "conn"])

pytestmark = pytest.mark.slow


def raised(hunt):
    return sorted((each for each in hunt.incidents() if each.severity >= MEDIUM), key=lambda each: -each.risk)


def hunted(data, name, read):
    capture = CAPTURES[name]
    path, hunt = data / (capture.name if "/" in capture.name else f"captures/{name}"), Hunt(capture.pipeline())
    paths = [path] if read == "folder" or path.is_file() else sorted(path.rglob("conn.*"))
    hunt.read(chunk.batch for _, chunk in read_files(capture.pipeline(), list(map(str, paths)), windows=False))
    return raised(hunt)


@READ
@pytest.mark.parametrize("name", INTRUDED)
def test_each_known_intruder_keeps_its_rank(data, name, read):
    incidents, (ranks, most) = hunted(data, name, read), INTRUDED[name]
    for intruder, lowest in zip(CAPTURES[name].intruders, ranks, strict=True):
        assert rank(ends_of(incidents), *intruder) in range(1, lowest + 1)
    assert len({incident.case for incident in incidents}) <= most


@READ
@pytest.mark.parametrize("name", QUIET)
def test_a_benign_capture_stays_quiet(data, name, read):
    incidents, (most_own, most_others) = hunted(data, name, read), QUIET[name]
    own = sum(incident.direction in ("outbound", "internal") for incident in incidents)
    assert own <= (most_own if read == "folder" else 0)
    assert len(incidents) - own <= most_others


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", ["comfoo", "zetaswitch", "ctu-botnet-4", "iot23-34-1", "ctu-normal-40"])
def test_neither_disorder_nor_a_second_sensor_changes_a_severity(name):
    def severities(batch):
        hunt = Hunt(CAPTURES[name].pipeline())
        hunt.engine.process(batch, 0)
        incidents = (update.incident for update in hunt.engine.updates())
        return sorted((each.source, each.destination, each.severity) for each in incidents if each.severity >= MEDIUM)

    batch = CAPTURES[name].read()
    expected = severities(batch := batch.take(np.argsort(batch.flows.end, kind="stable")))
    assert severities(shuffled(batch, 6 * HOUR)) == expected
    assert [severities(interleaved(batch, shifted(batch, skew))) for skew in (1, 3 * HOUR)] == [expected] * 2
