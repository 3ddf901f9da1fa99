"""The baseline: unlabelled traffic that is presumed normal. No label, and no verdict that a label caused, alters it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Ints
from hullwatch.data.batch import Batch
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.learning.attribution import channel_keys, service_keys
from hullwatch.learning.sampling import id_hashes, ranks, sampled
from hullwatch.model.geometry import NEAR, nearest
from hullwatch.model.reference import ReferenceFit
from hullwatch.profiles.columns import Columns

SIZE = 5000
"""Of a period's sample. The rolling and the late part each hold half as many."""
SMALLEST_BASELINE = 200
WARM_UP_SECONDS = 1200.0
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
    """The first traffic, as it came, so with normal traffic's own share of outliers. It sets the novelty threshold."""
    late: Batch
    """Connections of the first minutes whose records came too late for the anchor."""
    rolling: Batch
    """Recent connections that were not novel. They let the baseline follow slow change."""
    suspects: Batch
    """Recent connections that were novel, or part of an incident. No refresh may make their look-alikes normal."""
    seconds: float

    @classmethod
    def of(cls, anchor: Batch, seconds: float = np.inf) -> Self:
        nothing = anchor.take(slice(0))
        return cls(anchor, nothing, nothing, nothing, seconds)

    @classmethod
    def empty(cls, pipeline: Pipeline) -> Self:
        return cls.of(Batch.unset(pipeline))

    @classmethod
    def begun(cls, period: Period) -> Self:
        """Rows of incidents or with a silent sensor are kept only to make up the smallest baseline."""
        rows = period.rows.take(np.argsort(id_hashes(period.rows.ids), kind="stable"))
        suspect = _in_incidents(rows, rows) | ~rows.reported.all(axis=1)
        kept = np.argsort(suspect, kind="stable")[: max(np.count_nonzero(~suspect), SMALLEST_BASELINE)]
        return cls.of(_balanced(rows.take(kept)), period.seconds)

    @property
    def established(self) -> Batch:
        """The traffic that was there from the start."""
        return Batch.concatenate([self.anchor, self.late])

    @property
    def presumed(self) -> tuple[Batch, ...]:
        """All that is presumed normal."""
        return self.anchor, self.late, self.rolling

    @property
    def unseen_delays(self) -> tuple[float, float]:
        """Records that take this long to be written have been arriving for under half of the time watched."""
        return (self.seconds / 2, WARM_UP_SECONDS) if self.seconds < WARM_UP_SECONDS else (0.0, 0.0)

    def refreshed(self, period: Period, reference: ReferenceFit, budget: float) -> Self:
        """Admit what `reference`, the fit of this baseline, finds ordinary or cannot judge yet.

        Novel connections and their look-alikes stay out however long they go on.
        """
        rows = period.rows.take(np.flatnonzero(period.rows.reported.all(axis=1)))
        X = reference.encoder(rows)
        suspect = _in_incidents(rows, rows)
        late = reference.novelty.cannot_judge(rows.flows.delay) & ~suspect
        suspect |= (reference.novelty.score_ratio(X, rows.reported, budget) > 1) & ~late
        ordinary = ~late & ~suspect
        ordinary[ordinary] = nearest(X[ordinary], X[suspect])[1] > NEAR
        rolling = self.rolling.take(~_in_incidents(self.rolling, rows))
        return type(self)(
            self.anchor,
            sampled(_balanced(Batch.concatenate([self.late, rows.take(late)])), SIZE // 2),
            _renewed(rolling, rows.take(ordinary)),
            _renewed(self.suspects, rows.take(suspect)),
            period.seconds if self.seconds < WARM_UP_SECONDS else self.seconds,
        )


def _in_incidents(batch: Batch, scored: Batch) -> Bools:
    """The rows on a channel that a behaviour has raised among the `scored` rows, also from before it did."""
    raised = scored.flows.take(scored.flows.risk >= ALERT_RISK)
    return np.isin(channel_keys(Columns(batch.flows)), channel_keys(Columns(raised)))


def _renewed(kept: Batch, offered: Batch) -> Batch:
    """A period replaces at most an eighth, so that the rows span much of a day."""
    return Batch.concatenate([kept, sampled(offered, SIZE // 16)]).take(slice(-SIZE // 2, None))


def _balanced(batch: Batch) -> Batch:
    """Thin the rows until no port of one destination makes up most of them.

    One source is cut only beyond half of a full baseline, since a sensor may watch a single host.
    """
    batch = batch.take(~batch.flows.destination_ip.known | _within_half(service_keys(Columns(batch.flows)), SIZE // 10))
    return batch.take(~batch.flows.source_ip.known | _within_half(batch.flows.source_ip.keys, SIZE // 2))


def _within_half(groups: Ints, least: int) -> Bools:
    """
    >>> _within_half(np.array([7, 7, 7, 3, 7, 5]), least=1).tolist()
    [True, True, False, True, False, True]
    """
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.asarray(ranks(places) < np.maximum(len(groups) - sizes[places], least))
