"""What an analyst can count on, through the learner that the daemon runs."""

import json

import numpy as np
import pytest

from hullwatch.data.label import Label
from hullwatch.errors import HullwatchError
from hullwatch.learning.sampling import among
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.models import model_store
from hullwatch.store.models.rollback import learned_after, roll_back
from hullwatch.store.state import State
from tests.office import Office
from tests.traffic import CALM, connections, pipeline, without

LEARNED, HELD = {"learned"}, {"in quarantine"}


@pytest.fixture
def office(tmp_path):
    with Office(tmp_path / "state", "baseline.connections=4000") as office:
        office.run(4000)
        yield office


def attack(office, name, count=600, share=0.2):
    batch, truth = office.run(count, **{name: share})
    return batch.take(np.flatnonzero(truth == name)[20:])


def to(batch, address):
    return batch.take(batch.flows.destination_ip.within(address))


def test_another_attack_is_unknown_and_the_named_one_is_only_its_nearest(office):
    assert office.teach(attack(office, "brute_force"), "ssh-guessing", "guessing") == LEARNED
    assert office.share(attack(office, "brute_force"), "ssh_guessing") > 0.95
    verdicts = office.verdicts(attack(office, "flood"))
    assert (set(verdicts.classes), set(verdicts.nearest)) == ({"unknown"}, {"ssh_guessing"})


@pytest.mark.parametrize("word", ["False Positive", "FP", "0", "Benign"])
def test_the_usual_words_for_harmless_traffic_end_the_alerts(office, word):
    assert office.teach(attack(office, "brute_force"), word, "dismissal") == LEARNED
    assert office.daemon.engine.model.classes == ("normal",)
    assert office.share(attack(office, "brute_force"), "normal") > 0.95


def test_retracting_a_dismissal_brings_every_alert_back_even_after_refreshes(office, tmp_path):
    with Office(tmp_path / "untouched", "baseline.connections=4000") as untouched:
        untouched.run(4000)
        flood = attack(office, "flood")
        attack(untouched, "flood")
        assert office.teach(flood, "normal", "dismissal") == LEARNED
        assert office.share(flood, "normal") > 0.95
        for each in (office, untouched):
            probe = each.run(13_000, flood=0.2)[0]
        office.undo("dismissal")
        office.daemon.settle()
        assert untouched.daemon.engine.model.version > 2
        assert office.share(flood, "unknown") > 0.99
        assert np.array_equal(office.verdicts(probe).classes, untouched.verdicts(probe).classes)


def test_an_undo_leaves_nothing_but_the_refresh_that_its_label_brought_forward(office, tmp_path):
    with Office(tmp_path / "untouched", "baseline.connections=4000") as untouched:
        untouched.run(4000)
        for each in (office, untouched):
            guesses = attack(each, "brute_force")
            while len(each.daemon.learner.sample.closed) == len(each.daemon.learner.sample.due):
                probe = each.run(2000)[0]
        before = office.verdicts(probe)
        assert office.teach(guesses, "ssh_guessing", "slip") == LEARNED
        office.undo("slip")
        office.daemon.settle()
        untouched.daemon.stored.run(untouched.daemon.stored.next_job(untouched.daemon.now), untouched.daemon.now)
        untouched.daemon.settle()
        after, refreshed = office.verdicts(probe), untouched.verdicts(probe)
        assert np.array_equal(after.classes, refreshed.classes)
        np.testing.assert_allclose(after.confidence, refreshed.confidence, atol=1e-6)
        assert not np.allclose(after.confidence, before.confidence, atol=1e-6)


def test_one_label_on_the_commonest_traffic_turns_next_to_none_of_it_into_alerts(office):
    day = office.run(3000)[0]
    before = office.verdicts(day).alerts
    office.label(to(day, "10.0.0.2").take(slice(100, 101)), "evil", "slip")
    assert office.verdicts(day).alerts.sum() <= before.sum() + 3
    office.daemon.settle()
    assert office.verdicts(day).alerts.sum() <= before.sum() + 3
    office.undo("slip")
    office.daemon.settle()
    assert np.array_equal(office.verdicts(day).alerts, before)


