"""The ways in which a candidate can be worse than the current model, each counted against an allowance."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.model.geometry import ALIKE, evenly, nearest, spread_out
from hullwatch.model.model import Model

FALSE_ALARMS, RECALL = 0.02, 0.05
"""What a candidate may give up beyond noise, since honest labels too can contradict old ones."""
NOISE = 2.5
"""Standard deviations of McNemar's statistic. There are many checks, and a refusal quarantines labels."""
TOSS_UP = 2 / 3
"""A model no surer than this was right by luck. Where labels disagree, an honest batch may tip many twins at once."""
HANDFUL = 8
"""So few prove nothing."""
CONTRADICTING, SILENCED, FLOODED, KINDS = 0.2, 0.5, 0.2, 0.5
"""The share of its rows that each of the other harms may reach, beyond a handful."""
SAMPLE = 2000


@dataclass(frozen=True)
class Harm:
    name: str
    count: int
    allowed: int
    rows: int
    what: str
    """Ends the sentence "count of rows ..."."""


def lost_labels(current: Model, candidate: Model, examples: Examples, group: str, pool: Executor) -> Iterator[Harm]:
    """The fall in each class's recall. For normal traffic that is the rise in false alarms."""
    old, new = pool.map(lambda model: model.classify(examples.batch), (current, candidate))
    before, after = (verdicts.classes == examples.classes for verdicts in (old, new))
    losses, wins = before & ~after & (old.confidence > TOSS_UP), after & ~before & (new.confidence > TOSS_UP)
    for name in sorted(set(examples.classes)):
        own = examples.classes == name
        rows, lost, won = (int(flags.sum()) for flags in (own, own & losses, own & wins))
        allowed = int((FALSE_ALARMS if name == NORMAL else RECALL) * rows + NOISE * (lost + won) ** 0.5)
        yield Harm(f"{group} {name}", lost - won, allowed, rows, f"{group} {name} labels would be lost")


def contradictions(current: Model, candidate: Model, new: Examples, earlier: Examples) -> Harm:
    """New labels that swap attack and normal against an earlier look-alike, where the candidate cannot serve both."""
    new = new.take(evenly(len(new), SAMPLE // 2))
    disputed = new.take(current.classify(new.batch).alerts == (new.classes == NORMAL))
    count = 0
    if len(disputed):
        which, gaps = nearest(candidate.encoding(disputed.batch), candidate.encoding(earlier.batch))
        disputed, opposed = disputed.take(gaps < ALIKE), earlier.take(which[gaps < ALIKE])
        swapped = (disputed.classes == NORMAL) != (opposed.classes == NORMAL)
        count = int(
            np.sum(swapped & (candidate.classify(disputed.batch).alerts == candidate.classify(opposed.batch).alerts))
        )
    what = "new labels contradict earlier labels of look-alikes"
    return Harm("contradictions", count, _allowance(CONTRADICTING, len(new)), len(new), what)


def silenced(current: Model, candidate: Model, earlier: Examples, unlabelled: Batch) -> Harm:
    """An SVM can keep a few earlier labels right by heart, and still lose the attack around them."""
    recent = unlabelled.take(evenly(len(unlabelled), SAMPLE))
    labelled = current.encoding(earlier.batch.take(earlier.live & (earlier.classes != NORMAL)))
    alike = recent.take(nearest(current.encoding(recent), labelled)[1] < 2 * ALIKE)
    alike = alike.take(current.classify(alike).alerts)
    count = int(np.sum(~candidate.classify(alike).alerts))
    what = "alerts on look-alikes of earlier attack labels would fall silent"
    return Harm("silenced", count, _allowance(SILENCED, len(alike)), len(alike), what)


def floods(current: Model, candidate: Model, new: Examples, unlabelled: Batch) -> Iterator[Harm]:
    """An attack just labelled may well be most of the traffic. But it is like its labels, and of few kinds."""
    calm = unlabelled.take(evenly(len(unlabelled), SAMPLE))
    calm = calm.take(~current.classify(calm).alerts)
    X, raised = candidate.encoding(calm), candidate.classify(calm).alerts
    attacks = np.flatnonzero(new.classes != NORMAL)
    labelled = candidate.encoding(new.batch.take(attacks[evenly(len(attacks), SAMPLE)]))
    count = int(np.sum(nearest(X[raised], labelled)[1] > 4 * ALIKE))
    what = "unlabelled connections would become alerts, though unlike any new label"
    yield Harm("new alerts", count, _allowance(FLOODED, len(calm)), len(calm), what)
    kinds = nearest(X, X[spread_out(X, np.full(len(X), np.inf), 200, 3 * ALIKE)])[0]
    shares = np.bincount(kinds, raised) / np.bincount(kinds).clip(1)
    what = "kinds of unlabelled traffic would become alerts"
    yield Harm("kinds alerted", round(shares.sum()), _allowance(KINDS, len(shares)), len(shares), what)


def _allowance(share: float, rows: int) -> int:
    return HANDFUL + int(share * rows)
