"""From examples to a model."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.incidents.scorer import PRIOR
from hullwatch.learning.baseline import SIZE, SMALLEST_BASELINE, BaselineSample
from hullwatch.learning.fitting.calibration import calibrate
from hullwatch.learning.fitting.dataset import TrainingData, canonical
from hullwatch.learning.fitting.fit_attacks import with_live_labels
from hullwatch.learning.fitting.fit_novelty import with_exemplars
from hullwatch.learning.fitting.fit_reference import fit_reference, needs_baseline, unlabelled
from hullwatch.learning.fitting.fit_view import Trained, train_view, view_names
from hullwatch.learning.sampling import among
from hullwatch.model.encoder import Encoder
from hullwatch.model.model import Model, require_device
from hullwatch.model.reference import ReferenceFit
from hullwatch.model.views import View
from hullwatch.svm.solver.threads import thread_pool

SIDE_BY_SIDE_BYTES = 10_000_000
"""Of encoded rows. A view takes about twice as much again while it trains."""


def train(
    pipeline: Pipeline,
    examples: Examples,
    baseline: BaselineSample,
    previous: Model | None,
    version: int,
    progress: Callable[[str], None] = lambda stage: None,
    reference: ReferenceFit | None = None,
) -> Model:
    """The model that follows from these labels and this baseline. `previous` and `reference` only save time."""
    require_device(pipeline)
    stages: dict[str, float] = defaultdict(float)
    began = time.perf_counter()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        progress(name)
        started = time.perf_counter()
        yield
        stages[name] += time.perf_counter() - started

    with stage("select"):
        cached = reference or (previous.reference if previous else None)
        reference = fit_reference(pipeline, examples, baseline, cached)
    with stage("encode"):
        baseline = baseline if needs_baseline(pipeline, examples) else BaselineSample.empty(pipeline)
        examples = canonical(examples, pipeline.store.labels)
        encoder = reference.encoder.extended(examples.batch.take(examples.live))
        presumed = _presumed(baseline, encoder, examples)
        data = TrainingData.of(examples, presumed, encoder, balance=pipeline.train.balance)
        labelled, held = len(examples), examples.take(data.held[: len(examples)])
        established = among(presumed.ids, np.append(baseline.anchor.ids, baseline.late.ids))
        del examples, presumed  # They are copies of all labels and the baseline, and the SVMs need the memory.
    with thread_pool(-1) as pool:
        trained = _train_views(pipeline, data, reference, previous.views if previous else {}, pool, progress)
        for result in trained.values():
            for part, seconds in result.stages.items():
                stages[part] += seconds
        with stage("calibrate"):
            views, reliability = calibrate({name: result.view for name, result in trained.items()}, data)
        with stage("novelty"):
            ordinary = data.codes == 0
            ordinary[labelled:] = established
            attacks = with_live_labels(reference.attacks, data, data.X[data.sample(ordinary, SIZE)])
            novelty = with_exemplars(reference.novelty, data)
        model = Model(
            version, data.classes, encoder, views, data.log_prior, reliability, novelty, attacks, reference, {}
        )
        model = replace(model, weights=dict(PRIOR)).with_settings(pipeline)
        with stage("score"):
            scores = _scores(model, held, pool)
    rebuilt = cached is None or cached.fingerprint != reference.fingerprint
    rows = len(data.codes) if labelled else sum(map(len, baseline.presumed))
    facts = {"stages": dict(stages), "scores": scores, "rebuilt": rebuilt}
    facts |= {"rows": rows, "presumed_normal": rows - labelled}
    return replace(model, summary=_summary(model, data, trained) | facts | {"seconds": time.perf_counter() - began})


def _presumed(baseline: BaselineSample, encoder: Encoder, examples: Examples) -> Batch:
    """The baseline's rows that train as normal. With no label there is one class and no SVM, so a few will do."""
    if not len(examples):
        return baseline.anchor.take(slice(SMALLEST_BASELINE))
    kept = unlabelled(encoder, presumed := Batch.concatenate(baseline.presumed), examples)
    # Labels that leave nothing normal must still give a candidate, so that the gate can refuse them.
    return kept if len(kept) or not examples.is_attack.all() else presumed


def _train_views(
    pipeline: Pipeline,
    data: TrainingData,
    reference: ReferenceFit,
    warm: dict[str, View],
    pool: Executor,
    progress: Callable[[str], None],
) -> dict[str, Trained]:
    """Side by side, since one view's slowest SVM leaves cores idle, unless they are large. The widest goes first."""
    names, is_large = view_names(pipeline), data.X.nbytes > SIDE_BY_SIDE_BYTES

    def trained(name: str) -> Trained:
        progress(f"train {name}")
        return train_view(pipeline.train, data, name, *reference.parameters[name], warm.get(name))

    # The model's summary reports a solve that hit its bound, which scikit-learn warns of.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        results = list(map(trained, names[::-1]) if is_large else pool.map(trained, names[::-1]))
    return dict(zip(names, results[::-1], strict=True))


def _scores(model: Model, held: Examples, pool: Executor) -> dict[str, Any]:
    """How the model does on examples that it was not trained on. A baseline has none."""
    if not len(held):
        return {}
    parts = map(held.batch.take, np.array_split(np.arange(len(held)), 1 + len(held) // 2000))
    right = np.concatenate([verdicts.closest_classes for verdicts in pool.map(model.classify, parts)]) == held.classes
    recall = {name: float(right[rows].mean()) for name in model.classes if (rows := held.classes == name).any()}
    normal = int(np.sum(~held.is_attack))
    false_alarms = {"false_alarm_rate": 1 - recall[NORMAL], "normal_held_out": normal} if normal else {}
    counts = {name: int(np.sum(held.classes == name)) for name in recall}
    return {
        "held_out": len(held),
        "held_out_by_class": counts,
        "accuracy": float(right.mean()),
        **false_alarms,
        "recall": recall,
    }


def _summary(model: Model, data: TrainingData, trained: dict[str, Trained]) -> dict[str, Any]:
    return {
        "rows_kept": max(result.rows_kept for result in trained.values()),
        "certified": all(result.certified for result in trained.values()),
        "features": model.encoder.names[list(model.encoder.kept)].tolist(),
        "support_vectors": {name: len(view.arrays.get("coefficients", ())) for name, view in model.views.items()},
        "C": {name: view.C for name, view in model.views.items() if view.arrays},
        "gamma": {name: view.gamma for name, view in model.views.items() if view.arrays},
        "reliability": dict(zip(model.views, model.reliability.jointly.round(3).tolist(), strict=True)),
    }
