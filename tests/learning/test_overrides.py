from dataclasses import replace

import numpy as np

from hullwatch.data.examples import Examples
from hullwatch.learning.fit_overrides import SIZE, fit_overrides
from hullwatch.model.overrides import Overrides
from tests.traffic import CALM, KNOWN, SENSORS, baseline, connections, labels, trained, without


def taught(model, *batches):
    overrides = fit_overrides(model, Examples.concatenate(batches), connections(2, **CALM), 7)
    return Overrides.load(overrides.dump())


def corrected(overrides, model, batch):
    return overrides.apply(model, batch, model.classify(batch))


def test_one_label_corrects_its_look_alikes_and_nothing_distant():
    overrides = taught(trained(), labels(3, leak=1))
    alike, distant = (corrected(overrides, trained(), b) for b in (connections(4, leak=50), connections(5, **KNOWN)))
    assert set(alike.classes) == {"leak"}
    assert set(alike.correction) == {7}
    assert not distant.correction.any()


def test_a_normal_label_silences_a_false_alarm_of_the_baseline():
    verdicts = corrected(taught(baseline(), labels(3, backup=1)), baseline(), connections(4, backup=50))
    assert not verdicts.alerts.any()
    assert not verdicts.novel.any()


def test_a_wrong_label_among_ordinary_traffic_corrects_next_to_nothing():
    odd = labels(3, "dos", web=1)
    assert corrected(taught(trained(), odd), trained(), odd.batch).alerts.all()
    assert np.count_nonzero(corrected(taught(trained(), odd), trained(), connections(5, web=500)).correction) <= 2


def test_thousands_of_labels_leave_a_small_overlay_with_the_newest_in_it():
    batches = [labels(seed, "odd", **CALM) for seed in range(10, 22)]
    overrides = taught(trained(), *batches, labels(3, leak=1))
    assert len(overrides.mistakes) <= SIZE
    assert set(corrected(overrides, trained(), connections(4, leak=20)).classes) == {"leak"}


def test_an_overlay_is_for_its_own_model_only():
    overrides = taught(trained(), labels(3, leak=1))
    assert not corrected(overrides, replace(trained(), version=2), connections(4, leak=20)).correction.any()


def test_a_label_without_features_corrects_nothing():
    new = labels(3, leak=1)
    bare = replace(without(new.batch, *SENSORS), reported=new.batch.reported)
    assert not corrected(taught(trained(), replace(new, batch=bare)), trained(), bare).correction.any()
