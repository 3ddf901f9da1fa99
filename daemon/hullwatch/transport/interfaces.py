"""What the scoring loop needs of Kafka or of files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple, Protocol, Self

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.formats.decoded import Decoded
from hullwatch.store.database import Database


class Partition(NamedTuple):
    """An ordered run of messages: a partition of a sensor's or a site's topic, or a followed log."""

    stream: str
    number: int


class Age(Enum):
    """A source that resumes reads a little of its past again, to rebuild the join and the traffic windows."""

    SCORED = auto()
    """The connection has had its verdict."""
    SEEN = auto()
    """The record was read before. Its connection may have been waiting for another sensor."""
    NEW = auto()


@dataclass(frozen=True)
class Rejected:
    """A record for the rejects topic."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    record: str


@dataclass(frozen=True)
class Delivery:
    """Messages of one stream, in the order in which to read them."""

    stream: str
    origin: str
    """The topic or the path."""
    values: Sequence[bytes]
    keys: Sequence[bytes | None]
    partitions: Ints
    offsets: Ints
    """Or line numbers."""
    sent: Floats
    age: Age = Age.NEW
    files: Mapping[int, str] = field(default_factory=dict)
    """For followed logs, the file that each partition was read from."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def partition(self) -> Partition:
        """Of a delivery that was not merged from several."""
        return Partition(self.stream, int(self.partitions[0]))

    def take(self, rows: Ints | slice) -> Self:
        if isinstance(rows, slice):
            values, keys = self.values[rows], self.keys[rows]
        else:
            places = rows.tolist()
            values, keys = [self.values[place] for place in places], [self.keys[place] for place in places]
        numbers = self.partitions[rows], self.offsets[rows], self.sent[rows]
        return type(self)(self.stream, self.origin, values, keys, *numbers, self.age, self.files)

    def followed_by(self, other: Self) -> Self:
        return replace(
            self,
            values=[*self.values, *other.values],
            keys=[*self.keys, *other.keys],
            partitions=np.concatenate([self.partitions, other.partitions]),
            offsets=np.concatenate([self.offsets, other.offsets]),
            sent=np.concatenate([self.sent, other.sent]),
        )

    def rejected(self, place: int, reason: str, detail: str, record: str) -> Rejected:
        partition, offset = int(self.partitions[place]), int(self.offsets[place])
        return Rejected(reason, detail, self.files.get(partition, self.origin), partition, offset, record)

    @classmethod
    def of_past(cls, stream: str, origin: str, lines: Sequence[bytes], first: int = 0) -> Self:
        """Lines that a decoder must see again after a restart, and that have no place in the input."""
        zeros = np.zeros(len(lines), dtype=int)
        keys = [b"past-%d" % number for number in range(first, first + len(lines))]
        return cls(stream, origin, lines, keys, zeros, zeros, zeros.astype(float), Age.SCORED)


class Progress(Protocol):
    """How a source's positions have moved in one poll."""

    def store(self, db: Database) -> None:
        """Call in the order of the polls, inside the transaction that stores what their records changed."""


class Source(Protocol):
    generation: int
    """Changes when the source starts over from its last checkpoint. What earlier deliveries built is then void."""
    caught_up: dict[str, float]
    """For each stream, a `time.monotonic()` before which nothing that was sent is still unread."""
    lag: dict[str, int]
    lost: int
    """Messages that were deleted before they were read."""

    @property
    def epoch(self) -> int:
        """Counts calls of `progress`. A connection that waits in the join notes the epoch in which it arrived."""

    def poll(self, timeout: float) -> list[Delivery]: ...

    def partitions(self) -> Collection[Partition]: ...

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        """Learn what a delivery held. Raises if that shows that this source gets only part of each connection."""

    def pause(self, partitions: Collection[Partition]) -> None:
        """Pause these partitions, and resume all others."""

    def progress(self, oldest_waiting: int | None) -> Progress | None:
        """None if nothing has moved.

        All that was delivered counts as done, apart from the connections that have waited since that epoch.
        """

    def saved(self, count: int, *, is_done: bool) -> None:
        """So many more values of `progress` are stored. With `is_done`, other readers may be told so."""

    def trouble(self) -> str | None:
        """Why records cannot be read now."""

    def close(self) -> None: ...


class Sink(Protocol):
    stall: str
    """What to tell the user while `delivered` stays false."""

    def publish(self, ids: Sequence[str], documents: Sequence[bytes]) -> None: ...

    def publish_incidents(self, ids: Sequence[str], documents: Sequence[bytes]) -> None: ...

    def reject(self, rejected: Sequence[Rejected]) -> None: ...

    def delivered(self, timeout: float) -> bool:
        """Whether all that was sent has arrived."""

    def backlog(self) -> int:
        """How many messages are on their way."""
