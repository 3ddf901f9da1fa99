"""Decide whether a candidate may replace the current model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.arrays import Bools, Strings
from hullwatch.detect.examples import Examples
from hullwatch.detect.geometry import ALIKE, evenly, nearest, spread_out
from hullwatch.detect.holdout import keys_of, ranks
from hullwatch.detect.lesson import numbered
from hullwatch.detect.model import Model
from hullwatch.pipeline.settings import NORMAL, Pipeline
from hullwatch.records.batch import Batch

PER_CLASS = 2000
"""The latest labels of each class that one comparison uses."""
FALSE_ALARMS, RECALL = 0.03, 0.08
"""What a candidate may give up beyond noise, since honest labels too can contradict old ones."""
NOISE = 2.0
"""Standard deviations of McNemar's statistic."""
CONTRADICTING, FEW = 0.4, 10
"""New labels are refused if this share of them contradicts earlier labels, beyond a few."""
FLOOD, KINDS = 0.2, 0.5
"""The share of calm unlabelled connections that may turn into alerts unexplained, and of their kinds at all."""


@dataclass(frozen=True)
class Judgement:
    accepted: bool
    reason: str
    figures: dict[str, Any]


@dataclass(frozen=True)
class Check:
    name: str
    harm: int
    allowed: float
    rows: int
    complaint: str


def judge(pipeline: Pipeline, current: Model, candidate: Model, examples: Examples, unlabelled: Batch) -> Judgement:
    current, candidate = current.with_settings(pipeline), candidate.with_settings(pipeline)
    keys, codes = keys_of(examples.batch.ids), numbered(examples)[1]
    held = np.isin(keys, candidate.memory.held) & (examples.new | np.isin(keys, current.memory.held))

    def latest(among: Bools) -> Examples:
        rows = np.flatnonzero(among)[::-1]
        return examples.take(rows[ranks(codes[rows]) < PER_CLASS][::-1])

    new, earlier = examples.take(examples.new), latest(~examples.new & ~held & (examples.live | _rare(codes)))
    checks = [
        *_comparisons("held-out", current, candidate, latest(held & ~examples.live)),
        *_comparisons("recent held-out", current, candidate, latest(held & examples.live)),
        *_comparisons("earlier", current, candidate, earlier),
        *_contradictions(current, new, latest(~examples.new)),
        *_floods(current, candidate, new, unlabelled),
    ]
    figures = {c.name: {"harm": c.harm, "allowed": int(c.allowed), "of": c.rows} for c in checks}
    if failed := [check for check in checks if check.harm > check.allowed]:
        worst = max(failed, key=lambda check: check.harm / (check.allowed + 1))
        return Judgement(False, f"{worst.complaint}; {int(worst.allowed):,} would pass", figures)
    return Judgement(True, "no worse than the current model", figures)


def _rare(codes: Any) -> Bools:
    return np.asarray(ranks(codes) < 50)


def _comparisons(group: str, current: Model, candidate: Model, examples: Examples) -> Iterator[Check]:
    """Each class's recall. That of normal traffic is the false-alarm rate."""
    before, after = (model.classify(examples.batch).classes == examples.classes for model in (current, candidate))
    for name in sorted(set(examples.classes)):
        rows = examples.classes == name
        count, lost, won = (int(flags.sum()) for flags in (rows, rows & before & ~after, rows & after & ~before))
        allowed = (FALSE_ALARMS if name == NORMAL else RECALL) * count + NOISE * (lost + won) ** 0.5
        complaint = f"the candidate gets {lost - won:,} more of {count:,} {group} {name} labels wrong"
        yield Check(f"{group} {name}", lost - won, allowed, count, complaint)


def _contradictions(current: Model, new: Examples, earlier: Examples) -> Iterator[Check]:
    """New labels that swap attack and normal where earlier labels have settled the matter."""
    new = new.take(evenly(len(new), 1000))
    verdicts = current.classify(new.batch)
    disputed = new.take((verdicts.alerts == (new.classes == NORMAL)) & ~verdicts.novel)
    if len(disputed) and len(earlier):
        which, gap = nearest(current.encoding(disputed.batch), current.encoding(earlier.batch))
        count = int(((gap < ALIKE) & _opposed(disputed.classes, earlier.classes[which])).sum())
        complaint = f"{count:,} of {len(new):,} new labels contradict earlier labels of look-alikes"
        yield Check("contradictions", count, FEW + CONTRADICTING * len(new), len(new), complaint)


def _opposed(these: Strings, those: Strings) -> Bools:
    return np.asarray((these == NORMAL) != (those == NORMAL))


def _floods(current: Model, candidate: Model, new: Examples, unlabelled: Batch) -> Iterator[Check]:
    """An attack just labelled may well fill most of the traffic. It does not come in most of the traffic's kinds."""
    calm = unlabelled.take(evenly(len(unlabelled), 2000))
    calm = calm.take(~current.classify(calm).alerts)
    X, raised = candidate.encoding(calm), candidate.classify(calm).alerts
    attacks = np.flatnonzero(new.classes != NORMAL)
    labelled = candidate.encoding(new.batch.take(attacks[evenly(len(attacks), PER_CLASS)]))
    count = int((nearest(X[raised], labelled)[1] > 4 * ALIKE).sum())
    complaint = f"the candidate raises {count:,} alerts unlike any new label on {len(calm):,} unlabelled connections"
    yield Check("new alerts", count, FEW + FLOOD * len(calm), len(calm), complaint)
    kinds = spread_out(X, np.full(len(X), np.inf), 200, 2 * ALIKE)
    count = int(raised[kinds].sum())
    complaint = f"the candidate alerts on {count} of {len(kinds)} kinds of unlabelled traffic that were calm"
    yield Check("kinds alerted", count, FEW + KINDS * len(kinds), len(kinds), complaint)
