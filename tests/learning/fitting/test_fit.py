import json
from dataclasses import replace

import numpy as np
import pytest

from hullwatch.data.examples import Examples
from hullwatch.errors import HullwatchError
from hullwatch.model.model_file import dump, load
from tests.traffic import (
    FILE,
    KNOWN,
    NO_TRAFFIC,
    SENSORS,
    after,
    connections,
    labels,
    pipeline,
    share,
    traffic,
    train,
    trained,
    without,
)

SMALL, FRESH = FILE.take(slice(400)), traffic(7, **KNOWN)


def accuracy(model):
    return np.mean(model.classify(FRESH.batch).classes == FRESH.classes)


def retrained(new, settings=None):
    return train(settings or pipeline(), after(FILE, new), NO_TRAFFIC, trained(), 2)


@pytest.mark.parametrize(
    "settings",
    [
        *({"trainer": trainer} for trainer in ("full", "cascade", "measures")),
        *({"kernel": kernel} for kernel in ("linear", "poly", "chi2", "mahalanobis")),
        {"clustering": "gibbs", "repair": False, "calibration": "eliminated"},
        {"C": None, "gamma": None},
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_way_to_train_gives_a_model_that_can_be_stored_and_retrained(settings):
    chosen = pipeline(train=settings, novelty={"budget": 0})
    first = load(dump(train(chosen, SMALL, NO_TRAFFIC, None, 1)), chosen)
    second = train(chosen, after(SMALL, labels(3, web=5)), NO_TRAFFIC, first, 2)
    assert min(accuracy(first), accuracy(second)) > 0.97
    assert json.loads(json.dumps(second.summary, allow_nan=False))["gamma"] == first.summary["gamma"]


def test_a_retrain_keeps_the_encoding_and_ends_where_a_cold_start_does():
    new = labels(3, guess=8, backup=8)
    warm = retrained(new)
    forgetful = replace(trained(), views={name: replace(view, state={}) for name, view in trained().views.items()})
    cold = train(pipeline(), after(FILE, new), NO_TRAFFIC, forgetful, 2)
    assert np.array_equal(warm.encoder.unit, trained().encoder.unit)
    assert warm.summary["certified"]
    X = warm.encoder(FRESH.batch)
    for name, view in warm.views.items():
        assert view.scores(X) == pytest.approx(cold.views[name].scores(X), abs=0.05)


def test_live_labels_never_refit_the_encoder_but_another_setting_does():
    grown = labels(3, web=800)
    grown = replace(grown, batch=replace(grown.batch, numbers=grown.batch.numbers * 1e9))
    assert not retrained(grown).summary["rebuilt"]
    assert retrained(labels(3), pipeline(train={"gamma": 4.0})).summary["gamma"]["wire"] == 4


def test_the_first_svms_of_a_warm_model_take_the_given_gamma():
    calm = traffic(1, web=200)
    first = train(pipeline(), calm, NO_TRAFFIC, None, 1)
    second = train(pipeline(), after(calm, labels(3, scan=5)), NO_TRAFFIC, first, 2)
    assert (second.summary["rebuilt"], second.summary["gamma"]["wire"]) == (False, 1)


@pytest.mark.parametrize("count", [1, 5])
def test_a_handful_of_labels_teaches_a_new_class(count):
    model = retrained(labels(3, leak=count))
    assert share(model, "leak", leak=100) > 0.9
    assert accuracy(model) > 0.97


def test_one_normal_label_ends_a_kind_of_false_alarm():
    assert share(trained(), "normal", backup=100) == 0
    assert share(retrained(labels(3, backup=1)), "normal", backup=100) > 0.8


def test_the_hold_out_spares_rare_classes_and_corrections():
    def held(model):
        return model.summary["scores"]["held_out"]

    assert 0.06 < held(trained()) / len(FILE) < 0.12
    assert held(retrained(Examples.concatenate([labels(3, guess=40), labels(4, backup=150)]))) == held(trained())
    assert held(retrained(labels(5, web=600))) > held(trained()) + 20


def test_examples_that_lack_a_sensor_train_the_others():
    partial = replace(FILE, batch=without(FILE.batch, "wire"))
    model = train(pipeline(), partial, NO_TRAFFIC, None, 1)
    assert model.summary["support_vectors"]["wire"] == 0
    assert np.mean(model.classify(without(FRESH.batch, "wire")).classes == FRESH.classes) > 0.97
    assert accuracy(model) > 0.97


def test_a_class_that_only_some_sensors_saw_is_still_given():
    new = labels(3, guess=20)
    model = retrained(replace(new, batch=without(new.batch, "wire")))
    assert np.mean(model.classify(without(connections(9, guess=50), "wire")).classes == "login") > 0.9


@pytest.mark.parametrize("counts", [{"web": 1}, {"web": 1, "scan": 1}, {"web": 60, "scan": 1, "flood": 1}], ids=str)
def test_tiny_training_sets_are_learned(counts):
    examples = traffic(0, **counts)
    model = train(pipeline(train={"C": None, "gamma": None}, novelty={"budget": 0}), examples, NO_TRAFFIC, None, 1)
    assert np.array_equal(model.classify(examples.batch).classes, examples.classes)


def test_constant_features_with_contradictory_labels_give_the_majority():
    examples = traffic(0, web=90, flood=30)
    batch = replace(examples.batch, numbers=np.zeros_like(examples.batch.numbers))
    assert set(train(pipeline(), replace(examples, batch=batch), NO_TRAFFIC, None, 1).classify(batch).classes) == {
        "normal"
    }


def test_one_sensor_needs_no_joint_view():
    alone = pipeline(
        sensors={"all": {"numbers": [n for s in SENSORS.values() for n in s["numbers"]], "categories": ["service"]}}
    )
    narrow = [replace(e, batch=replace(e.batch, reported=e.batch.reported[:, :1])) for e in (SMALL, FRESH)]
    model = train(alone, narrow[0], NO_TRAFFIC, None, 1)
    assert list(model.views) == ["all"]
    assert np.mean(model.classify(narrow[1].batch).classes == FRESH.classes) > 0.97


def test_attacks_with_nothing_to_tell_them_from_are_refused():
    with pytest.raises(HullwatchError, match="no normal traffic"):
        train(pipeline(), traffic(0, scan=20, flood=20), NO_TRAFFIC, None, 1)


def test_the_tree_keeps_the_features_that_matter():
    examples = traffic(0, web=200, flood=200)
    examples.batch.numbers[:, :2] = np.random.default_rng(0).uniform(size=(400, 2))
    model = train(pipeline(train={"select_features": True}), examples, NO_TRAFFIC, None, 1)
    assert model.summary["features"] == ["count"]
    assert share(model, "dos", flood=50) == 1


def test_features_that_are_left_out_reach_neither_svms_nor_novelty():
    model = train(pipeline(train={"features": ["count", "ports"]}), SMALL, NO_TRAFFIC, None, 1)
    assert share(model, "normal", leak=100) > 0.9


def test_balance_gives_disputed_ground_to_the_rare_class():
    examples = Examples.concatenate(
        [traffic(0, web=900, dns=300), replace(labels(1, "dos", dns=100), live=np.zeros(100, bool))]
    )
    plain, balanced = (
        train(pipeline(train={"balance": b, "C": 1.0}), examples, NO_TRAFFIC, None, 1) for b in (False, True)
    )
    assert share(plain, "dos", dns=100) < 0.1
    assert share(balanced, "dos", dns=100) > 0.9
