"""Decisions teach the ranking, through the learner, the model and the engine."""

import cvxpy
import numpy as np
import pytest
from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.events import Alerts, Events
from hullwatch.data.snapshot import Example, Snapshot
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.case_story import StoryStep
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.learned import describe
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.model.ranking import Ranking, kernel
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.models.rollback import roll_back
from hullwatch.svm.offset_svm import fit_offset
from hullwatch.triage.review_service import Choice
from tests import planting
from tests.campus import CONTROLLER, INFECTED
from tests.logs import records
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


def is_lowered(campus, incident):
    return campus.review.incident(incident.id).lowered


def test_a_confirmation_in_quarantine_still_guards_its_incident_and_makes_no_indicator(campus, taught):
    (decision,) = campus.decide([taught[0]], "implant")
    learn(campus)
    with campus.state.db.transaction():
        campus.state.labels.set_aside_after(1, "refused")
    learn(campus)
    assert campus.state.labels.quarantined() == decision.labelled > 0
    assert (risks(campus)[taught[0].id], campus.daemon.engine.ranking.controllers) == (taught[1][taught[0].id], {})


def test_a_confirmation_with_no_snapshot_guards_its_incident(campus, taught):
    (proposal,) = campus.review.propose(
        [campus.review.snapshot(campus.review.incident(taught[0].id))], Choice("implant")
    )
    campus.state.decisions.add(replace(proposal.decision, snapshot=None, labelled=0), [])
    learn(campus)
    assert risks(campus)[taught[0].id] == taught[1][taught[0].id]


def test_a_confirmation_ends_the_lowering_before_its_labels_are_learned(campus, taught):
    campus.decide([taught[0]], "implant")
    stored, now = campus.daemon.stored, campus.daemon.now
    stored.sync(now)
    job = stored.next_job(now)
    assert (job.ranks_only, job.labels, job.ranking.confirmed) == (True, (), {taught[0].id})


def test_a_rollback_to_before_a_confirmation_does_not_lower_it(campus, taught):
    lowering = campus.state.models.current_number()
    campus.decide([taught[0]], "implant")
    learn(campus)
    roll_back(campus.state, lowering)
    learn(campus)
    assert risks(campus)[taught[0].id] == taught[1][taught[0].id]


def test_a_model_that_is_trained_again_for_a_rollback_keeps_its_dismissals(campus, taught):
    lowering = campus.state.models.current_number()
    campus.decide([campus.incident(INFECTED)], "implant")
    learn(campus)
    campus.state.models.path(lowering).unlink()
    roll_back(campus.state, lowering)
    learn(campus)
    assert is_lowered(campus, taught[0])


def test_the_gate_refuses_a_ranking_that_would_lower_a_confirmed_incident(campus):
    first, second, third = (habit(campus, number)[0] for number in (1, 2, 4))
    campus.decide([third], "implant")
    learn(campus)
    campus.decide([first, second], NORMAL)
    daemon, serving = campus.daemon, campus.state.models.current_number()
    daemon.stored.sync(daemon.now)
    daemon.learner.ranking = fit_ranking([each for each in campus.state.decisions.examples() if not each.is_attack])
    (refused,) = daemon.settle()
    assert (refused.status, refused.examples) == ("refused", (f"Incident {third.id}",))
    assert refused.reason == "1 of 1 confirmed incidents would be lowered; 0 would pass."
    assert (campus.state.models.current_number(), campus.state.labels.quarantined()) == (serving, 0)
    campus.decide([habit(campus, 6)[0]], NORMAL)
    assert [version.status for version in campus.retrain()] == ["accepted"]


def serve(campus, number, port):
    clients = [f"10.1.0.{n}" for n in range(12, 18)]
    campus.feed(planting.connections(f"served{number}", DAY + np.arange(6), clients, f"10.1.0.{number}", port))


def test_dismissals_lower_only_on_hosts_of_the_same_role(campus, taught):
    for number in (6, 8, 9):
        serve(campus, number, 25)
    serve(campus, 10, 88)
    *mail, controller = (habit(campus, number)[0] for number in (6, 8, 9, 10))
    assert [(each.role, each.lowered) for each in (mail[0], controller)] == [
        ("mail server", False),
        ("domain controller", False),
    ]
    decisions = campus.decide(mail[:2], NORMAL)
    learn(campus)
    assert decisions[0].snapshot.role == "mail server"
    assert campus.review.incident(mail[2].id).doubts[0].endswith("same domain, same period, same role (mail server).")
    assert (is_lowered(campus, mail[2]), is_lowered(campus, controller)) == (True, False)


TROJAN = {"origin": "signature", "id": "1", "signature": "Check-in", "severity": 1, "category": "Trojan"}


