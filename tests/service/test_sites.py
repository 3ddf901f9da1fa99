"""Sites with wrong clocks and untidy inputs, through the running daemon."""

import re
import time

from hullwatch.incidents.incident import MEDIUM
from hullwatch.store.daemon_status import read_status
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests.arrivals import interleaved, shifted, shuffled
from tests.hunts import hunted
from tests.planting import DAY, HOUR, beacon, browsing, merged, zeek_lines
from tests.rig import Daemon, hullwatch

WANTED = "beacon", "203.0.113.9"


def test_each_site_finds_its_own_beacon_and_status_names_those_with_wrong_times(tmp_path):
    day = merged(browsing(20, 2000), beacon("10.1.0.7", "203.0.113.9", 60, 0.3))
    today = shifted(day, time.time() - day.flows.end.max(), "today")
    sites = {
        "shuffled": shuffled(today, 6 * HOUR),
        "behind": shifted(today, -365 * DAY),
        "doubled": interleaved(shifted(today, 3 * HOUR), today),
        "jumbled": shuffled(today, 12 * HOUR),
        "right": today,
    }
    for name, batch in sites.items():
        (tmp_path / name).write_bytes(b"\n".join([*zeek_lines(shifted(batch, 0, name)), b""]))
    (expected,) = (each for each in hunted(day) if each.severity >= MEDIUM)

    def beacons():
        with State(daemon.state) as state:
            found = [each for each in state.incidents.find(IncidentFilter()) if (each.kind, each.destination) == WANTED]
        return {each.site: (each.severity, round(each.connections / expected.connections, 1)) for each in found}

    with Daemon("zeek", tmp_path / "state", "--set=baseline.every=1000000", "--follow", *sites, cwd=tmp_path) as daemon:
        daemon.reaches("verdicts_total", total := sum(map(len, sites.values())))
        daemon.until(lambda: beacons() == dict.fromkeys(sites, (expected.severity, 1)), 40)
        daemon.until(lambda: sum(each.records for each in read_status(daemon.state).inputs) == total)
        said = hullwatch("status", "zeek", "--state", daemon.state).stdout
    assert "The clock of site behind is 365 days behind" in said
    assert re.search(r"The clock of site doubled is (2.\d|3) hours ahead", said)
    assert "Site doubled: Two sensors see the same connections, and their clocks differ by 3 hours" in said
    assert "Site jumbled:" in said
    assert "site right" not in said.lower()
    assert "Site shuffled:" not in said
