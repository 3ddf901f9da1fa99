"""Cut the traffic into periods on the records' clock, and keep a sample of each.

Where a period ends and which rows it keeps depend on the records alone, and not on how they come in batches.
Sites and sensors may be hours apart, so a period is measured from the nearest of the times that the last one held.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.batch import Batch
from hullwatch.learning.baseline import SIZE, WARM_UP_SECONDS, BaselineSample, Period
from hullwatch.learning.sampling import id_hashes, sampled

LARGEST_FIRST = 20_000
"""The most rows of a first baseline."""
OVERDUE_RECORDS = 32
"""So many records must lie beyond a period's end to close it, so that one wrong timestamp ends none."""
SWAP_AFTER = 10_000
"""A refreshed baseline serves so many connections after its period, or after the next period if that ends first.

It trains in the meantime, so a backlog rarely waits for it, and verdicts still do not depend on the speed of reading.
"""
MAX_MINUTES = 10_000
MOST_CLOSED = 8
"""Periods that may wait for a retrain. Beyond that the older ones are skipped."""


@dataclass
class TrafficSample:
    baseline: BaselineSample
    previous: Batch
    """The rows of the last period."""
    parts: list[Batch]
    """Candidates for the open period's rows."""
    closed: list[Period] = field(default_factory=list)
    """The periods that the baseline has not taken in yet."""
    first: bool = True
    """Whether the open period is to start a new baseline."""
    count: int = 0
    seconds: float = 0.0
    """How long the sensors had been watched when the open period began."""
    began: Floats = field(default_factory=lambda: np.zeros(0))
    """The last period's `reached`."""
    reached: Floats = field(default_factory=lambda: np.zeros(0))
    """The latest time in each minute that the open period has records of, in order."""
    overdue: int = 0
    """How many of its records lie beyond its end."""
    latest: Floats = field(default_factory=lambda: np.zeros(0))
    """The times of the last records."""
    highest_hash: float = 1.0
    """A row with a higher one cannot enter the open period's sample any more."""

    _rows: Batch | None = field(default=None, init=False, repr=False)

    @classmethod
    def empty(cls, pipeline: Pipeline) -> Self:
        return cls(BaselineSample.empty(pipeline), Batch.unset(pipeline), [])

    @property
    def due(self) -> list[Period]:
        """The closed periods that the next connections' baseline must have taken in. In the warm-up that is all."""
        if self.closed and (self.count >= SWAP_AFTER or self.closed[-1].first or self.seconds <= WARM_UP_SECONDS):
            return self.closed
        return self.closed[:-1]

    def observe(self, pipeline: Pipeline, batch: Batch, now: float) -> int:
        """Take rows until the open period ends or a closed one falls due, and return their number."""
        times, settings = record_times(batch, now), pipeline.baseline
        if not len(self.began):
            self.began = times[:1]
        counts = self.count + np.cumsum(self._counted(batch))
        length = min(settings.every, self.seconds) if self.seconds < WARM_UP_SECONDS else settings.every
        overdue = self.overdue + np.cumsum(_distances(times, self.began) >= length)
        over = counts >= settings.connections
        if not self.first:
            over = (counts >= settings.connections // 2) & (overdue >= OVERDUE_RECORDS)
        stops = over | ((counts >= SWAP_AFTER) & (len(self.due) < len(self.closed)))
        if taken := int(stops.argmax()) + 1 if stops.any() else len(batch):
            self.add(batch.take(slice(taken)))
            self.overdue = int(overdue[taken - 1])
            self.latest = np.append(self.latest, times[:taken])[-OVERDUE_RECORDS:]
            reached = np.sort(np.append(self.reached, times[:taken]))
            self.reached = reached[np.diff(reached // 60, append=np.inf) > 0][-MAX_MINUTES:]
        if over[:taken].any():
            self.close(now)
        return taken

    def add(self, batch: Batch) -> None:
        """Add rows to the open period, whatever their number and their times."""
        self.count += int(self._counted(batch).sum())
        self.parts.append(batch.take(batch.reported.any(axis=1) & (id_hashes(batch.ids) <= self.highest_hash)))
        if len(self.parts) > 200 or sum(map(len, self.parts)) > 2 * self._size:
            self.rows()

    def rows(self) -> Batch:
        """The open period's sample so far."""
        if len(self.parts) == 1 and self.parts[0] is self._rows:
            return self._rows
        rows = self._rows = sampled(Batch.concatenate([self.previous.take(slice(0)), *self.parts]), self._size)
        self.parts = [rows]
        if len(rows) == self._size:
            self.highest_hash = float(id_hashes(rows.ids[-1:])[0])
        return rows

    def recent(self) -> Batch:
        """Traffic as it came, attacks included, for the gate to try candidates on."""
        return sampled(Batch.concatenate([self.previous, self.rows()]), SIZE)

    def preview(self, now: float) -> None:
        """Offer the open period as a first baseline, and go on collecting it."""
        rows = self.rows()
        self.closed = [Period(rows, _seconds_watched(rows, now), first=True)] if len(rows) else []

    def close(self, now: float) -> None:
        reached = self.reached
        if self.first and not len(self.rows()):
            self.restart(first=True)
            return
        if self.first:
            self.preview(now)
            self.seconds = self.closed[0].seconds if self.closed else 0.0
        else:
            self.seconds += float(np.median(_distances(self.latest, self.began))) if len(self.began) else 0.0
            waiting = [*self.closed, Period(self.rows(), self.seconds, first=False)]
            self.closed = waiting[:1] + waiting[1:][1 - MOST_CLOSED :]
        self.previous = rows if len(rows := self.rows()) <= SIZE else sampled(rows, SIZE)
        # A baseline from which a sensor is missing serves only until there is a whole one.
        self.restart(first=self.first and bool(self.previous.reported.all(axis=1).mean() < 0.5))
        self.began = reached

    def restart(self, *, first: bool) -> None:
        """Drop the open period."""
        self.first, self.parts, self.count, self.overdue, self.highest_hash = first, [], 0, 0, 1.0
        self.began = self.reached = np.zeros(0)

    def _counted(self, batch: Batch) -> Bools:
        replaces = self.first and any(not period.rows.reported.all() for period in self.closed[:1])
        replaces |= self.first and not self.baseline.anchor.reported.all()
        return np.asarray(batch.reported.all(axis=1) | (not replaces))

    @property
    def _size(self) -> int:
        return LARGEST_FIRST if self.first else SIZE


def record_times(batch: Batch, now: float) -> Floats:
    """When each record was written, as nearly as its format tells."""
    flows = batch.flows
    return np.asarray(flows.times(now) + np.nan_to_num(flows.delay))


def _distances(times: Floats, marks: Floats) -> Floats:
    """From each time to the nearest of the marks, which are in order.

    >>> _distances(np.array([0.0, 12, 90]), np.array([10.0, 100])).tolist()
    [10.0, 2.0, 10.0]
    """
    after = np.searchsorted(marks, times)
    return np.asarray(np.minimum(*(np.abs(times - marks.take(at, mode="clip")) for at in (after - 1, after))))


def _seconds_watched(rows: Batch, now: float) -> float:
    """Without the outermost times, which may be wrong. A format without delays needs no warm-up."""
    if np.isnan(rows.flows.delay).all():
        return WARM_UP_SECONDS
    early, late = np.quantile(record_times(rows, now), [0.01, 0.99], method="nearest")
    return float(late - early)
