"""What the scoring loop needs of Kafka or of files."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from hullwatch.formats.decoded import Decoded

Commit = Callable[[], None]
"""Declares all up to a mark as done. Marks are committed in their order."""


class Partition(NamedTuple):
    """An ordered run of messages: a partition of a sensor's or a site's topic, or a followed file."""

    stream: str
    number: int


class Age(Enum):
    """A source that resumes reads a little of its past again, to rebuild the join and the traffic windows."""

    DECIDED = auto()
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
    part: Partition
    origin: str
    """The topic or the path."""
    values: Sequence[bytes]
    keys: Sequence[bytes | None]
    offsets: Sequence[int]
    """Or line numbers."""
    sent: Sequence[float]
    age: Age = Age.NEW

    def rejected(self, place: int, reason: str, detail: str, record: str) -> Rejected:
        return Rejected(reason, detail, self.origin, self.part.number, self.offsets[place], record)


class Source(Protocol):
    session: int
    """Changes when the source starts over from its last commit. All that was built from earlier deliveries is void."""
    caught_up: dict[str, float]
    """For each stream, a `time.monotonic()` before which nothing that was sent is still unread."""
    lag: dict[str, int]
    lost: int
    """Messages that were deleted before they were read."""

    @property
    def turn(self) -> int:
        """Counts marks. A waiting connection notes the turn in which it arrived."""

    def poll(self, timeout: float) -> list[Delivery]: ...

    def parts(self) -> Collection[Partition]: ...

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        """Learn what a delivery held. Raises if that shows that this source gets only part of each connection."""

    def pause(self, parts: Collection[Partition]) -> None:
        """Pause these parts, and resume all others."""

    def mark(self, oldest_waiting: int | None) -> Commit:
        """Note what has been read so far, apart from the connections that have waited since a turn."""

    def trouble(self) -> str | None:
        """Why records cannot be read now."""

    def close(self) -> None: ...


class Sink(Protocol):
    def publish(self, ids: Sequence[str], documents: Sequence[bytes]) -> None: ...

    def reject(self, rejected: Sequence[Rejected]) -> None: ...

    def delivered(self, timeout: float) -> bool:
        """Whether all that was sent has arrived."""

    def backlog(self) -> int:
        """How many messages are on their way."""