@pytest.mark.parametrize("name", ["beacon", "flood", "brute_force"])
def test_a_few_labels_name_an_attack_in_the_baseline_and_leave_all_else_as_it_was(tmp_path, name):
    with Office(tmp_path, "baseline.connections=4000") as office:
        first, truth = office.run(4000, **{name: 0.05})
        later, later_truth = office.traffic(3000, **{name: 0.05}, scan=0.05)
        others = later.take(later_truth != name)
        before = office.verdicts(others).classes
        assert office.teach(first.take(np.flatnonzero(truth == name)[-10:]), name, "named") == LEARNED
        assert office.share(later.take(later_truth == name), name) > 0.85
        assert np.mean(office.verdicts(others).classes != before) < 0.01


@pytest.mark.parametrize(
    "wrong",
    [
        lambda day: day.take(slice(-400, None)),
        lambda day: day.take(slice(-500, None, 5)),
        lambda day: to(day, "10.0.0.2"),
    ],
    ids=["the last 400", "every fifth", "the resolver"],
)
@pytest.mark.slow
def test_ordinary_traffic_called_an_attack_is_refused_on_the_first_day_and_never_floods(office, wrong):
    day, later = office.run(2000)[0], office.traffic(3000)[0]
    before = office.verdicts(later).alerts
    office.label(wrong(day), "malware", "wrong")
    assert office.verdicts(later).alerts.mean() < before.mean() + 0.015
    (refused,) = office.daemon.settle()
    assert office.status("wrong") == HELD
    assert "would become alerts" in refused.reason
    assert any(" to " in example for example in refused.examples)
    assert np.array_equal(office.verdicts(later).alerts, before)


def test_a_rollback_after_an_undone_dismissal_sets_nothing_aside(office):
    guessing = attack(office, "brute_force")
    office.teach(guessing, "guessing", "named")
    office.label(guessing, "normal", "dismissal")
    office.undo("dismissal")
    assert [version.status for version in office.daemon.settle()] == ["accepted"]
    roll_back(office.state)
    office.daemon.settle()
    assert (office.status("named"), office.state.labels.quarantined()) == (LEARNED, 0)
    assert office.share(guessing, "guessing") == 1


def test_each_rollback_goes_further_back_though_a_retraction_retrains_in_between(office):
    office.teach(attack(office, "brute_force"), "guessing", "first")
    office.teach(attack(office, "flood"), "flood", "second")
    office.undo("second")
    targets = []
    for _ in range(3):
        office.daemon.settle()
        targets.append(roll_back(office.state).number)
    assert targets == [3, 2, 1]


def test_a_sensor_that_is_silent_from_the_start_does_not_prevent_a_first_model(tmp_path):
    settings = pipeline(baseline={"connections": 500})
    with State(tmp_path, settings, create=True) as state:
        daemon = SimulatedDaemon(settings, state)
        scored = daemon.score(without(connections(1, **CALM), "login"))
        assert scored.verdicts.model.all()
        assert scored.verdicts.alerts.mean() < 0.05
        daemon.score(connections(2, **CALM))
        assert set(daemon.score(connections(3, guess=20)).verdicts.classes) == {"unknown"}


def test_a_refused_batch_beyond_the_limit_costs_no_good_label(tmp_path):
    with Office(tmp_path, "store.labels=100") as office:
        office.run(2000)
        good = attack(office, "brute_force").take(slice(90))
        office.teach(good, "guessing", "good")
        assert office.teach(office.run(900)[0], "guessing", "wrong") == HELD
        assert len(list(office.state.labels.listed(batch="good"))) == 90
        assert office.share(good, "guessing") == 1


@pytest.mark.slow
def test_releasing_one_batch_lets_no_other_skip_the_gate(office):
    day = office.run(2000)[0]
    office.teach(to(day, "10.0.0.3"), "tunnel", "vouched")
    office.label(day.take(~day.flows.destination_ip.within("10.0.0.3")).take(slice(600)), "malware", "waiting")
    office.state.labels.release("vouched")
    office.daemon.settle()
    assert (office.status("vouched"), office.status("waiting")) == (LEARNED, HELD)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.slow
def test_an_honest_batch_that_was_refused_with_a_wrong_one_is_learned_alone(office, restart):
    office.label(office.run(600)[0], "malware", "wrong")
    office.label(attack(office, "brute_force"), "guessing", "honest")
    stored = office.daemon.stored
    assert stored.run(stored.next_job(1000), 1000).status == "refused"
    if restart:
        office.restart()
    office.daemon.now = 1000
    office.daemon.settle()
    assert (office.status("honest"), office.status("wrong")) == (LEARNED, HELD)


