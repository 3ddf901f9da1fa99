from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from hullwatch.config.pipeline import NORMAL, UNKNOWN
from hullwatch.config.sections import Suppression
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.engine import Engine
from hullwatch.incidents.scopes import dismissal
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests import planting
from tests.hunts import at_home, hunted, raised, ranked
from tests.planting import DAY, HOUR, ZEEK, beacon, browsing, connections, merged

HOST, CONTROLLER = "10.1.0.7", "203.0.113.9"
SERVERS = [f"10.9.0.{n}" for n in range(1, 41)]


@pytest.fixture(scope="module")
def day():
    return merged(
        browsing(20, 4000),
        beacon(HOST, CONTROLLER, 60, 0.3),
        *(beacon("10.1.0.8", f"192.0.2.{n}", 600, 0.03, seed=n, name=f"peer{n}", port=2000 + n) for n in range(8)),
        planting.scan("10.1.0.1", SERVERS, range(1, 41), 1, start=HOUR),
        planting.logins("10.1.0.2", SERVERS, 2, 60, start=5 * HOUR),
        planting.upload("10.1.0.3", "203.0.113.20", 200, 30),
        planting.tunnel("10.1.0.4", "10.9.0.53", "example.net", 500, 10),
        planting.flood("10.9.0.1", 2000, 20, start=9 * HOUR),
    )


def pieces(batch, count):
    cuts = [0, *np.sort(np.random.default_rng(count).integers(0, len(batch), count - 1)), len(batch)]
    return [batch.take(slice(a, b)) for a, b in pairwise(cuts) if a < b]


def said(batch, classes):
    verdicts = Verdicts.normal(batch.reported.shape)
    return replace(verdicts, classes=np.broadcast_to(np.array(classes, object), len(batch)).copy())


def test_batch_sizes_and_restarts_change_no_incident_and_no_alert(day, tmp_path):
    engine = Engine(ZEEK)
    whole, incidents = engine.process(day, 0), ranked(engine)
    assert {each.kind for each in incidents} == {"beacon", "scan", "brute_force", "exfiltration", "tunnel", "flood"}
    parts = []
    with State(tmp_path, ZEEK, create=True) as state:
        store = EngineStore(state)
        for number, piece in enumerate(pieces(day, 120)):
            if number % 10 == 0:
                engine.process(piece, 0)  # As if killed before the checkpoint.
                store.load(engine := Engine(ZEEK))
            parts.append(engine.process(piece, 0))
            store.save(engine, engine.updates())
        assert state.incidents.find(IncidentFilter()) == incidents
    assert np.concatenate([part.incidents for part in parts]).tolist() == whole.incidents.tolist()
    assert np.concatenate([part.risks for part in parts]).tolist() == whole.risks.tolist()


def test_only_connections_of_raised_incidents_are_alerts(day):
    scored = Engine(ZEEK).process(day, 0)
    names = np.strings.slice(day.ids, 0, 3)
    assert not scored.alerts[names == "web"].any()
    assert 0.85 < scored.alerts[names == "bea"].mean() < 1
    assert set(scored.verdicts.classes[scored.alerts]) == {UNKNOWN}
    assert set(scored.verdicts.classes[~scored.alerts]) == {NORMAL}


def outline(incidents):
    return sorted((each.kind, each.source, each.connections) for each in incidents if each.risk >= 50)


def test_repeated_records_are_counted_once(day):
    rows = np.sort(np.append(np.arange(len(day)), np.arange(0, len(day), 3)))
    assert hunted(day.take(rows)) == hunted(day)
    assert outline(hunted(Batch.concatenate([day, day]))) == outline(hunted(day))


@pytest.mark.parametrize("wrong", [0.0, 4.07e9])
def test_wrong_timestamps_cost_no_incident_and_stretch_none(day, wrong):
    start, end = day.flows.start.copy(), day.flows.end.copy()
    start[::97] = end[::97] = wrong
    incidents = hunted(day.with_flows(start=start, end=end))
    assert [row[:2] for row in outline(incidents)] == [row[:2] for row in outline(hunted(day))]
    assert all(each.end - each.start < 1.1 * DAY for each in incidents)


