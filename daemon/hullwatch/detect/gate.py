"""Decide whether a candidate may replace the current model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.detect import holdout
from hullwatch.detect.examples import Examples
from hullwatch.detect.model import Model
from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.batch import Batch


@dataclass(frozen=True)
class Judgement:
    accepted: bool
    reason: str
    figures: dict[str, Any]


def judge(pipeline: Pipeline, current: Model, candidate: Model, examples: Examples, unlabelled: Batch) -> Judgement:
    held = np.isin(holdout.keys_of(examples.batch.ids), candidate.memory.held)
    old = examples.take(~examples.new & (held | examples.live))
    before, after = (model.classify(old.batch).classes == old.classes for model in (current, candidate))
    figures = {}
    for name in sorted(set(old.classes)):
        rows = old.classes == name
        lost, won = int((before & ~after)[rows].sum()), int((after & ~before)[rows].sum())
        figures[name] = {"rows": int(rows.sum()), "lost": lost, "won": won}
        if lost - won > 0.03 * rows.sum() + 2 * (lost + won) ** 0.5:
            return Judgement(False, f"it gets {lost} more of {rows.sum()} {name} labels wrong", figures)
    return Judgement(True, "no worse than the current model", figures)
