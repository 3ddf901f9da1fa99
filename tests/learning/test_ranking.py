"""Decisions teach the ranking, through the learner, the model and the engine."""

import cvxpy
import numpy as np
import pytest

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.snapshot import Example, Snapshot
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.model.ranking import Ranking, kernel
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.models.rollback import roll_back
from hullwatch.svm.offset_svm import fit_offset
from tests import planting
from tests.campus import CONTROLLER, INFECTED
from tests.planting import DAY, HOUR


def habit(campus, number, domain="agent.example.com", period=100, **more):
    host, name = f"10.1.0.{number}", f"shard{number}.{domain}"
    when = {"start": DAY + 600 * number, "length": 9 * HOUR, "seed": number, "name": f"habit{number}"}
    scored = campus.feed(planting.beacon(host, f"192.0.2.{number}", period, 0.2, domain=name, **when | more))
    return campus.incident(host), scored


def learn(campus):
    campus.retrain()
    campus.feed(planting.connections(f"tick{campus.daemon.now}", [DAY], "10.1.0.1", "198.18.0.1"))


def risks(campus):
    return {each.id: each.risk for each in campus.state.incidents.find(IncidentFilter(kinds=["beacon"]))}


@pytest.fixture
def taught(campus):
    """Two incidents of one habit are dismissed, and a third waits."""
    first, second, third = (habit(campus, number)[0] for number in (1, 2, 4))
    before = risks(campus)
    campus.decide([first], NORMAL)
    learn(campus)
    assert risks(campus) == before
    decisions = campus.decide([second], NORMAL)
    learn(campus)
    return third, before, decisions


def test_two_dismissals_lower_what_is_like_them_and_say_why(campus, taught):
    lowered = campus.review.incident(taught[0].id)
    assert (lowered.lowered, lowered.risk < 50, len(lowered.learned_from)) == (True, True, 2)
    assert lowered.doubts[0] == "It is like 2 incidents that you dismissed: same domain, same period."
    assert campus.incident(INFECTED).risk == taught[1][campus.incident(INFECTED).id]


def test_a_lowered_incidents_connections_are_no_alerts(campus, taught):
    _, scored = habit(campus, 4, start=DAY + 10 * HOUR, name="more")
    assert not scored.alerts.any()


@pytest.mark.parametrize(
    "unlike", [{"domain": "intruder.example"}, {"period": 20}], ids=["copied shape", "other period"]
)
def test_what_shares_only_their_shape_or_only_their_domain_is_raised(campus, taught, unlike):
    incident, _ = habit(campus, 6, **unlike)
    assert (incident.risk >= 50, incident.learned) == (True, None)


def test_undo_restores_every_risk_exactly(campus, taught):
    campus.review.undo([taught[2][0].id])
    learn(campus)
    assert risks(campus) == taught[1]


def test_a_rollback_takes_the_lesson_back_and_it_stays_so(campus, taught):
    roll_back(campus.state)
    learn(campus)
    learn(campus)
    assert risks(campus) == taught[1]


def test_a_confirmed_controller_counts_for_every_host_until_that_is_undone(campus):
    (decision,) = campus.decide([campus.incident(INFECTED)], "implant")
    learn(campus)
    campus.feed(planting.connections("later", 3 * DAY + np.array([0, 700, 760]), "10.1.0.2", CONTROLLER, 8443))
    found = campus.incident("10.1.0.2", "controller")
    assert (found.risk >= 50, found.connections) == (True, 3)
    campus.review.undo([decision.id])
    learn(campus)
    assert campus.review.incident(found.id).risk < 50


def test_an_indicator_fades(campus):
    campus.decide([campus.incident(INFECTED)], "implant")
    learn(campus)
    campus.feed(planting.connections("later", [2 * DAY, 29 * DAY], ["10.1.0.1", "10.1.0.2"], CONTROLLER, 8443))
    fresh, old = (campus.incident(host, "controller").risk for host in ("10.1.0.1", "10.1.0.2"))
    assert fresh > 73 > old


def test_a_shared_address_becomes_no_indicator(campus):
    visitors = planting.connections(
        "web", DAY + np.arange(8), [f"10.1.0.{n}" for n in range(8)], "192.0.2.9", domain="a.example"
    )
    campus.feed(visitors)
    incident, _ = habit(campus, 9, "intruder.example", period=30)
    assert incident.indicators == ("name:shard9.intruder.example",)


def snapshots(random, count):
    return [
        Snapshot(
            incident=str(number),
            source="timing",
            evidence=random.uniform(0, 6),
            period=random.choice([60, 70, 300]) * random.uniform(0.9, 1.1),
            sent=random.lognormal(7, 0.5),
            shares=tuple(random.choice(["domain:a", "domain:b", "certificate:c", "port:d"], 2, replace=False).tolist()),
        )
        for number in range(count)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_no_decisions_lower_a_confirmed_incident_or_its_twin_and_none_give_the_prior(seed):
    random = np.random.default_rng(seed)
    examples = [Example(each.incident, each, bool(random.random() < 0.15)) for each in snapshots(random, 60)]
    ranking = fit_ranking(examples)
    lessons = {each.is_attack: [] for each in examples}
    for each in examples:
        twin = Snapshot(
            **{name: getattr(each.snapshot, name) for name in Snapshot.__struct_fields__} | {"incident": "twin"}
        )
        lessons[each.is_attack] += [lesson.shift for one in (each.snapshot, twin) if (lesson := ranking.judge(one))]
    assert min(lessons.get(True, [0]), default=0) >= 0 > min(lessons[False])
    assert fit_ranking([]) == Ranking()
    assert Ranking().judge(examples[0].snapshot) is None


def test_the_solver_agrees_with_cvxpy():
    random = np.random.default_rng(0)
    some = snapshots(random, 25)
    K, y, prior = kernel(some, some), random.choice([-1.0, 1.0], 25), random.uniform(0, 6, 25)
    c = cvxpy.Variable(25)
    loss = cvxpy.quad_form(c, cvxpy.psd_wrap(K)) / 2 + 8 * cvxpy.sum(cvxpy.pos(3 - cvxpy.multiply(y, prior + K @ c)))
    cvxpy.Problem(cvxpy.Minimize(loss)).solve()
    assert K @ fit_offset(K, y, prior, 3, 8) == pytest.approx(K @ c.value, abs=0.05)
