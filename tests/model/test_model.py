from dataclasses import fields, replace

import numpy as np
import pytest

from hullwatch.data.verdicts import Verdicts
from tests.traffic import (
    KNOWN,
    NO_LABELS,
    NO_TRAFFIC,
    SENSORS,
    baseline,
    connections,
    pipeline,
    share,
    traffic,
    train,
    trained,
    without,
)

FRESH = traffic(7, **KNOWN)


def assert_same(left, right):
    for field in fields(Verdicts):
        found, expected = getattr(left, field.name), getattr(right, field.name)
        assert (
            found == pytest.approx(expected, abs=1e-3) if found.dtype.kind == "f" else np.array_equal(found, expected)
        )


def test_known_traffic_gets_its_class_and_known_attacks_are_not_novel():
    verdicts = trained().classify(FRESH.batch)
    assert np.mean(verdicts.classes == FRESH.classes) > 0.97
    assert not verdicts.novel[FRESH.classes != "normal"].any()


def test_verdicts_do_not_depend_on_the_batch_size():
    batch = connections(8, web=3000, scan=1500)
    pieces = [trained().classify(batch.take(slice(first, first + 700))) for first in range(0, len(batch), 700)]
    assert_same(Verdicts.concatenate(pieces), trained().classify(batch))
    assert len(trained().classify(NO_TRAFFIC)) == 0


@pytest.mark.parametrize("rule", ["dempster", "vote"])
@pytest.mark.parametrize("silent", [("wire",), ("window",), ("wire", "login")])
def test_the_others_decide_when_a_sensor_is_silent(rule, silent):
    verdicts = trained().with_settings(pipeline(fusion={"rule": rule})).classify(without(FRESH.batch, *silent))
    assert np.mean(verdicts.classes == FRESH.classes) > 0.95
    assert [name for name, said in zip(SENSORS, verdicts.sensor_classes[0], strict=True) if not said] == list(silent)


def test_a_sensor_that_sees_nothing_is_only_as_sure_as_the_prior():
    verdicts = trained().classify(without(FRESH.batch, "wire", "window"))
    assert verdicts.confidence == pytest.approx(np.mean(FRESH.classes == "normal"), abs=0.1)


def test_the_fusion_centre_votes_like_one_daemon():
    model = trained().with_settings(pipeline(fusion={"rule": "vote"}, novelty={"budget": 0}))
    for batch in (FRESH.batch, without(FRESH.batch, "login")):
        evidence = np.stack([model.evidence(sensor, batch) for sensor in SENSORS], axis=1)
        evidence[~batch.reported] = np.nan
        assert_same(model.fuse(evidence, batch.reported), model.classify(batch))


def test_the_fusion_centre_flags_what_one_sensor_finds_novel():
    batch = connections(9, guess=20)
    evidence = np.stack([baseline().evidence(sensor, batch) for sensor in SENSORS], axis=1)
    assert set(baseline().fuse(evidence, batch.reported).classes) == {"unknown"}


def test_a_new_attack_is_unknown_with_the_nearest_class_beside_it():
    batch = connections(9, guess=100)
    verdicts = trained().classify(batch)
    assert verdicts.novel.all()
    assert verdicts.confidence.max() < 0.5
    assert set(verdicts.classes) == {"unknown"}
    assert set(verdicts.nearest) <= {"dos", "probe"}
    assert not trained().with_settings(pipeline(novelty={"budget": 0})).classify(batch).novel.any()


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_the_budget_is_the_share_of_normal_traffic_flagged(budget):
    def wild(seed, size):
        batch = connections(seed, web=size, dns=size)
        return replace(batch, numbers=batch.numbers + np.random.default_rng(seed).pareto(1, batch.numbers.shape))

    model = train(pipeline(novelty={"budget": budget}), NO_LABELS, wild(1, 1500), None, 1)
    assert model.classify(wild(2, 5000)).alerts.mean() == pytest.approx(budget, rel=0.4)


def test_traffic_that_never_varied_leaves_room_for_a_small_change():
    same = connections(0, web=200)
    same = replace(same, numbers=np.tile(same.numbers[0], (200, 1)))
    model = train(pipeline(), NO_LABELS, same, None, 1)
    assert not model.classify(replace(same, numbers=same.numbers * 1.01)).alerts.any()
    assert share(model, "unknown", scan=10) == 1


def test_confidence_matches_the_share_that_is_right():
    def muddled(seed):
        examples = traffic(seed, web=3000, flood=3000)
        swapped = np.random.default_rng(seed).uniform(size=len(examples)) < 0.2
        return replace(examples, classes=np.where(swapped, "normal", examples.classes))

    model = train(pipeline(train={"C": 1.0}, novelty={"budget": 0}), muddled(1), NO_TRAFFIC, None, 1)
    verdicts = model.classify(connections(2, flood=300))
    assert set(verdicts.classes) == {"dos"}
    assert verdicts.confidence.mean() == pytest.approx(0.8, abs=0.06)
