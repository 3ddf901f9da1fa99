"""Decisions, through the real engine and learner."""

import tarfile
from collections import Counter

import pytest

from hullwatch.errors import HullwatchError
from hullwatch.store.state import State
from hullwatch.triage.class_editing import remove_class, rename_class
from hullwatch.triage.connection_lists import incident_activity, runs_of
from hullwatch.triage.decision_stages import stages
from hullwatch.triage.overview import Overview
from hullwatch.triage.review_service import Choice
from hullwatch.triage.search import incident_filter
from tests import planting
from tests.campus import AGENTS, BACKUP, CONTROLLER, INFECTED, LONG_HOST, SCANNER, ZEEK, Campus, channels
from tests.needs import ROOT
from tests.planting import DAY, HOUR, MIDNIGHT


def stage(campus, decision):
    decision = campus.state.decisions.get(decision.id)
    return stages(campus.state, Overview.of(campus.state), [decision])[decision.id].name


def classes_of(scored, name):
    return Counter(scored.verdicts.classes[[id_.startswith(name) for id_ in scored.batch.ids.tolist()]].tolist())


def test_the_next_day_the_beacon_has_its_name_and_nothing_dismissed_returns_after_a_restart(campus):
    campus.decide([campus.incident(INFECTED)], "comfoo")
    campus.decide([campus.incident(AGENTS[0])], "normal", scope="destination")
    campus.decide(campus.undecided(), "normal")
    assert {version.status for version in campus.retrain()} == {"accepted"}
    campus.restart()
    third = planting.beacon("10.1.0.13", BACKUP, 240, 0.2, start=DAY, name="third", received=2600)
    scored = campus.feed(planting.merged(*channels(1), third))
    assert campus.undecided() == []
    assert classes_of(scored, "beacon").most_common(1)[0][0] == "comfoo"
    assert set(scored.batch.flows.source_ip[scored.alerts].tolist()) == {INFECTED}


def test_a_dismissal_with_an_end_date_labels_nothing_and_the_incident_returns_after_it(campus):
    agent = campus.incident(AGENTS[0])
    with pytest.raises(HullwatchError, match="went on after that end date"):
        campus.decide([agent], "normal", until=MIDNIGHT + HOUR)
    campus.decide([agent], "normal", until=MIDNIGHT + DAY + 6 * HOUR)
    assert campus.labels() == {}
    for hours, is_back in ((0, False), (6, True)):
        when = {"start": DAY + hours * HOUR, "length": 5 * HOUR, "name": f"later{hours}"}
        campus.feed(planting.beacon(AGENTS[0], BACKUP, 240, 0.2, received=2600, **when))
        assert (agent.id in [each.id for each in campus.undecided()]) == is_back


def test_a_dismissed_channel_returns_if_it_begins_to_exfiltrate(campus):
    campus.decide([agent := campus.incident(AGENTS[0])], "normal")
    campus.feed(planting.upload(AGENTS[0], BACKUP, 5000, 40, start=DAY))
    assert ("exfiltration", agent.source) in [(each.kind, each.source) for each in campus.undecided()]


def test_undoing_a_change_of_mind_brings_back_the_earlier_labels_and_rule(campus):
    agent = campus.anomaly()
    (first,) = campus.decide([agent], "normal")
    (second,) = campus.decide([agent], "implant")
    assert (campus.labels(), campus.state.incidents.rules()) == ({"implant": agent.connections}, [])
    assert stage(campus, first) == "replaced"
    campus.review.undo([second.id])
    assert (campus.labels(), campus.state.incidents.rules()) == ({"normal": agent.connections}, [first.rule])
    assert campus.review.incident(agent.id).decision == "normal"
    with pytest.raises(HullwatchError, match="already undone by ada"):
        campus.review.undo([second.id])


def test_a_decision_labels_no_connection_that_came_after_the_analyst_looked(campus):
    seen = campus.review.snapshot(campus.incident(INFECTED))
    campus.feed(channels(1)[0])
    assert campus.incident(INFECTED).connections == 2 * 552
    campus.review.decide(campus.review.propose([seen], Choice("comfoo")))
    assert campus.labels() == {"comfoo": 552}


