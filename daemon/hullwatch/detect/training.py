"""From examples to a model."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hullwatch.detect import calibration, holdout
from hullwatch.detect.encoding import Encoding
from hullwatch.detect.examples import Examples
from hullwatch.detect.features import allowed
from hullwatch.detect.lesson import Lesson
from hullwatch.detect.memory import Memory
from hullwatch.detect.model import Model, require_device
from hullwatch.detect.presumption import presume
from hullwatch.detect.surveying import survey
from hullwatch.detect.trainers import train_view
from hullwatch.detect.views import JOINT
from hullwatch.errors import HullwatchError
from hullwatch.learn.platt import log_odds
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
    require_device(pipeline)
    presumed = presume(pipeline, examples, unlabelled, previous)
    extra = len(presumed.sample)
    if not extra and NORMAL not in set(examples.classes):
        raise HullwatchError(
            "There is no normal traffic to learn from. Add records labelled normal, or unlabelled ones."
        )
    classes = (NORMAL, *sorted(set(examples.classes) - {NORMAL}))
    codes = np.fromiter(map({name: code for code, name in enumerate(classes)}.get, examples.classes), np.intp)
    batch = Batch.concatenate([examples.batch, presumed.sample])
    keys = holdout.keys(batch.ids)
    lots = holdout.lots(keys)
    held = holdout.held_out(examples, codes, keys[: len(examples)], previous)
    since = previous.memory.labels_since + int(examples.new.sum()) if previous else 0
    warm = (
        previous
        if previous and previous.memory.settings == pipeline.train and 2 * since < previous.memory.rebuilt_on
        else None
    )
    encoding = warm.encoding.extended(batch) if warm else Encoding.fit(pipeline.sensors, batch, allowed(pipeline))
    lesson = Lesson(
        encoding(batch),
        batch.reported,
        np.append(codes, np.zeros(extra, int)),
        np.append(np.where(examples.live, 5.0, 1.0), np.full(extra, 0.2)),
        np.append(held, lots[len(examples) :] < holdout.SHARE),
        np.append(examples.live, np.zeros(extra, bool)),
        lots,
    )
    totals = np.bincount(lesson.codes, lesson.weights)
    log_prior = np.log(totals / totals.sum())
    scope = {name: (encoding.columns(i), lesson.reported[:, i]) for i, name in enumerate(pipeline.sensors)}
    whole = lesson.reported.all(axis=1)
    if len(scope) > 1:
        scope[JOINT] = np.arange(lesson.X.shape[1]), whole
    reserve = (holdout.ranks(lesson.codes) < holdout.CLASS_RESERVE) & ~lesson.held
    check = np.flatnonzero(lesson.held | reserve)
    weights = (lesson.weights * np.where(reserve, holdout.SHARE, 1))[check]
    views, odds, stages, kept, certified = {}, [], Counter(), 0, True
    for name, (columns, present) in scope.items():
        progress(f"training {name}")
        rows = present & ~lesson.held
        trained = train_view(
            pipeline.train,
            lesson.X[rows][:, columns],
            lesson.codes[rows],
            lesson.weights[rows],
            columns,
            len(classes),
            warm.views[name] if warm else None,
        )
        scores = trained.view.scores(lesson.X[check])
        sigmoids = calibration.sigmoids(
            scores, lesson.codes[check], weights * present[check], trained.view.known, log_prior
        )
        views[name] = replace(trained.view, sigmoids=sigmoids)
        odds.append(log_odds(scores, sigmoids))
        stages.update(trained.stages)
        kept, certified = kept + trained.rows_kept, certified and trained.certified
    evidence, sensors = np.stack(odds, axis=1), len(pipeline.sensors)
    fit = lambda count, start: calibration.reliabilities(
        evidence[:, :count], lesson.codes[check], weights * whole[check], log_prior, start
    )
    summary = {
        "stages": dict(stages),
        "rows": len(batch),
        "rows_kept": kept,
        "certified": certified,
        "scores": {},
        "support_vectors": {name: len(view.arrays.get("vectors", ())) for name, view in views.items()},
        "features": encoding.names[list(encoding.kept)].tolist(),
    }
    memory = Memory(
        pipeline.train,
        keys[: len(examples)][held],
        presumed,
        warm.memory.rebuilt_on if warm else len(examples),
        since if warm else 0,
    )
    return Model(
        version,
        classes,
        encoding,
        views,
        log_prior,
        fit(len(views), np.eye(len(views))[-1]),
        fit(sensors, np.full(sensors, 1 / sensors**0.5)),
        survey(lesson, encoding),
        memory,
        summary,
    ).with_settings(pipeline)
