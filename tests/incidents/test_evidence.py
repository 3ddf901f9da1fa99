"""An incident is what its signs say, and more evidence hides none."""

import numpy as np
import pytest

from hullwatch.detectors.registry import DETECTORS
from hullwatch.engine import Engine
from hullwatch.incidents.cases import CORROBORATION, EXPLAINED
from hullwatch.incidents.incident import MEDIUM
from hullwatch.incidents.scorer import PRIOR, risk_of
from tests import planting
from tests.arrivals import SERVERS, attacked_day
from tests.hunts import hunted, raised
from tests.planting import DAY, HOUR, ZEEK, beacon, browsing, connections, merged

HOST, CONTROLLER = "10.1.0.7", "203.0.113.9"
OUTSIDE = [f"192.0.2.{n}" for n in range(1, 201)]


def behaviours(random):
    """All by one host, and most on one port, so that they compete for the same profiles."""
    port, start = random.choice([22, 443, 445, 8080]), lambda: random.uniform(0, 18 * HOUR)
    size = {"sent": 60, "received": 0} if random.random() < 0.5 else {}
    return [
        beacon(HOST, CONTROLLER, random.uniform(20, 120), 0.2, port=port, **size),
        planting.scan(HOST, OUTSIDE[: random.choice([70, 200])], [port], 1, start=start(), name="outside"),
        planting.scan(HOST, SERVERS, [port], 2, start=start()),
        planting.scan(HOST, [CONTROLLER], range(1, 300), 0.1, start=start(), name="ports"),
        planting.logins(HOST, SERVERS[:30], 2, 20, start=start()),
        planting.upload(HOST, "203.0.113.20", 200, 30, start=start()),
        planting.tunnel(HOST, "10.9.0.53", "example.net", 500, 10, start=start()),
        connections("flood", start() + np.arange(2000) / 200, HOST, SERVERS[0], port, 60, 0, 0),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_another_behaviour_lowers_no_incident_without_a_sign_that_says_why(seed):
    random = np.random.default_rng(seed)
    attacks, usual = behaviours(random), browsing(20, 2000)
    first = attacks.pop(random.integers(len(attacks)) if seed % 2 else 0)
    others = [attacks[n] for n in random.permutation(len(attacks))[:3]]
    after = hunted(merged(usual, first, *others))
    for before in (each for each in hunted(merged(usual, first)) if each.severity >= MEDIUM):
        same = [each for each in after if each.id == before.id] or [each for each in after if each.kind == before.kind]
        assert any(each.severity >= before.severity or set(each.doubts) - set(before.doubts) for each in same)


def test_an_unanswered_beacon_is_as_severe_after_failed_contacts_on_its_port():
    calls = beacon(HOST, CONTROLLER, 60, 0.2, start=HOUR, sent=60, received=0)
    (alone,), beside = raised(calls), raised(calls, planting.scan(HOST, OUTSIDE[:70], [443], 1))
    assert [(each.severity, each.connections) for each in beside if each.id == alone.id] == [(alone.severity, 1440)]


@pytest.mark.parametrize("period", [20, 60, 300])
def test_a_beacon_on_a_login_port_is_one_incident(period):
    (incident,) = raised(calls := beacon(HOST, CONTROLLER, period, 0.2, port=22, length=2 * DAY))
    assert (incident.kind, incident.connections) == ("beacon", len(calls))


def test_signs_are_declared_by_their_detector_and_add_up_to_the_evidence():
    engine = Engine(ZEEK)
    engine.process(merged(attacked_day(), *behaviours(np.random.default_rng(0))[1:]), 0)
    updates = engine.updates()
    assert len(updates) > 12
    for update in updates:
        assert update.incident.risk == pytest.approx(risk_of(sum(s.weight for s in update.incident.signs)), abs=0.11)
        assert {sign.name for sign in update.incident.signs} <= {*PRIOR, EXPLAINED, CORROBORATION}
        for finding in update.findings:
            detector = DETECTORS[finding.kind]
            assert sum(sign.weight for sign in finding.signs) == pytest.approx(finding.evidence, abs=0.001)
            assert {sign.name for sign in finding.signs} <= {sign.name for sign in (detector.base, *detector.signs)}


def test_no_two_signs_share_a_name():
    signs = {sign for detector in DETECTORS.values() for sign in (detector.base, *detector.signs)}
    assert len(signs) == len({sign.name for sign in signs})
