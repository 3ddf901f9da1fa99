"""Replay records as a stream, through the daemon's own training, gate and choice of labels. Nothing is stored."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.arrays import Strings
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.data.verdicts import Verdicts
from hullwatch.learning.active_learning import choose
from hullwatch.learning.fit import train
from hullwatch.learning.gate import Judgement, judge
from hullwatch.model.model import Model
from hullwatch.offline.scores import Retrain

RECENT = 5000
"""Training and the gate see this many of the latest connections without a label."""


def replay(
    pipeline: Pipeline,
    model: Model | None,
    examples: Examples,
    records: tuple[Batch, Strings],
    fraction: float,
    every: int,
    asked: bool,
    progress: Callable[[int], None],
) -> tuple[Verdicts, tuple[Retrain, ...]]:
    """Give `every` verdicts, learn a fraction of their labels, and so on. Refused labels are left out for good."""
    (batch, truth), rng = records, np.random.default_rng(0)
    labelled, verdicts, retrains = np.zeros(len(batch), bool), [], []
    for first in range(0, len(batch), every):
        last = min(first + every, len(batch))
        window, count = batch.take(slice(first, last)), round(fraction * last) - round(fraction * first)
        verdicts.append(model.classify(window) if model else Verdicts.normal(window.reported.shape))
        progress(last)
        if last == len(batch) or (model and not count):
            continue
        picked = choose(model, window, count) if model and asked and count < every else rng.permutation(every)[:count]
        rows = first + np.sort(picked)
        labelled[rows] = True
        fresh = Examples(batch.take(rows), truth[rows], *np.ones((2, len(rows)), bool))
        taught = Examples.concatenate([replace(examples, new=np.zeros(len(examples), bool)), fresh])
        unlabelled = batch.take(np.flatnonzero(~labelled[:last])[-RECENT:])
        if not (model or len(unlabelled) or NORMAL in taught.classes):
            examples = taught
            continue
        candidate = train(pipeline, taught, unlabelled, model, model.version + 1 if model else 1)
        judgement = judge(pipeline, model, candidate, taught, unlabelled) if model else Judgement(True, "the first", {})
        retrains.append(Retrain(last, len(rows), judgement.accepted, judgement.reason))
        if judgement.accepted:
            model, examples = candidate, taught
    return Verdicts.concatenate(verdicts), tuple(retrains)
