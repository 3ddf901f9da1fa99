from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from hullwatch.data.arrays import strings
from hullwatch.data.label import Label
from hullwatch.errors import HullwatchError
from hullwatch.offline.evaluation import evaluate, evaluate_stream
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.state import State
from tests.traffic import CALM, FILE, KNOWN, NO_TRAFFIC, connections, pipeline, traffic, trained

MAPPED = pipeline(classes={"normal": ["web", "dns", "shell"], "dos": ["flood"], "probe": ["scan"], "login": ["guess"]})


@pytest.fixture
def state(tmp_path):
    with State(tmp_path, MAPPED, create=True) as state:
        daemon = SimulatedDaemon(MAPPED, state)
        state.labels.add(MAPPED, list(map(Label, FILE.batch.ids.tolist(), FILE.classes)), live=False)
        daemon.label([], FILE.batch)
        daemon.settle()
        daemon.learner.sample.restart(first=False)
        daemon.stored.save()
        yield state


def named(batch):
    return strings([f"{id.split('-')[0].title()}." for id in batch.ids])


def test_figures_agree_with_scikit_learn():
    examples = traffic(7, **KNOWN, guess=100)
    evaluation = evaluate(MAPPED, trained(), examples.batch, named(examples.batch), set(KNOWN))
    figures, truth, given = evaluation.figures(), examples.classes, evaluation.verdicts.closest_classes
    order = list(figures["confusion"])
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, given))
    assert figures["binary_accuracy"] == pytest.approx(metrics.accuracy_score(truth == "normal", given == "normal"))
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(truth, given, average="macro"))
    assert list(figures["recall"].values()) == pytest.approx(
        metrics.recall_score(truth, given, labels=order, average=None)
    )
    assert figures["false_alarm_rate"] == pytest.approx(1 - figures["recall"]["normal"])
    matrix = [list(row.values()) for row in figures["confusion"].values()]
    assert matrix == metrics.confusion_matrix(truth, given, labels=order).tolist()
    assert np.array_equal(evaluation.unseen, truth == "login")
    assert f"{figures['accuracy']:.1%}" in evaluation.text()


def test_a_file_without_attacks_has_no_detection_rate():
    batch = connections(7, web=20)
    evaluation = evaluate(MAPPED, trained(), batch, named(batch), set())
    assert evaluation.figures()["detection_rate"] is None
    assert "attacks flagged" not in evaluation.text()


def test_no_records_is_an_error():
    with pytest.raises(HullwatchError, match="no labelled records"):
        evaluate(MAPPED, trained(), NO_TRAFFIC, strings([]), set())


@pytest.mark.parametrize(("choose", "fraction"), [("random", 0.2), ("asked", 0.01)])
def test_a_stream_scores_each_record_before_it_learns_from_it(state, choose, fraction):
    batch = connections(7, **CALM, guess=200)
    options = {"fraction": fraction, "every": 400, "choose": choose}
    evaluation = evaluate_stream(MAPPED, state, batch, named(batch), set(KNOWN), **options)
    new, later = evaluation.truth == "login", np.arange(len(batch)) >= 400
    assert not evaluation.right[new & ~later].any()
    assert evaluation.right[new & later].mean() > 0.9
    assert evaluation.verdicts.model[[0, 399, 400, 800]].tolist() == [1, 1, 2, 3]
    assert 0 < evaluation.figures()["labels_used"] <= fraction * 800


def test_a_stream_from_an_empty_state_starts_with_a_baseline():
    calm, attack = connections(7, **CALM), connections(8, scan=100)
    batch = type(calm).concatenate([calm, attack])
    evaluation = evaluate_stream(
        pipeline(baseline={"connections": 1000}), None, batch, named(batch), set(), fraction=0, every=1000
    )
    assert evaluation.verdicts.alerts[:1000].mean() < 0.02
    assert set(evaluation.verdicts.classes[1000:]) == {"unknown"}


def test_a_refused_batch_leaves_the_model_in_place(state):
    batch = connections(7, flood=400)
    lies = replace(batch, ids=strings([f"web-{id}" for id in batch.ids]))
    evaluation = evaluate_stream(MAPPED, state, batch, named(lies), set(), fraction=1, every=200)
    assert evaluation.figures()["refusals"] == 1
    assert set(evaluation.verdicts.model) == {1}
