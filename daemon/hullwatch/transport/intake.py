"""From a source's messages to whole connections: decode, then join."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Age, Delivery, Progress, Rejected, Source
from hullwatch.transport.join import SensorJoin
from hullwatch.transport.repeats import Repeats

EXPIRY_SECONDS = 0.5
IDLE_SECONDS = 5
TRICKLE = 500
BATCH_SECONDS = 0.03
"""A trickle of records is gathered for this long, because a batch costs much the same whatever its size."""

log = logging.getLogger(__name__)


class MessageDecoder(Protocol):
    def decode(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> Decoded: ...

    def flush(self, idle: float) -> Decoded:
        """The records that give up waiting for their other direction, after so many seconds without a message."""


@dataclass
class StreamCounts:
    """What became of one stream's messages."""

    records: int = 0
    reread: int = 0
    """Records from before the last checkpoint."""
    rejected: list[Rejected] = field(default_factory=list)
    passed_over: int = 0
    others: Counter[str] = field(default_factory=Counter)
    """The records that are no connections, by kind."""
    event_records: int = 0
    """How many of those were read."""
    events: Counter[str] = field(default_factory=Counter)
    """The rows of each table of `Events`."""


@dataclass(frozen=True)
class InputState:
    """As it was at the end of a poll. The first two are those of the `Source`."""

    trouble: str | None
    lag: dict[str, int] = field(default_factory=dict)
    streams: frozenset[str] = frozenset()
    """Those that this daemon reads now."""
    joining: int = 0
    """Connections that wait for a sensor."""

    @property
    def lags(self) -> bool:
        return any(self.lag.values())


@dataclass
class Arrivals:
    """What one poll brought."""

    state: InputState
    starts_over: bool = False
    """Whether the source has gone back to its last checkpoint, perhaps with other sites."""
    progress: Progress | None = None
    lost: int = 0
    whole: list[Batch] = field(default_factory=list)
    partial: Batch | None = None
    paired: list[Batch] = field(default_factory=list)
    """Connections of one-way records. One that was scored when its stream fell idle comes again after a restart."""
    streams: dict[str, StreamCounts] = field(default_factory=lambda: defaultdict(StreamCounts))
    signatures: list[tuple[str, str]] = field(default_factory=list)
    late: int = 0
    events: list[Events] = field(default_factory=list)
    """The new records of the other logs, placed among the connections of `whole`."""

    def __len__(self) -> int:
        return sum(counts.records + counts.event_records for counts in self.streams.values())


class Input(Protocol):
    """An `Intake`, in this process or in another."""

    def poll(self, timeout: float, *, paused: bool) -> list[Arrivals]: ...

    def saved(self, polls: int, *, is_done: bool) -> None:
        """The progress of so many more polls is stored. With `is_done`, all their connections have had verdicts."""


