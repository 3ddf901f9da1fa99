import shutil

import pytest

from hullwatch.demo.simulator import Simulator
from hullwatch.store.state import State
from tests.console.analyst import Analyst
from tests.console.office import ZEEK, alerts_on, changed, learn_baseline, store


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    folder = learn_baseline(tmp_path_factory.mktemp("office"))
    with State(folder) as state:
        state.recent_db.execute("DELETE FROM incidents")
    return folder


@pytest.fixture(scope="session")
def attack(baseline):
    """Two incidents an hour after the baseline: 120 alerts of a scan, and 30 of guessed passwords."""
    alerts = alerts_on(baseline, Simulator(1).take(2000, {"scan": 0.15, "brute_force": 0.05})[0])
    alerts = changed(alerts, start=alerts.times + 3700)
    sources = alerts.batch.flows.source_ip.text()
    scan, guessing = (alerts.take(sources == ip) for ip in ("10.0.1.50", "192.0.2.251"))
    assert len(scan) >= 120
    assert len(guessing) >= 30
    return scan.take(slice(-120, None)), guessing.take(slice(-30, None))


@pytest.fixture
def calm(tmp_path, baseline):
    return shutil.copytree(baseline, tmp_path / "state")


@pytest.fixture
def folder(calm, attack):
    for alerts in attack:
        store(calm, alerts)
    return calm


@pytest.fixture
def state(folder):
    with State(folder, ZEEK) as opened:
        yield opened


@pytest.fixture
def analyst(folder):
    return Analyst(folder)