def test_hours_out_of_order_cost_no_incident(day):
    hours = np.random.default_rng(0).permutation(30)[((day.flows.end - planting.MIDNIGHT) // HOUR).astype(int)]
    assert outline(hunted(day.take(np.argsort(hours, kind="stable")))) == outline(hunted(day))


def test_sites_with_the_same_addresses_are_kept_apart():
    engine = Engine(at_home(sites={"east": "", "west": ""}))
    found = raised(
        *(beacon(HOST, CONTROLLER, 60, 0.3, name=site, site=site) for site in ("east", "west")), engine=engine
    )
    assert sorted((each.site, each.connections) for each in found) == [("east", 1440), ("west", 1440)]


def test_a_dismissal_silences_its_channel_alone_and_its_removal_is_exact():
    traffic = merged(browsing(20, 4000), beacon(HOST, CONTROLLER, 60), beacon(HOST, "203.0.113.1", 20, name="other"))
    morning, noon, evening = (traffic.take(rows) for rows in np.array_split(np.arange(len(traffic)), 3))
    engine = Engine(ZEEK)
    engine.process(morning, 0)
    (update,) = (each for each in engine.updates() if each.incident.destination == CONTROLLER)
    engine.follow([dismissal("rule", "channel", update.incident, update.findings)])
    scored = engine.process(noon, 0)
    assert set(noon.flows.destination_ip[scored.alerts].tolist()) == {"203.0.113.1"}
    assert {each.destination: each.dismissed_by for each in ranked(engine)} == {CONTROLLER: "rule", "203.0.113.1": ""}
    engine.follow([])
    engine.process(evening, 0)
    assert ranked(engine) == hunted(traffic)


def test_a_suppression_rule_silences_a_kind_of_behaviour(day):
    engine = Engine(at_home(suppress=(Suppression(source="10.1.0.0/30", class_="scan"),)))
    scored = engine.process(day, 0)
    assert not scored.alerts[np.strings.startswith(day.ids, "scan")].any()
    listed = [incident for incident in ranked(engine) if not incident.suppressed]
    assert outline(listed) == [row for row in outline(hunted(day)) if row[0] != "scan"]


def test_a_lone_odd_connection_is_low_and_a_run_of_them_is_raised():
    odd = merged(connections("lone", [0], "10.1.0.1", CONTROLLER), connections("run", np.arange(400), HOST, "10.9.0.1"))
    engine = Engine(ZEEK)
    scored = engine.process(odd, 0, said(odd, UNKNOWN))
    assert [(each.kind, each.source, each.severity) for each in ranked(engine)] == [
        ("anomaly", HOST, 47),
        ("anomaly", "10.1.0.1", 21),
    ]
    assert not scored.alerts[odd.ids == "lone-0"]


@pytest.mark.parametrize(
    ("confidence", "alerts"), [(0.7, [False, False, True]), (0.95, [True, True, True])], ids=["doubtful", "sure"]
)
def test_a_learned_class_is_raised_by_one_sure_verdict_or_by_several_doubtful_ones(confidence, alerts):
    batch = connections("named", [0, 100, 900], HOST, CONTROLLER)
    verdicts = replace(said(batch, "worm"), confidence=np.full(3, confidence))
    assert Engine(ZEEK).process(batch, 0, verdicts).alerts.tolist() == alerts


@pytest.mark.parametrize(
    ("attack", "kind"),
    [(beacon(HOST, CONTROLLER, 60), "beacon"), (planting.scan(HOST, SERVERS, [445], 5), "scan")],
)
def test_what_the_model_names_first_stays_one_incident_when_its_behaviour_shows(attack, kind):
    engine, first, rest = Engine(ZEEK), attack.take(slice(3)), attack.take(slice(3, None))
    engine.process(first, 0, said(first, "worm"))
    (early,) = ranked(engine)
    engine.process(rest, 0, said(rest, "worm"))
    (late,) = ranked(engine)
    assert (early.kind, early.class_, early.severity) == ("learned", "worm", 47)
    assert (late.id, late.kind, late.class_, late.connections) == (early.id, kind, "worm", len(attack))


def test_a_fast_beacon_that_is_also_unusual_is_one_incident():
    attack, engine = beacon(HOST, CONTROLLER, 5, length=2 * HOUR), Engine(ZEEK)
    engine.process(attack, 0, said(attack, UNKNOWN))
    assert outline(ranked(engine)) == outline(hunted(attack)) == [("beacon", HOST, len(attack))]


def test_a_class_that_the_model_forgets_leaves_no_trace_in_an_incident():
    attack, engine = beacon(HOST, CONTROLLER, 60), Engine(ZEEK)
    engine.process(attack, 0, said(attack, "worm"))
    engine.site("").tracker.keep_classes([NORMAL])
    ((undone,), (never,)) = ranked(engine), hunted(attack)
    assert undone == never


def test_a_stray_verdict_does_not_name_a_beacon():
    attack, engine = beacon(HOST, CONTROLLER, 60), Engine(ZEEK)
    engine.process(attack, 0, said(attack, ["worm" if n % 100 == 99 else NORMAL for n in range(len(attack))]))
    assert [each.class_ for each in ranked(engine)] == [UNKNOWN]


def test_records_without_addresses_are_alerts_gathered_by_class():
    batch, engine = Batch.unset(ZEEK, list("abcd")), Engine(ZEEK)
    scored = engine.process(batch, 1e9, said(batch, ["dos", NORMAL, "dos", UNKNOWN]))
    assert scored.alerts.tolist() == [True, False, True, True]
    assert [(each.class_, each.connections) for each in ranked(engine)] == [("dos", 2), (UNKNOWN, 1)]
