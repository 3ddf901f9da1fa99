"""Score a model on labelled records, at rest or as a stream that it learns from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL, Pipeline, normalize_label
from hullwatch.data.arrays import Strings, strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError
from hullwatch.model.model import Model
from hullwatch.offline.scores import Evaluation
from hullwatch.store.state import State


def evaluate(pipeline: Pipeline, model: Model, batch: Batch, labels: Strings, seen: set[str]) -> Evaluation:
    """`seen` holds the spellings of the labels that the model was trained on."""
    return _scored(pipeline, model.classify(Engine(pipeline).observe(batch)), labels, seen)


def evaluate_stream(
    pipeline: Pipeline,
    start: State | None,
    batch: Batch,
    labels: Strings,
    seen: set[str],
    *,
    fraction: float,
    every: int,
    choose: str = "random",
    progress: Callable[[int], None] = lambda scored: None,
) -> Evaluation:
    """`progress` is told how many records have been scored."""
    # Scoring at rest should not wait for the training libraries to load.
    from hullwatch.offline.stream_evaluation import replay

    records = batch, _classes(pipeline, labels)
    verdicts, retrains = replay(pipeline, start, records, fraction, every, choose == "asked", progress)
    return replace(_scored(pipeline, verdicts, labels, seen), retrains=retrains)


def _scored(pipeline: Pipeline, verdicts: Verdicts, labels: Strings, seen: set[str]) -> Evaluation:
    truth, spelt = _classes(pipeline, labels), _each(normalize_label, labels)
    unseen = np.array([label not in seen for label in spelt]) & (truth != NORMAL)
    return Evaluation(pipeline.name, verdicts, truth, spelt, unseen)


def _classes(pipeline: Pipeline, labels: Strings) -> Strings:
    if not len(labels):
        raise HullwatchError(
            f"There are no labelled records to score. Labels go in the column {pipeline.records.label!r}."
        )
    if len(set(classes := _each(pipeline.class_of, labels))) > MAX_CLASSES:
        raise HullwatchError(f"The labels make more than {MAX_CLASSES} classes. Group them under [classes].")
    return classes


def _each(convert: Callable[[str], str], labels: Strings) -> Strings:
    converted = {label: convert(label) for label in set(labels)}
    return strings([converted[label] for label in labels])