@pytest.mark.slow
def test_a_rollback_reaches_a_model_whose_file_is_gone_and_refuses_a_damaged_one(office, monkeypatch):
    monkeypatch.setattr(model_store, "FILES_KEPT", 2)
    monkeypatch.setattr(model_store, "FILE_BYTES", 1)
    guessing, flood = attack(office, "brute_force"), attack(office, "flood")
    office.teach(guessing, "guessing", "first")
    probe, models = office.traffic(1000, flood=0.1, brute_force=0.1)[0], office.state.models
    number, before = models.current_number(), office.verdicts(probe).classes
    for part in range(4):
        office.teach(flood.take(slice(part, None, 4)), "flood", f"later-{part}")
    assert sorted(int(path.stem) for path in models.folder.iterdir()) == models.lineage(2)[::-1]

    models.path(number + 3).write_bytes(b"damaged")
    with pytest.raises(HullwatchError, match="Nothing was rolled back"):
        roll_back(office.state)
    assert (models.current_number(), office.state.labels.quarantined()) == (number + 4, 0)

    assert learned_after(office.state, number).total() == len(flood)
    assert roll_back(office.state, number).number == number
    assert office.daemon.settle() == []
    assert np.array_equal(office.verdicts(probe).classes, before)
    assert (office.status("first"), office.status("later-0")) == (LEARNED, HELD)


def test_a_damaged_current_model_costs_no_label(office):
    guessing = attack(office, "brute_force")
    office.teach(guessing, "guessing", "named")
    office.state.models.path(office.state.models.current_number()).write_bytes(b"damaged")
    office.restart()
    office.daemon.settle()
    assert (office.status("named"), office.share(guessing, "guessing")) == (LEARNED, 1)


def test_what_is_learned_does_not_depend_on_the_size_of_the_batches(tmp_path):
    verdicts = []
    for size in (137, 9000):
        with Office(tmp_path / str(size)) as office:
            calm, flood = office.traffic(2500)[0], office.traffic(6500, flood=0.8)[0]
            batch = type(calm).concatenate([calm, flood])
            scored = [office.daemon.score(batch.take(slice(at, at + size))) for at in range(0, len(batch), size)]
            verdicts.append(office.verdicts(batch).classes)
            assert scored[-1].verdicts.model[-1] > 1
            assert office.share(flood.take(flood.flows.source_ip.within("192.0.2.0/24")), "unknown") > 0.98
    assert np.array_equal(*verdicts)


def test_one_service_does_not_make_up_most_of_a_baseline(tmp_path):
    with Office(tmp_path) as office:
        batch = office.traffic(10_000)[0]
        lookups = batch.flows.destination_ip.within("10.0.0.2") & (batch.flows.destination_port == 53)
        office.daemon.score(batch.take(np.sort([*np.flatnonzero(lookups)[:1400], *np.flatnonzero(~lookups)[:600]])))
        anchor = office.daemon.learner.sample.baseline.anchor
        assert len(anchor) > 1000
        assert np.mean(among(anchor.ids, batch.ids[lookups])) <= 0.5


def test_guessing_from_ever_new_addresses_does_not_become_normal_by_going_on(tmp_path):
    with Office(tmp_path, "baseline.every=20") as office:
        office.run(2000)
        for hour in range(8):
            lines, _, truth = office.simulator.take(1500, {"brute_force": 0.02})
            records = [json.loads(line) for line in lines]
            for place in np.flatnonzero(np.array(truth) != "normal"):
                records[place]["id.orig_h"] = f"198.18.{hour}.{place % 250}"
            scored = office.daemon.score(office.decode(records))
            flagged = scored.verdicts.alerts[np.array(truth) != "normal"].mean()
            assert flagged > 0.9, f"after {office.daemon.engine.model.version} models"
        assert office.daemon.engine.model.version > 8


def test_kinds_of_traffic_with_long_timeouts_raise_no_flood_on_a_young_baseline(tmp_path):
    with Office(tmp_path) as office:
        records = [json.loads(line) for line in office.simulator.take(30_000)[0]]
        timeouts = {"dns": 10, "quic": 60, "ntp": 60, "smb": 300, "ssh": 300}
        records.sort(key=lambda r: r["ts"] + r.get("duration", 0) + timeouts.get(r.get("service"), 5))
        scored = office.daemon.score(office.decode(records[:26_000]))
        services = office.daemon.learner.sample.baseline.established.flows.protocol
        assert "smb" not in scored.batch.flows.protocol[:2000].tolist()
        assert {"smb", "quic"} <= set(services.tolist())
        assert scored.verdicts.alerts.mean() < 0.02


