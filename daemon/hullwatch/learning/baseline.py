"""The baseline: unlabelled traffic that is presumed normal. No label, and no verdict that a label caused, alters it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Ints
from hullwatch.data.batch import Batch
from hullwatch.learning.attribution import service_keys
from hullwatch.learning.sampling import lots, ranks, sampled
from hullwatch.model.geometry import ALIKE, nearest
from hullwatch.model.reference import ReferenceFit

SIZE = 5000
"""Of the anchor, unless `train` made it larger. The rolling part is half as large."""
YOUTH_SECONDS = 1200.0
"""Twice the longest time that Zeek or Suricata waits before it writes an idle connection's record."""


@dataclass(frozen=True)
class Period:
    """A uniform sample of the traffic between two refreshes."""

    rows: Batch
    seconds: float
    """How long the sensors had been watched when it ended, on the records' clock."""
    first: bool
    """Whether it is the start of a new baseline."""


@dataclass(frozen=True)
class BaselineSample:
    anchor: Batch
    """Taken as it came, so that it has normal traffic's own share of oddities. It sets the novelty threshold."""
    rolling: Batch
    """Later connections that were not novel. They let the clusters follow slow change."""
    seconds: float = 0.0

    @classmethod
    def empty(cls, pipeline: Pipeline) -> Self:
        return cls(Batch.unset(pipeline), Batch.unset(pipeline))

    @classmethod
    def begun(cls, period: Period) -> Self:
        return cls(_balanced(period.rows, len(period.rows)), period.rows.take(slice(0)), period.seconds)

    @property
    def unseen_delays(self) -> tuple[float, float]:
        """Records that take this long to be written have been arriving for under half of the time watched."""
        return (self.seconds / 2, YOUTH_SECONDS) if len(self.anchor) and self.seconds < YOUTH_SECONDS else (0.0, 0.0)

    def refreshed(self, period: Period, reference: ReferenceFit, budget: float) -> Self:
        """Admit what `reference`, the fit of this baseline, finds ordinary or cannot judge yet.

        Novel connections and their look-alikes stay out however long they go on.
        """
        late = reference.novelty.cannot_judge(period.rows.flows.delay)
        judged = period.rows.take(~late)
        X = reference.encoder(judged)
        novel = reference.novelty.score_ratio(X, judged.reported, budget) > 1
        admitted = sampled(judged.take(nearest(X, X[novel])[1] > 2 * ALIKE), SIZE // 4)
        rolling = Batch.concatenate([self.rolling, admitted]).take(slice(-SIZE // 2, None))
        grown = replace(self, rolling=rolling, seconds=period.seconds)
        if not late.any():
            return grown
        anchor = Batch.concatenate([self.anchor, sampled(period.rows.take(late), SIZE // 4)])
        return replace(grown, anchor=_balanced(anchor, max(SIZE, len(self.anchor))))


def _balanced(batch: Batch, size: int) -> Batch:
    """At most `size` rows, of which no service of one destination makes up most.

    One source is cut only beyond half of a full baseline, since a sensor may watch a single host.
    """
    batch = batch.take(np.argsort(lots(batch.ids), kind="stable"))
    batch = batch.take(~batch.flows.destination_ip.known | _within_half(service_keys(batch.flows), SIZE // 10))
    batch = batch.take(~batch.flows.source_ip.known | _within_half(batch.flows.source_ip.keys, SIZE // 2))
    return batch.take(slice(size))


def _within_half(groups: Ints, least: int) -> Bools:
    """
    >>> _within_half(np.array([7, 7, 7, 3, 7, 5]), least=1).tolist()
    [True, True, False, True, False, True]
    """
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.asarray(ranks(places) < np.maximum(len(groups) - sizes[places], least))
