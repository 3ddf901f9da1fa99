"""Discarding and restoring, and what comes from the labels topic."""

import shutil

import pytest
from msgspec.structs import replace

from hullwatch.errors import HullwatchError
from hullwatch.service.labels.outbox_relay import decision_message, store_from_topic
from hullwatch.store.incidents.decision_effects import apply_adopted_decisions
from hullwatch.store.labels.label_retention import evict
from hullwatch.store.models.rollback import roll_back
from hullwatch.store.state import State
from hullwatch.triage.quarantine import discard, in_quarantine, release, restore
from hullwatch.triage.review_service import Choice
from tests import planting
from tests.campus import AGENTS, SCANNER, ZEEK, Campus
from tests.planting import DAY, HOUR


def set_aside(campus, incident, label):
    (made,), number = campus.decide([incident], label), campus.state.models.current_number()
    campus.retrain()
    roll_back(campus.state, number)
    return made


def test_undoing_a_discard_brings_back_its_decision_and_rule_over_the_earlier_one(campus):
    agent, state = campus.anomaly(), campus.state
    campus.decide([agent], "implant")
    made = set_aside(campus, agent, "normal")
    discard(campus.review, made.id)
    assert (state.incidents.get(agent.id).decision, campus.labels()) == ("implant", {"implant": agent.connections})
    restore(campus.review, made.id)
    assert (state.incidents.get(agent.id).decision, campus.labels()) == ("normal", {"normal": agent.connections})
    assert (state.incidents.rules(), state.labels.quarantined()) == ([made.rule], agent.connections)


def test_a_discard_is_not_undone_over_a_later_decision_and_its_records_outlast_evictions(campus):
    scan = campus.incident(SCANNER, "scan")
    made = set_aside(campus, scan, "scan")
    discard(campus.review, made.id)
    (later,) = campus.decide([scan], "normal")
    with pytest.raises(HullwatchError, match=r"dismissed by ada .* since"):
        restore(campus.review, made.id)
    assert campus.labels() == {}
    campus.review.undo([later.id])
    evict(campus.state.labels, 1000)
    restore(campus.review, made.id)
    release(campus.review, made.id, in_quarantine(campus.state, made.id).checksum)
    assert campus.retrain()[0].new_classes == {"scan": 150}


@pytest.mark.parametrize("action", [discard, release])
def test_other_labels_of_the_same_number_are_not_those_of_the_question(campus, action):
    campus.mixed_batch("feed")
    asked = in_quarantine(campus.state, "feed")
    discard(campus.review, "feed")
    campus.label([f"early-{n}" for n in range(100, 160)], "worm", "feed")
    campus.retrain()
    assert in_quarantine(campus.state, "feed").classes == asked.classes
    with pytest.raises(HullwatchError, match="has changed in the meantime"):
        action(campus.review, "feed", asked.checksum)


def test_a_decision_that_comes_back_before_its_incident_marks_it_when_it_comes(campus, furnished, tmp_path):
    beacon = planting.beacon("10.1.0.2", "203.0.113.50", 60, 0.2, start=DAY, length=8 * HOUR)
    campus.feed(beacon)
    (made,) = campus.decide([campus.incident("10.1.0.2")], "implant")
    with State(shutil.copytree(furnished, tmp_path / "restored"), ZEEK) as state:
        assert store_from_topic(state, ZEEK, [decision_message(made)]) == {}
        apply_adopted_decisions(state)
        (restored := Campus(state)).feed(beacon)
        assert restored.incident("10.1.0.2").decision == "implant"


@pytest.mark.parametrize("fault", [{"time": "noon"}, {"label": " "}, {"label": "unknown"}, {"id": "another"}])
def test_a_bad_decision_on_the_topic_is_rejected_with_its_reason(campus, fault):
    (proposal,) = campus.review.propose([campus.review.snapshot(campus.incident(AGENTS[0]))], Choice("normal"))
    message = decision_message(proposal.decision)
    refused = store_from_topic(campus.state, ZEEK, [replace(message, decision=message.decision | fault)])
    assert (refused[0].partition(":")[0], campus.state.decisions.history(1)) == ("Not a decision", [])
