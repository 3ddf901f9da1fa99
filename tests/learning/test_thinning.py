from collections import Counter

from hullwatch.learning import thinning
from tests import planting
from tests.campus import AGENTS, CONTROLLER, INFECTED
from tests.planting import DAY, HOUR


def learned(campus):
    return campus.daemon.learner.requested_job(0).examples()


def test_many_decisions_each_teach_a_share_and_an_undo_gives_the_rest_back(campus, monkeypatch):
    monkeypatch.setattr(thinning, "MAX_DECIDED_LABELS", 600)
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
