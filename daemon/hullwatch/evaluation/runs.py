"""Score a model on labelled records, at rest or as a stream that it learns from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hullwatch.arrays import Strings, strings
from hullwatch.detect import asking
from hullwatch.detect.examples import Examples
from hullwatch.detect.model import Model
from hullwatch.detect.verdicts import Verdicts
from hullwatch.errors import HullwatchError
from hullwatch.evaluation.scores import Evaluation, Retrain
from hullwatch.pipeline.settings import NORMAL, Pipeline, spelling
from hullwatch.records.batch import Batch

RECENT = 5000
"""As in the daemon, training sees this many recent connections that have no label."""


def evaluate(pipeline: Pipeline, model: Model, batch: Batch, labels: Strings, seen: set[str]) -> Evaluation:
    """`seen` holds the spellings of the labels that the model was trained on."""
    return _scored(pipeline, model.classify(batch), labels, seen)


def evaluate_stream(
    pipeline: Pipeline,
    model: Model | None,
    examples: Examples,
    batch: Batch,
    labels: Strings,
    seen: set[str],
    *,
    fraction: float,
    every: int,
    choose: str = "random",
    progress: Callable[[int], None] = lambda scored: None,
) -> Evaluation:
    """Give `every` verdicts, learn a fraction of their labels through the gate, and so on. Nothing is stored."""
    from hullwatch.detect.gate import judge
    from hullwatch.detect.training import train

    truth, rng = _classes(pipeline, labels), np.random.default_rng(0)
    labelled, parts, retrains = np.zeros(len(batch), bool), [], []
    examples = replace(examples, new=np.zeros(len(examples), bool))
    for first in range(0, len(batch), every):
        last = min(first + every, len(batch))
        window = batch.take(slice(first, last))
        parts.append(model.classify(window) if model else _undecided(window))
        progress(last)
        count = round(fraction * last) - round(fraction * first)
        if last == len(batch) or (model and not count):
            continue
        asked = model and choose == "asked" and count < len(window)
        rows = first + np.sort(
            asking.choose(model, window, count) if model and asked else rng.permutation(len(window))[:count]
        )
        labelled[rows] = True
        fresh = Examples(batch.take(rows), truth[rows], *np.ones((2, len(rows)), bool))
        taught = Examples.concatenate([examples, fresh])
        unlabelled = batch.take(np.flatnonzero(~labelled[:last])[-RECENT:])
        candidate = train(pipeline, taught, unlabelled, model, model.version + 1 if model else 1)
        judgement = judge(pipeline, model, candidate, taught, unlabelled) if model else None
        accepted, reason = (judgement.accepted, judgement.reason) if judgement else (True, "the first model")
        retrains.append(Retrain(last, len(rows), accepted, reason))
        if accepted:
            model, examples = candidate, replace(taught, new=np.zeros(len(taught), bool))
    return replace(_scored(pipeline, Verdicts.concatenate(parts), labels, seen), retrains=tuple(retrains))


def _scored(pipeline: Pipeline, verdicts: Verdicts, labels: Strings, seen: set[str]) -> Evaluation:
    truth, spelt = _classes(pipeline, labels), _each(spelling, labels)
    unseen = np.array([label not in seen for label in spelt]) & (truth != NORMAL)
    return Evaluation(pipeline.name, verdicts, truth, spelt, unseen)


def _classes(pipeline: Pipeline, labels: Strings) -> Strings:
    if not len(labels):
        raise HullwatchError(
            f"There are no labelled records to score. Labels go in the column {pipeline.records.label!r}."
        )
    return _each(pipeline.class_of, labels)


def _each(convert: Callable[[str], str], labels: Strings) -> Strings:
    converted = {label: convert(label) for label in set(labels)}
    return strings([converted[label] for label in labels])


def _undecided(batch: Batch) -> Verdicts:
    """Before the first model nothing raises an alert."""
    nothing, shape = np.zeros(len(batch), int), batch.reported.shape
    classes = np.full(len(batch), NORMAL, object)
    return Verdicts(classes, nothing + 0.5, nothing > 0, nothing, nothing, np.full(shape, "", object), np.zeros(shape))
