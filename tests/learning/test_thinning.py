from collections import Counter

import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.learning import thinning
from hullwatch.learning.fitting import fit
from hullwatch.service.labels.outbox_relay import decision_message, store_from_topic
from hullwatch.store.models import stored_learner
from hullwatch.store.models.rollback import roll_back
from hullwatch.triage.review_service import Choice
from tests import planting
from tests.campus import AGENTS, CONTROLLER, INFECTED, RARE_REFRESHES, ZEEK
from tests.planting import DAY, HOUR


@pytest.fixture(autouse=True)
def few_labels(monkeypatch):
    monkeypatch.setattr(thinning, "MAX_DECIDED_LABELS", 600)


def learned(campus):
    return campus.daemon.learner.requested_job(0).examples()


def test_many_decisions_each_teach_a_share_and_an_undo_gives_the_rest_back(campus):
    (confirmed,) = campus.decide([campus.incident(INFECTED)], "implant")
    campus.retrain()
    alone = learned(campus).batch.ids.tolist()
    assert len(alone) == confirmed.labelled > 500

    later = campus.decide([campus.incident(host) for host in AGENTS], "backdoor")
    campus.retrain()
    together = learned(campus)
    by_host = Counter(together.batch.flows.source_ip.tolist())
    assert by_host.keys() == {INFECTED, *AGENTS}
    assert all(64 < count <= 128 for count in by_host.values())
    assert sum(campus.labels().values()) == sum(each.labelled for each in (confirmed, *later))
    copy = planting.beacon("10.1.0.8", CONTROLLER, 150, 0.2, port=80, sent=420, received=350, start=DAY, length=HOUR)
    assert (campus.feed(copy).verdicts.classes[-10:] == "implant").all()

    campus.restart()
    assert learned(campus).batch.ids.tolist() == together.batch.ids.tolist()

    campus.review.undo([each.id for each in later])
    campus.retrain()
    assert learned(campus).batch.ids.tolist() == alone


def labels_by_host(campus):
    return Counter(learned(campus).batch.flows.source_ip.tolist())


def test_a_decision_that_comes_from_kafka_after_its_labels_were_learned_is_thinned_too(campus, monkeypatch):
    monkeypatch.setattr(thinning, "MAX_DECIDED_LABELS", 800)
    campus.decide([campus.incident(INFECTED), campus.incident(AGENTS[0])], "implant")
    (late,) = campus.review.propose([campus.review.snapshot(campus.incident(AGENTS[1]))], Choice("implant"))
    campus.label(late.ids, "implant", late.decision.id)
    campus.retrain()
    before = labels_by_host(campus)
    assert before[AGENTS[1]] == len(late.ids)

    assert not store_from_topic(campus.state, ZEEK, [decision_message(late.decision)])
    campus.retrain()
    running = labels_by_host(campus)
    assert running[INFECTED] == before[INFECTED]
    campus.restart()
    assert running == labels_by_host(campus)


@pytest.mark.parametrize("has_file", [True, False])
def test_decisions_that_are_rolled_back_take_no_share(campus, monkeypatch, has_file):
    campus.decide([campus.incident(INFECTED)], "implant")
    campus.retrain()
    alone, number = learned(campus).batch.ids.tolist(), campus.state.models.current_number()
    campus.decide([campus.incident(host) for host in AGENTS], "backdoor")
    campus.retrain()

    trained, train = [], fit.train
    monkeypatch.setattr(fit, "train", lambda *given: trained.append(given[1].batch.ids.tolist()) or train(*given))
    if not has_file:
        campus.state.models.path(number).unlink()
    roll_back(campus.state, number)
    assert trained == [alone] * (not has_file)
    campus.daemon.label([])
    assert learned(campus).batch.ids.tolist() == alone

    campus.state.labels.release(None)
    campus.retrain()
    assert max(labels_by_host(campus).values()) <= 128


def test_a_full_log_keeps_the_oldest_decisions_share(campus, monkeypatch):
    monkeypatch.setattr(stored_learner, "SPARE_LABELS", 1)
    monkeypatch.setattr("tests.campus.ZEEK", load_pipeline("zeek", [RARE_REFRESHES, "store.labels=600"]))
    for host in (INFECTED, *AGENTS):
        campus.decide([campus.incident(host)], "implant")
    campus.retrain()
    assert campus.labels() == {"implant": 600}
    assert all(64 < labels_by_host(campus)[host] <= 128 for host in (INFECTED, *AGENTS))
