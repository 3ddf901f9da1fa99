"""Which offsets are safe to checkpoint, when connections are spread over topics.

The oldest waiting record of each topic is not enough. The other half of a scored connection may lie after it in
another topic, and would look new after a restart. So each checkpoint holds three offsets:

    rewind <= resume <= seen

Every connection with a record before `resume` is either scored or has all its records after it. From `rewind` on, each
scored connection that straddles `resume` shows up by name. Before `seen`, a whole connection was already scored.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hullwatch.data.arrays import Ints
from hullwatch.store.positions import Offsets
from hullwatch.transport.interfaces import Age, Partition

REREAD = 50_000
"""How many records of each stream a restart reads again at least, to rebuild traffic windows and know late records."""

Positions = dict[Partition, int]


@dataclass(frozen=True)
class EpochStart:
    """The offsets at the start of an epoch, and those from which the connections then waiting were read."""

    resume: Positions
    rewind: Positions


class OffsetTracker:
    def __init__(self, start: Mapping[Partition, Offsets]) -> None:
        self.start = dict(start)
        self.positions = {partition: offsets.rewind for partition, offsets in start.items()}
        """The offset after the last message that was delivered."""
        self.epoch = 0
        resume = {partition: offsets.resume for partition, offsets in start.items()}
        self._epochs = {0: EpochStart(resume, dict(self.positions))}
        self._history = {stream: deque([(self._positions_of(stream), 0)]) for stream, _ in start}
        """For each stream: earlier positions, each with the number of records that lie before them."""

    @property
    def rereading(self) -> bool:
        """Whether the past is still being read again. No new message may be delivered meanwhile."""
        return any(self.positions[partition] < offsets.seen for partition, offsets in self.start.items())

    def count(self, stream: str, records: int) -> None:
        """Note that so many more records lie before a stream's positions."""
        history = self._history[stream]
        total = history[-1][1] + records
        if len(history) > 1 and total - history[-2][1] < REREAD // 100:
            history.pop()
        history.append((self._positions_of(stream), total))

    def ages(self, partition: Partition, offsets: Ints) -> Iterator[tuple[Age, slice]]:
        start = self.start[partition]
        edges = [0, *np.searchsorted(offsets, (start.resume, start.seen)).tolist(), len(offsets)]
        return ((age, slice(a, b)) for age, (a, b) in zip(Age, pairwise(edges), strict=True) if a < b)

    def end_epoch(self, oldest_waiting: int | None) -> dict[Partition, Offsets]:
        """The offsets to resume from. While the past is being read again, they are those of the start."""
        if self.rereading:
            return dict(self.start)
        self.epoch += 1
        oldest = self.epoch if oldest_waiting is None else oldest_waiting
        now = dict(self.positions)
        self._epochs[self.epoch] = EpochStart(now, now if oldest_waiting is None else self._epochs[oldest].resume)
        self._epochs = {epoch: start for epoch, start in self._epochs.items() if epoch >= oldest}
        safe, reread = self._epochs[oldest], Positions()
        for stream in self._history:
            reread |= self._reread_from(stream, safe.resume)
        return {
            partition: Offsets(min(safe.rewind[partition], reread[partition]), resume, now[partition])
            for partition, resume in safe.resume.items()
        }

    def _positions_of(self, stream: str) -> Positions:
        return {partition: offset for partition, offset in self.positions.items() if partition.stream == stream}

    def _reread_from(self, stream: str, resume: Positions) -> Positions:
        """The positions from which `REREAD` records of a stream lie before `resume`."""
        history = self._history[stream]
        before = (total for at, total in history if all(offset <= resume[each] for each, offset in at.items()))
        total = max(before, default=0)
        while len(history) > 1 and total - history[1][1] >= REREAD:
            history.popleft()
        return history[0][0]