class Intake:
    def __init__(
        self,
        pipeline: Pipeline,
        source: Source,
        decoder_for: Callable[[str], MessageDecoder],
        behind: Callable[[str], float] = lambda stream: 0.0,
    ) -> None:
        """`behind` gives the seconds by which a stream's own writer says that it lags."""
        self.source, self._pipeline, self._decoder_for, self._behind = source, pipeline, decoder_for, behind
        self._next_expiry, self._pairs_records = 0.0, pipeline.records.format == "netflow"
        self._next_poll, self._lost = 0.0, 0
        self._start_over()

    def poll(self, timeout: float, *, paused: bool) -> list[Arrivals]:
        time.sleep(max(self._next_poll - time.monotonic(), 0))
        began = time.monotonic()
        lagging = [stream for stream, lag in self.source.lag.items() if lag]
        self.source.pause(self.source.partitions() if paused else self._join.ahead(lagging) if self._join else ())
        deliveries = self.source.poll(timeout)
        arrivals, now = Arrivals(self._state(), self._generation != self.source.generation), time.monotonic()
        if arrivals.starts_over:
            self._start_over()
        for delivery in deliveries:
            self._take(delivery, arrivals, now)
        if now >= self._next_expiry and not paused and not self.source.trouble():
            self._next_expiry = now + EXPIRY_SECONDS
            self._expire(arrivals, now)
        if self._join is not None:
            arrivals.late, self._join.late = self._join.late, 0
        arrivals.progress = self.source.progress(self._join.oldest_epoch() if self._join else None)
        arrivals.state, arrivals.lost, self._lost = self._state(), self.source.lost - self._lost, self.source.lost
        self._next_poll = began + BATCH_SECONDS * (0 < len(arrivals) < TRICKLE and not arrivals.state.lags)
        return [arrivals]

    def saved(self, polls: int, *, is_done: bool) -> None:
        self.source.saved(polls, is_done=is_done)

    def waiting_connections(self) -> Batch:
        return self._join.waiting() if self._join else Batch.unset(self._pipeline)

    def _state(self) -> InputState:
        source, streams = self.source, frozenset(each.stream for each in self.source.partitions())
        return InputState(source.trouble(), dict(source.lag), streams, len(self._join or ()))

    def _start_over(self) -> None:
        partitions = self.source.partitions()
        self._generation = self.source.generation
        self._decoders = {stream: self._decoder_for(stream) for stream in {each.stream for each in partitions}}
        self._join = SensorJoin(self._pipeline, partitions) if self._pipeline.records.joined else None
        self._repeats = Repeats()
        self._last_message: dict[str, float] = {}

    def _take(self, delivery: Delivery, arrivals: Arrivals, now: float) -> None:
        if self._join is not None:  # It finds its own repeats.
            self._accept(delivery, self._decode(delivery), arrivals, now)
            return
        delivery, slots, repeats = self._repeats.drop_from(delivery)
        if delivery:
            self._accept(delivery, decoded := self._decode(delivery), arrivals, now)
            self._repeats.mark_connections(slots[decoded.places])
        arrivals.late += self._repeats.count_connections(repeats) * (delivery.age is Age.NEW)

    def _decode(self, delivery: Delivery) -> Decoded:
        return self._decoders[delivery.stream].decode(delivery.values, delivery.keys)

    def _accept(self, delivery: Delivery, decoded: Decoded, arrivals: Arrivals, now: float) -> None:
        batch = decoded.batch.with_flows(sent=delivery.sent[decoded.places])
        self.source.note(delivery, decoded)
        self._last_message[delivery.stream] = now
        for note in decoded.notes:
            log.warning("%s: %s", delivery.origin, note)
        if delivery.age is Age.NEW:
            counts = arrivals.streams[delivery.stream]
            counts.records += len(batch)
            counts.rejected += [delivery.rejected(r.place, r.reason, r.detail, r.text) for r in decoded.rejects]
            counts.passed_over += decoded.passed_over
            counts.others += decoded.others
            counts.event_records += decoded.event_records
            counts.events += decoded.events.counts()
            arrivals.signatures += decoded.signatures
            arrivals.events.append(decoded.events.behind(sum(map(len, arrivals.whole))))
        else:
            arrivals.streams[delivery.stream].reread += len(batch)
        if self._join is not None:
            batch = self._join.add(delivery.partition, batch, delivery.age, self.source.epoch, now)
        if len(batch) and (self._join is not None or delivery.age is Age.NEW):
            (arrivals.paired if self._pairs_records else arrivals.whole).append(batch)

    def _expire(self, arrivals: Arrivals, now: float) -> None:
        """Give up waiting for other sensors in the join, and for a flow's other direction in an idle stream."""
        if self._join is not None:
            caught_up = {stream: until - self._behind(stream) for stream, until in self.source.caught_up.items()}
            arrivals.partial = self._join.expire(caught_up, now)
        for stream, last in self._last_message.items() if self._pairs_records else ():
            is_idle = now - last >= IDLE_SECONDS and not self.source.lag.get(stream)
            if is_idle and (batch := self._decoders[stream].flush(now - last).batch):
                arrivals.streams[stream].records += len(batch)
                arrivals.paired.append(batch.with_flows(sent=np.full(len(batch), time.time())))
