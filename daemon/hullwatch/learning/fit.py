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
from sklearn.exceptions import ConvergenceWarning

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.errors import HullwatchError
from hullwatch.learning import rebuilds
from hullwatch.learning.baseline import presume
from hullwatch.learning.calibration import calibrate
from hullwatch.learning.dataset import TrainingData, presumed_normal
from hullwatch.learning.fit_novelty import survey
from hullwatch.learning.fit_view import Trained, train_view
from hullwatch.model.encoder import JOINT
from hullwatch.model.model import Model, require_device
from hullwatch.model.provenance import Memory, PlainBatch, StoredBaseline
from hullwatch.model.views import View
from hullwatch.svm.solver.threads import thread_pool


def train(
    pipeline: Pipeline,
    examples: Examples,
    unlabelled: Batch,
    previous: Model | None,
    version: int,
    progress: Callable[[str], None] = lambda stage: None,
) -> Model:
    """Train on from the previous model, or from nothing. With no examples this gives the first day's baseline."""
    require_device(pipeline)
    stages: dict[str, float] = defaultdict(float)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        progress(name)
        started = time.perf_counter()
        yield
        stages[name] += time.perf_counter() - started

    with stage("encode"):
        presumed = presume(pipeline, examples, unlabelled, previous)
        rows = Examples.concatenate([examples, presumed_normal(presumed.sample)]) if len(presumed.sample) else examples
        if NORMAL not in rows.classes:
            raise HullwatchError("There is no normal traffic to learn from. Add normal or unlabelled records.")
        kept = rebuilds.continued(pipeline, rows, previous) if previous else None
        encoding, build = kept or rebuilds.rebuilt(pipeline, rows, len(examples))
        lesson = TrainingData.of(rows, len(presumed.sample), encoding, previous, pipeline.train.balance)
    with thread_pool(-1) as pool:
        trained = _train_views(pipeline, lesson, previous.views if previous and kept else {}, pool, progress)
        for result in trained.values():
            for part, seconds in result.stages.items():
                stages[part] += seconds
        surveyed = pool.submit(survey, lesson)
        with stage("calibrate"):
            views, reliability = calibrate({name: result.view for name, result in trained.items()}, lesson)
        with stage("novelty"):
            atlas = surveyed.result()
        memory = Memory(
            build,
            lesson.keys[lesson.held],
            StoredBaseline(PlainBatch.of(presumed.sample), PlainBatch.of(presumed.waiting), presumed.refreshed),
        )
        model = Model(version, lesson.classes, encoding, views, lesson.log_prior, reliability, atlas, memory, {})
        model = model.with_settings(pipeline)
        with stage("score"):
            scores = _scores(model, examples.take(lesson.held[: len(examples)]), pool)
    facts = {"stages": dict(stages), "scores": scores, "rebuilt": kept is None, "presumed_normal": len(presumed.sample)}
    return replace(model, summary=_summary(model, lesson, trained) | facts)


def _train_views(
    pipeline: Pipeline, lesson: TrainingData, warm: dict[str, View], pool: Executor, progress: Callable[[str], None]
) -> dict[str, Trained]:
    """Side by side, since one view's slowest SVM leaves cores idle. The widest view goes first."""
    names = [*pipeline.sensors, JOINT] if len(pipeline.sensors) > 1 else list(pipeline.sensors)
    # The model's summary reports a solve that hit its bound.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        jobs = {name: pool.submit(train_view, pipeline.train, lesson, name, warm.get(name)) for name in names[::-1]}
        for name, job in jobs.items():
            progress(f"train {name}")
            job.result()
    return {name: jobs[name].result() for name in names}


def _scores(model: Model, held: Examples, pool: Executor) -> dict[str, Any]:
    """How the model does on examples that it was not trained on. A baseline has none."""
    if not len(held):
        return {}
    parts = map(held.batch.take, np.array_split(np.arange(len(held)), 1 + len(held) // 2000))
    right = np.concatenate([verdicts.classes for verdicts in pool.map(model.classify, parts)]) == held.classes
    recall = {name: float(right[rows].mean()) for name in model.classes if (rows := held.classes == name).any()}
    false_alarms = {"false_alarm_rate": 1 - recall[NORMAL]} if NORMAL in recall else {}
    return {"held_out": len(held), "accuracy": float(right.mean()), **false_alarms, "recall": recall}


def _summary(model: Model, lesson: TrainingData, trained: dict[str, Trained]) -> dict[str, Any]:
    return {
        "rows": len(lesson.codes),
        "rows_kept": max(result.rows_kept for result in trained.values()),
        "certified": all(result.certified for result in trained.values()),
        "features": model.encoding.names[list(model.encoding.kept)].tolist(),
        "support_vectors": {name: len(view.arrays.get("coefficients", ())) for name, view in model.views.items()},
        "C": {name: view.C for name, view in model.views.items() if view.arrays},
        "gamma": {name: view.gamma for name, view in model.views.items() if view.arrays},
        "reliability": dict(zip(model.views, model.reliability.jointly.round(3).tolist(), strict=True)),
    }
