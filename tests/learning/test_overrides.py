from dataclasses import replace

import numpy as np

from hullwatch.learning.fit_overrides import SIZE, OverrideLearner
from hullwatch.model.overrides import Overrides
from tests.traffic import CALM, KNOWN, SENSORS, baseline, connections, labels, trained, without


def taught(model, *batches):
    corrector = OverrideLearner(model)
    for new in batches:
        corrector.learn(new.batch, new.classes)
    return corrector


def corrected(corrector, model, batch):
    return Overrides.load(corrector.overlay(7).dump()).apply(model, batch, model.classify(batch))


def test_one_label_corrects_its_look_alikes_and_nothing_distant():
    corrector = taught(trained(), labels(3, leak=1))
    alike, distant = (corrected(corrector, trained(), b) for b in (connections(4, leak=50), connections(5, **KNOWN)))
    assert set(alike.classes) == {"leak"}
    assert set(alike.correction) == {7}
    assert not distant.correction.any()


def test_a_normal_label_silences_a_false_alarm_of_the_baseline():
    verdicts = corrected(taught(baseline(), labels(3, backup=1)), baseline(), connections(4, backup=50))
    assert not verdicts.alerts.any()
    assert not verdicts.novel.any()


def test_a_retraction_undoes_its_own_correction_alone():
    leak, backup = labels(3, leak=1), labels(4, backup=1)
    corrector = taught(trained(), leak, backup)
    corrector.forget(leak.batch.ids)
    assert not corrected(corrector, trained(), connections(5, leak=50)).correction.any()
    assert corrected(corrector, trained(), connections(5, backup=50)).correction.all()
    corrector.forget(backup.batch.ids)
    assert not corrected(corrector, trained(), connections(5, backup=50)).correction.any()


def test_the_last_label_for_an_id_wins():
    twice = labels(3, leak=2)
    twice = replace(twice, batch=twice.batch.take(np.array([0, 0])), classes=np.array(["first", "second"], object))
    assert set(corrected(taught(trained(), twice), trained(), connections(4, leak=20)).classes) == {"second"}
    again = taught(trained(), twice, labels(3, "third", leak=2).take(slice(1)))
    assert set(corrected(again, trained(), connections(4, leak=20)).classes) == {"third"}


def test_labels_that_confirm_the_model_bound_a_correction():
    odd, usual = labels(3, "dos", web=1), connections(5, web=500)
    odd.batch.numbers[0] = [600, 30_000, 0, 7, 1]
    alone, bounded = taught(trained(), odd), taught(trained(), odd, labels(4, web=100))
    assert corrected(bounded, trained(), usual).alerts.sum() < corrected(alone, trained(), usual).alerts.sum() / 2


def test_thousands_of_labels_leave_a_small_overlay_with_the_newest_in_it():
    batches = [labels(seed, "odd", **CALM) for seed in range(10, 22)]
    corrector = taught(trained(), *batches, labels(3, leak=1))
    assert len(corrector.overlay(1).mistakes) <= SIZE
    assert set(corrected(corrector, trained(), connections(4, leak=20)).classes) == {"leak"}


def test_an_overlay_is_for_its_own_model_only():
    corrector = taught(trained(), labels(3, leak=1))
    assert not corrected(corrector, replace(trained(), version=2), connections(4, leak=20)).correction.any()


def test_a_label_without_features_corrects_nothing():
    new = labels(3, leak=1)
    bare = replace(without(new.batch, *SENSORS), reported=new.batch.reported)
    assert not corrected(taught(trained(), replace(new, batch=bare)), trained(), bare).correction.any()