def test_of_several_incidents_none_is_decided_if_one_has_changed(campus):
    cases = list(map(campus.review.snapshot, campus.undecided()))
    Campus(campus.state, "bob").decide([campus.incident(AGENTS[0])], "normal", scope="destination")
    with pytest.raises(HullwatchError, match="was dismissed by bob"):
        campus.review.decide(campus.review.propose(cases, Choice()))
    assert (campus.labels(), len(campus.state.decisions.history(9))) == ({}, 1)


def test_an_undoing_is_pending_until_a_model_without_the_labels_is_trained(campus):
    with campus.running() as serve:
        (made,) = campus.decide([campus.incident(SCANNER, "scan")])
        campus.retrain(), serve()
        assert stage(campus, made) == "learned"
        campus.review.undo([made.id])
        assert stage(campus, made) == "pending"
        campus.retrain(), serve()
        assert stage(campus, made) == "undone"
    assert "scan" not in campus.daemon.engine.model.classes


def test_the_model_follows_a_renamed_and_a_removed_class(campus):
    campus.decide([campus.incident(INFECTED)], "comfo")
    campus.retrain()
    with pytest.raises(HullwatchError, match="cannot become normal"):
        rename_class(campus.review, "comfo", "False positive", merge=False)
    rename_class(campus.review, "comfo", "Comfoo", merge=False)
    campus.retrain()
    assert campus.incident(INFECTED).decision == "comfoo"
    assert "comfo" not in campus.daemon.engine.model.classes
    assert classes_of(campus.feed(channels(1)[0]), "beacon").most_common(1)[0][0] == "comfoo"
    remove_class(campus.review, "comfoo")
    campus.retrain()
    assert "comfoo" not in campus.daemon.engine.model.classes
    assert (campus.incident(INFECTED).decision, campus.incident(INFECTED).class_) == ("", "unknown")


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        (CONTROLLER, {INFECTED}),
        ("203.0.113[.]9", {INFECTED}),
        (f"{CONTROLLER}:80", {INFECTED}),
        ("10.9.0.77", {SCANNER}),
        ("51.100", set(AGENTS)),
        ("2001:DB8::/32", {LONG_HOST}),
        ("445", {SCANNER}),
        ("445/tcp", {SCANNER}),
        ("A-Provider", {LONG_HOST}),
        ("ZEUS", {INFECTED}),
        ("%", set()),
    ],
)
def test_a_search_finds_every_incident_that_touches_the_text(campus, text, sources):
    campus.decide([campus.incident(INFECTED)], "zeus")
    found = campus.state.incidents.find(incident_filter(text=text, severity="medium"))
    assert {each.source for each in found} == sources


def test_decisions_stored_by_0_1_0_show_and_can_be_undone(tmp_path):
    with tarfile.open(ROOT / "tests" / "store" / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with State(tmp_path / "zeek", ZEEK) as state:
        campus = Campus(state)
        dismissed, named = state.decisions.history(10)
        assert [(each.label, each.labelled) for each in (dismissed, named)] == [("normal", 1), ("ssh_guessing", 51)]
        assert "192.0.2.251" in named.summary
        assert state.incidents.get(named.subject).decision == "ssh_guessing"
        assert len(state.labels.ids_in(named.id)) == 51
        campus.review.undo([named.id])
        assert (state.labels.ids_in(named.id), state.incidents.get(named.subject).decision) == ([], "")


def test_a_beacon_that_a_live_daemon_stored_piecemeal_is_drawn_and_labelled_over_its_whole_length(campus):
    campus.feed(planting.beacon("10.1.0.2", "203.0.113.50", 120, 0.2, start=DAY, name="live"), checkpoint_rows=1)
    incident = campus.incident("10.1.0.2")
    activity = incident_activity(campus.state, incident)
    assert activity.connections < incident.connections == 720
    assert min(activity.timeline.counts[10:]) >= 6
    assert activity.gaps.counts[-1] == 0
    assert sum(map(len, runs_of(campus.state, incident.id))) == 720
    (made,) = campus.decide([incident])
    labelled = [int(id_.removeprefix("live-")) for id_ in campus.state.labels.ids_in(made.id)]
    assert {number // 72 for number in labelled} == set(range(10))
