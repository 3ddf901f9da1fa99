"""From examples to a model."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hullwatch.detect import rebuilds
from hullwatch.detect.calibration import calibrate
from hullwatch.detect.encoding import JOINT
from hullwatch.detect.examples import Examples
from hullwatch.detect.lesson import Lesson, presumed_normal
from hullwatch.detect.memory import Memory
from hullwatch.detect.model import Model, require_device
from hullwatch.detect.presumption import presume
from hullwatch.detect.surveying import survey
from hullwatch.detect.trainers import Trained, train_view
from hullwatch.errors import HullwatchError
from hullwatch.pipeline.settings import NORMAL, Pipeline
from hullwatch.records.batch import Batch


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
        lesson = Lesson.of(rows, len(presumed.sample), encoding, previous, pipeline.train.balance)
    trained = {}
    for name in [*pipeline.sensors, JOINT] if len(pipeline.sensors) > 1 else pipeline.sensors:
        progress(f"train {name}")
        trained[name] = train_view(pipeline.train, lesson, name, previous.views[name] if previous and kept else None)
        for part, seconds in trained[name].stages.items():
            stages[part] += seconds
    with stage("calibrate"):
        views, reliability = calibrate({name: result.view for name, result in trained.items()}, lesson)
    with stage("novelty"):
        atlas = survey(lesson)
    memory = Memory(build, lesson.keys[lesson.held], presumed)
    model = Model(version, lesson.classes, encoding, views, lesson.log_prior, reliability, atlas, memory, {})
    model = model.with_settings(pipeline)
    with stage("score"):
        scores = _scores(model, examples.take(lesson.held[: len(examples)]))
    facts = {"stages": dict(stages), "scores": scores, "rebuilt": kept is None, "presumed_normal": len(presumed.sample)}
    return replace(model, summary=_summary(model, lesson, trained) | facts)


def _scores(model: Model, held: Examples) -> dict[str, Any]:
    """How the model does on examples that it was not trained on. A baseline has none."""
    if not len(held):
        return {}
    right = model.classify(held.batch).classes == held.classes
    recall = {name: float(right[rows].mean()) for name in model.classes if (rows := held.classes == name).any()}
    false_alarms = {"false_alarm_rate": 1 - recall[NORMAL]} if NORMAL in recall else {}
    return {"held_out": len(held), "accuracy": float(right.mean()), **false_alarms, "recall": recall}


def _summary(model: Model, lesson: Lesson, trained: dict[str, Trained]) -> dict[str, Any]:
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
