"""Keep a sample of unlabelled traffic that is presumed normal, because nobody labels normal traffic."""

import time

import numpy as np

from hullwatch.arrays import Bools
from hullwatch.detect.encoding import Encoding
from hullwatch.detect.examples import Examples
from hullwatch.detect.features import allowed
from hullwatch.detect.geometry import nearest
from hullwatch.detect.memory import Presumed
from hullwatch.detect.model import Model
from hullwatch.pipeline.settings import NORMAL, Pipeline
from hullwatch.records.batch import Batch

SIZE = 5000
"""The sample is topped up to this size. A larger first sample is kept whole."""
ALIKE = 0.5
"""The distance within which two connections look alike."""
MAX_LABELS = 5000


def presume(pipeline: Pipeline, examples: Examples, unlabelled: Batch, previous: Model | None) -> Presumed:
    nothing = Batch.unset(pipeline)
    kept = previous.memory.presumed if previous else Presumed(nothing, nothing, time.time())
    normal = np.count_nonzero(examples.classes == NORMAL)
    needed = normal == 0 or (len(kept.sample) > 0 and normal < pipeline.baseline.connections)
    if not (pipeline.train.presume_normal or needed):
        return Presumed(nothing, nothing, kept.refreshed)
    labelled = set(examples.batch.ids)
    sample = _without(kept.sample, labelled)
    offered = _without(Batch(unlabelled.ids, unlabelled.numbers, unlabelled.categories, unlabelled.reported), labelled)
    offered = _without(offered, set(sample.ids))
    waiting, refreshed = kept.waiting, kept.refreshed
    if previous is not None:
        due = time.time() - refreshed >= pipeline.baseline.every
        admitted, crowds = _admissible(previous, offered, waiting if due else nothing)
        if due:
            waiting, refreshed = offered.take(crowds), time.time()
            sample = sample.take(slice(min(len(sample) // 2, max(0, len(sample) + admitted.sum() - SIZE)), None))
        offered = _evenly(offered.take(admitted), SIZE - len(sample))
    sample = Batch.concatenate([sample, offered])
    return Presumed(sample.take(~_like_attacks(pipeline, sample, examples)), waiting, refreshed)


def _admissible(model: Model, offered: Batch, waiting: Batch) -> tuple[Bools, Bools]:
    """The connections that may join the sample, and the crowds of novel ones."""
    verdicts, X = model.classify(offered), model.encoding(offered)
    novel = verdicts.novel & verdicts.alerts
    lasting = nearest(X, model.encoding(waiting))[1] < ALIKE
    return ~verdicts.alerts | (novel & lasting), novel


def _like_attacks(pipeline: Pipeline, sample: Batch, examples: Examples) -> Bools:
    attacks = examples.classes != NORMAL
    if not (len(sample) and attacks.any()):
        return np.zeros(len(sample), bool)
    encoding = Encoding.fit(pipeline.sensors, Batch.concatenate([sample, examples.batch]), allowed(pipeline))
    X = encoding(sample)
    gap = nearest(X, encoding(_evenly(examples.batch.take(attacks), MAX_LABELS)))[1]
    return gap < np.minimum(ALIKE, nearest(X, encoding(_evenly(examples.batch.take(~attacks), MAX_LABELS)))[1])


def _without(batch: Batch, ids: set[str]) -> Batch:
    return batch.take(np.fromiter((id not in ids for id in batch.ids), bool, len(batch)))


def _evenly(batch: Batch, count: int) -> Batch:
    return batch.take(np.linspace(0, len(batch) - 1, np.clip(count, 0, len(batch))).astype(int))