def test_one_wrong_timestamp_ends_no_period(office):
    batch = office.traffic(2500)[0]
    batch.flows.start[[2100, 2200]] = 0, 4e9
    office.daemon.score(batch)
    assert office.daemon.engine.model.version == 1


def test_a_dismissal_that_would_overturn_a_named_attack_is_held_until_the_analyst_says(office):
    office.teach(attack(office, "brute_force"), "guessing", "named")
    again, later = attack(office, "brute_force"), attack(office, "brute_force")
    office.label(again, "normal", "dismissal")
    assert office.share(later, "guessing") > 0.95
    (held,) = office.daemon.settle()
    assert (office.status("dismissal"), office.status("named")) == (HELD, LEARNED)
    assert {example.partition(":")[0] for example in held.examples} == {"Now called normal", "Earlier called guessing"}
    assert {label.batch for label in office.state.labels.disputed_by("dismissal")} == {"named"}

    office.state.labels.release("dismissal")
    office.daemon.settle()
    overruled = [bool(label.quarantine) for label in office.state.labels.listed(batch="named")]
    assert (office.status("dismissal"), np.mean(overruled) > 0.9) == (LEARNED, True)
    assert office.share(later, "normal") > 0.95
    office.undo("dismissal")
    office.daemon.settle()
    assert office.status("named") == LEARNED
    assert office.share(later, "guessing") > 0.95


def test_a_new_label_for_the_same_connections_replaces_the_old_one(office):
    guessing = attack(office, "brute_force")
    office.teach(guessing, "guessing", "named")
    assert office.teach(guessing, "normal", "dismissal") == LEARNED
    assert office.share(attack(office, "brute_force"), "normal") > 0.95


@pytest.mark.slow
def test_a_noisy_feed_of_honest_labels_does_not_stall(office):
    rng = np.random.default_rng(0)
    for hour in range(6):
        batch, truth = office.run(300, brute_force=0.2)
        flipped = np.where(truth == "normal", "brute_force", "normal")
        names = np.where(rng.random(len(truth)) < np.where(truth == "normal", 0.02, 0.1), flipped, truth)
        office.daemon.label(
            [Label(*pair, batch=f"feed-{hour}") for pair in zip(batch.ids.tolist(), names.tolist(), strict=True)], batch
        )
        office.daemon.settle()
        assert office.status(f"feed-{hour}") == LEARNED
    batch, truth = office.traffic(2000, brute_force=0.1)
    assert np.mean(office.verdicts(batch).classes == truth) > 0.96


@pytest.mark.parametrize("name", ["beacon", "flood"])
@pytest.mark.parametrize(("named", "company"), [(25, "none"), (100, "harmless labels"), (25, "confirmations")])
def test_a_named_attack_is_not_dismissed_once_its_counts_have_risen_nor_under_cover(office, name, named, company):
    first, truth = office.run(600, **{name: 0.2})
    own = first.take(truth == name)
    assert office.teach(own.take(slice(named)), name, "named") == LEARNED
    again, (later, truth) = attack(office, name), office.traffic(600, **{name: 0.2})
    before = office.share(later := later.take(truth == name), name)
    office.label(again.take(slice(25)), "normal", "wrong")
    if company == "harmless labels":
        office.label(office.traffic(40)[0], "normal", "wrong")
    elif company == "confirmations":
        office.label(own.take(slice(named, None)), name, "honest")
    office.daemon.settle()
    assert (office.status("wrong"), office.status("honest") <= LEARNED) == (HELD, True)
    assert office.share(later, name) >= before > 0.7


def test_an_attack_that_only_five_labels_name_is_not_dismissed_under_cover(office):
    assert office.teach(attack(office, "beacon").take(slice(0, 75, 15)), "beacon", "named") == LEARNED
    again, later = attack(office, "beacon"), attack(office, "beacon")
    before = office.share(later, "beacon")
    office.label(office.traffic(40)[0], "normal", "wrong")
    assert office.teach(again.take(slice(3)), "normal", "wrong") == HELD
    assert office.share(later, "beacon") >= before > 0.7


def test_false_alarms_and_another_attack_can_be_dismissed_beside_a_named_attack(office):
    office.teach(attack(office, "brute_force"), "guessing", "named")
    day = office.run(3000)[0]
    assert office.teach(day.take(office.verdicts(day).alerts), "normal", "false alarms") == LEARNED
    assert office.teach(attack(office, "flood"), "normal", "load test") == LEARNED
    assert office.share(attack(office, "brute_force"), "guessing") > 0.95
