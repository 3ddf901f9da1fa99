"""Decide whether a candidate may replace the current model."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning import gate_checks as harms
from hullwatch.learning.dataset import CLASS_RESERVE, keys_of, numbered, ranks
from hullwatch.model.model import Model
from hullwatch.svm.solver.threads import thread_pool

PER_CLASS = 2000
"""The latest labels of each class that one check uses."""


@dataclass(frozen=True)
class Judgement:
    accepted: bool
    reason: str
    figures: dict[str, Any]


def judge(pipeline: Pipeline, current: Model, candidate: Model, examples: Examples, unlabelled: Batch) -> Judgement:
    """The candidate passes if no harm exceeds its allowance. `examples` are those that it was trained with."""
    models = current.with_settings(pipeline), candidate.with_settings(pipeline)
    keys, codes = keys_of(examples.batch.ids), numbered(examples)[1]
    held = np.isin(keys, candidate.memory.held) & (examples.new | np.isin(keys, current.memory.held))

    def latest(among: Bools) -> Examples:
        rows = np.flatnonzero(among)[::-1]
        return examples.take(rows[ranks(codes[rows]) < PER_CLASS])

    # Few live labels and no rare ones are held out. Both models have learned these, so the match is still fair.
    learned = ~examples.new & ~held & (examples.live | (ranks(codes) < CLASS_RESERVE))
    new, earlier = examples.take(examples.new), latest(~examples.new)
    groups = {"held-out": held & ~examples.live, "recent held-out": held & examples.live, "earlier": learned}
    with thread_pool(-1) as pool:
        lost = [harms.lost_labels(*models, latest(rows), group, pool) for group, rows in groups.items()]
        found = [
            *chain.from_iterable(lost),
            harms.contradictions(*models, new, earlier),
            harms.silenced(*models, earlier, unlabelled),
            *harms.floods(*models, new, unlabelled),
        ]
    figures = {harm.name: {"harm": harm.count, "allowed": harm.allowed, "of": harm.rows} for harm in found if harm.rows}
    worst = max(found, key=lambda harm: (harm.count + 1) / (harm.allowed + 1))
    if worst.count > worst.allowed:
        return Judgement(
            False, f"{worst.count:,} of {worst.rows:,} {worst.what}; {worst.allowed:,} would pass.", figures
        )
    return Judgement(True, "No worse than the current model.", figures)