@pytest.mark.parametrize("alert", [TROJAN, TROJAN | {"origin": "intel", "severity": 4, "category": "Intel::ADDR"}])
def test_an_alert_that_the_dismissed_incidents_did_not_have_ends_the_lowering(campus, taught, alert):
    table = records(Alerts, [DAY + 9 * HOUR], "10.1.0.4", "192.0.2.4", 443, site=taught[0].site, **alert)
    campus.daemon.engine.observe_events(Events.of([table]), 0)
    learn(campus)
    assert campus.review.incident(taught[0].id).risk >= 50


def test_a_step_beside_another_strong_one_is_not_lowered(campus, taught):
    campus.feed(planting.beacon("10.1.0.4", "203.0.113.50", 30, 0.2, start=DAY + HOUR, length=6 * HOUR, port=80))
    assert campus.review.incident(taught[0].id).risk >= 50


def test_a_habit_is_lowered_and_keeps_no_name_though_an_attack_of_its_shape_is_confirmed(campus, taught):
    campus.decide([habit(campus, 6, "intruder.example")[0]], "implant")
    learn(campus)
    harmless, copy = habit(campus, 8)[0], habit(campus, 10, "another.example")[0]
    assert (harmless.sources["model"] > 0, harmless.class_, "implant" in harmless.message) == (True, "unknown", False)
    assert harmless.learned.weight <= 0 < copy.risk - 50
    assert copy.class_ == "implant"


def test_a_lookalike_loses_an_attacks_name_after_one_dismissal_and_stays_on_the_list(campus):
    campus.decide([habit(campus, 6, "intruder.example")[0]], "implant")
    learn(campus)
    first, _ = habit(campus, 1)
    campus.decide([first], NORMAL)
    learn(campus)
    second, _ = habit(campus, 2)
    assert (first.class_, second.class_, second.risk >= 50) == ("implant", "unknown", True)


def test_a_confirmed_incident_keeps_its_risk_when_the_class_that_raised_it_is_undone(campus):
    (first,) = campus.decide([habit(campus, 6, "intruder.example")[0]], "implant")
    learn(campus)
    campus.feed(planting.beacon("10.1.0.10", "192.0.2.10", 100, 0.2, start=DAY, length=HOUR / 3, domain="b.example"))
    copy = campus.incident("10.1.0.10", "learned")
    campus.decide([copy], "worm")
    campus.review.undo([first.id])
    learn(campus)
    assert campus.review.incident(copy.id).risk >= copy.risk >= 50


def test_a_beacon_takes_a_name_only_with_about_the_shape_that_was_confirmed():
    beacon = Snapshot(incident="first", source="timing", evidence=2, period=75, sent=620, received=410)
    ranking, later = fit_ranking([Example("1", beacon, True, class_="implant")]), replace(beacon, incident="later")
    assert ranking.allows_name(replace(later, period=90, received=700), "implant")
    assert not ranking.allows_name(replace(later, received=1500), "implant")
    assert ranking.allows_name(replace(later, received=1500), "taught-by-labels")


def test_a_name_needs_more_than_a_shape_where_the_logs_tell_programs_apart():
    shape = {"source": "timing", "evidence": 2, "period": 75, "sent": 620, "received": 410}
    beacon = Snapshot(incident="first", shares=("client:implant", "domain:a.example"), **shape)
    ranking = fit_ranking([Example("1", beacon, True, class_="implant")])

    def is_named(*shares, **other):
        return ranking.allows_name(replace(beacon, incident="later", shares=shares, **other), "implant")

    assert is_named("client:implant", "domain:b.example")
    assert is_named("client:implant", period=0)
    assert is_named("domain:a.example")
    assert not is_named("domain:b.example")
    assert not is_named("client:agent")
    assert not is_named("client:implant", period=0, received=1500)


def test_a_dismissed_backup_no_longer_takes_the_name_of_a_confirmed_upload():
    theft = Snapshot(incident="theft", source="volume", evidence=2, sent=1e7, shares=("domain:drop.example",))
    backup = replace(theft, incident="backup", shares=("domain:vault.example",))
    examples = [Example("1", theft, True, class_="stealer"), Example("2", backup, False)]
    assert [fit_ranking(examples[:count]).allows_name(backup, "stealer") for count in (1, 2)] == [True, False]
    assert fit_ranking(examples).allows_name(replace(theft, incident="again"), "stealer")


def test_a_copy_and_a_lookalike_on_one_host_are_two_incidents_before_either_has_a_rhythm(campus):
    campus.decide([habit(campus, 6, "intruder.example")[0]], "implant")
    learn(campus)
    for number, name in ((10, "copy.example"), (11, "agent.example")):
        when = {"start": DAY + number * HOUR, "length": HOUR / 2, "name": name, "seed": number}
        campus.feed(planting.beacon("10.1.0.10", f"192.0.2.{number}", 100, 0.2, domain=name, **when))
    found = campus.state.incidents.find(IncidentFilter(address="10.1.0.10", kinds=["beacon", "learned"]))
    assert sorted(each.related[1:] for each in found) == [("192.0.2.10",), ("192.0.2.11",)]
    ends = {finding.destination for each in found for finding in campus.state.incidents.findings(each.id)}
    assert ends == {"192.0.2.10", "192.0.2.11"}


