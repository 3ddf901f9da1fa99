"""Which offsets are safe to commit, when connections are spread over topics.

Committing the oldest waiting record of each topic is not enough. The other half of a decided connection may lie after
it in another topic, and would look new after a restart. So each commit holds three offsets:

    rewind <= resume <= seen

Every connection with a record before `resume` is either decided or has all its records after it. From `rewind` on, each
decided connection that straddles `resume` shows up by name. Before `seen`, a whole connection was already decided.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from hullwatch.transport.interfaces import Age, Partition

MEMORY = 50_000
"""How many records of each stream are read again at least, to rebuild traffic windows and to know late records."""


class Offsets(NamedTuple):
    rewind: int
    resume: int
    seen: int
    headers: str = ""
    """What a reader must know of the messages before `rewind`, to make sense of the later ones."""


@dataclass(frozen=True)
class Cut:
    """The offsets at the start of a turn, and those from which the connections then waiting were read."""

    resume: dict[Partition, int]
    rewind: dict[Partition, int]


class Progress:
    def __init__(self, bookmarks: Mapping[Partition, Offsets]) -> None:
        self._start = dict(bookmarks)
        self.positions = {part: mark.rewind for part, mark in bookmarks.items()}
        self.turn = 0
        self._cuts = {0: Cut({part: mark.resume for part, mark in bookmarks.items()}, dict(self.positions))}
        self._trails = {part: deque([(mark.rewind, 0)]) for part, mark in bookmarks.items()}

    def count(self, part: Partition, records: int) -> None:
        """Note that so many more records lie before a part's position."""
        trail = self._trails[part]
        total = trail[-1][1] + records
        if len(trail) > 1 and total - trail[-2][1] < MEMORY // 100:
            trail.pop()
        trail.append((self.positions[part], total))

    def ages(self, part: Partition, offsets: Sequence[int]) -> Iterator[tuple[Age, slice]]:
        mark = self._start[part]
        edges = [0, *(bisect_left(offsets, edge) for edge in (mark.resume, mark.seen)), len(offsets)]
        return ((age, slice(a, b)) for age, (a, b) in zip(Age, pairwise(edges), strict=True) if a < b)

    def bookmarks(self, oldest_waiting: int | None) -> dict[Partition, Offsets]:
        """End a turn. While the past is still being read again, the last commit stands and there is nothing new."""
        if any(self.positions[part] < mark.seen for part, mark in self._start.items()):
            return {}
        self.turn += 1
        oldest = self.turn if oldest_waiting is None else oldest_waiting
        now = dict(self.positions)
        self._cuts[self.turn] = Cut(now, now if oldest_waiting is None else self._cuts[oldest].resume)
        self._cuts = {turn: cut for turn, cut in self._cuts.items() if turn >= oldest}
        cut = self._cuts[oldest]
        return {
            part: Offsets(min(cut.rewind[part], self._remembered(part, resume)), resume, now[part])
            for part, resume in cut.resume.items()
        }

    def _remembered(self, part: Partition, offset: int) -> int:
        """The offset from which a part's share of `MEMORY` lies before `offset`."""
        trail, share = self._trails[part], MEMORY // sum(other.stream == part.stream for other in self._trails)
        total = max((total for position, total in trail if position <= offset), default=0)
        while len(trail) > 1 and total - trail[1][1] >= share:
            trail.popleft()
        return trail[0][0]