def test_a_finding_that_has_spread_to_several_destinations_keeps_nothing_of_the_first():
    known = {"kind": "learned", "subject": "verdicts", "start": 0, "end": 0, "opened": 0, "evidence": 3}
    finding = Finding(id="f", addresses=("10.1.0.1", "192.0.2.1"), certificate="a", server="agent.example", **known)
    incident, shares = Incident(id="i", kind="learned", direction="outbound"), []
    for destination in ("192.0.2.1", ""):
        describe(incident, [replace(finding, destination=destination)])
        shares.append(incident.shares)
    assert shares == [("certificate:a", "domain:agent.example"), ()]


SEEN = Snapshot(incident="new", source="traits", evidence=2, shares=("certificate:a", "port:4443/tcp"))


def dismissed(*shares):
    return [Example(str(n), replace(SEEN, incident=str(n), shares=each), False) for n, each in enumerate(shares)]


def test_a_port_lowers_only_once_two_dismissals_show_that_the_certificate_varies():
    intruder, others = replace(SEEN, shares=("certificate:z", "port:4443/tcp")), [SEEN.shares] * 3
    lessons = []
    for name in "bc":
        others.append((f"certificate:{name}", "port:4443/tcp"))
        lessons.append(fit_ranking(dismissed(*others)).judge(intruder))
    assert lessons[0] is None
    assert lessons[1].shift < 0


def test_an_attack_with_a_habits_port_blocks_its_lowering_only_if_it_has_its_certificate_too():
    def judged(certificate):
        attack = replace(SEEN, incident="attack", shares=(certificate, "port:4443/tcp"))
        return fit_ranking([*dismissed(*[SEEN.shares] * 5), Example("attack", attack, True)]).judge(SEEN)

    assert judged("certificate:z").shift < 0
    assert judged("certificate:a") is None


@pytest.mark.parametrize(("attacks", "needed"), [(1, 2), (2, 4), (3, 6)])
def test_lowering_takes_two_dismissals_for_each_confirmation_that_is_about_it(attacks, needed):
    seen = replace(SEEN, period=100)
    confirmed = [Example(f"a{n}", replace(seen, incident=f"a{n}", period=135), True) for n in range(attacks)]
    harmless = [Example(str(n), replace(seen, incident=str(n)), False) for n in range(needed)]
    assert fit_ranking([*confirmed, *harmless]).judge(seen).shift < 0
    assert fit_ranking([*confirmed, *harmless[1:]]).judge(seen) is None


def test_a_confirmed_incident_is_not_lowered_when_it_comes_to_resemble_a_habit():
    confirmed = Example("confirmed", replace(SEEN, shares=(), source="timing"), True)
    ranking = fit_ranking([confirmed, *dismissed(SEEN.shares, SEEN.shares)])
    assert ranking.judge(SEEN) is None
    assert ranking.judge(replace(SEEN, incident="other")).shift < 0


def test_a_confirmed_controller_counts_for_every_host_until_that_is_undone(campus):
    (decision,) = campus.decide([campus.incident(INFECTED)], "implant")
    learn(campus)
    campus.feed(planting.connections("later", 3 * DAY + np.array([0, 700, 760]), "10.1.0.2", CONTROLLER, 8443))
    found = campus.incident("10.1.0.2", "controller")
    assert (found.risk >= 50, found.connections) == (True, 3)
    campus.review.undo([decision.id])
    learn(campus)
    withdrawn = campus.review.incident(found.id)
    assert withdrawn.risk < 50
    assert withdrawn.message.endswith("; the confirmation that raised this was taken back.")
    steps = StoryStep([found]), StoryStep([withdrawn])
    assert [("controller" in step.deed, "controller" in step.advice) for step in steps] == [(True,) * 2, (False,) * 2]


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
        twin = replace(each.snapshot, incident="twin")
        lessons[each.is_attack] += [lesson.shift for one in (each.snapshot, twin) if (lesson := ranking.judge(one))]
    assert min(lessons.get(True, [0]), default=0) >= 0 > min(lessons[False])
    assert fit_ranking([]) == Ranking()
    assert Ranking().judge(examples[0].snapshot) is None


def test_the_solver_agrees_with_cvxpy():
    random = np.random.default_rng(0)
    some = snapshots(random, 25)
    K, y, prior = kernel(some, some), random.choice([-1.0, 1.0], 25), random.uniform(0, 6, 25)
    c, m = cvxpy.Variable(25), 4 - y
    loss = cvxpy.quad_form(c, cvxpy.psd_wrap(K)) / 2 + 8 * cvxpy.sum(cvxpy.pos(m - cvxpy.multiply(y, prior + K @ c)))
    cvxpy.Problem(cvxpy.Minimize(loss)).solve()
    assert K @ fit_offset(K, y, prior, m, 8) == pytest.approx(K @ c.value, abs=0.05)
