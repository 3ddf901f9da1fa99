"""Merge the partitions of a site's topic, or the logs in its folder, into the order in which they were written.

Kafka keeps order within a partition only, and in a backlog one partition may be fetched hours ahead of the next.
Messages are ordered by their Kafka timestamps and, within one millisecond, by the times in their records. The two are
the real and the imaginary part of a sort key, since NumPy orders complex numbers by one and then the other.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import inf

import numpy as np
from numpy.typing import NDArray

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats
from hullwatch.formats.decoders import Decoder
from hullwatch.formats.registry import format_for
from hullwatch.transport.interfaces import Delivery

IDLE_WAIT_SECONDS = 0.1
"""How long a message waits for an earlier one from a partition that has been read to its end."""
STALL_SECONDS = 60.0
"""How long the others wait for a partition that has messages and delivers none, as when its broker is down."""
BUFFERED = 10_000
"""A partition with this many messages waiting is paused."""

Keys = NDArray[np.complex128]
EARLIEST, LATEST = complex(-inf, 0), complex(inf, 0)


@dataclass(frozen=True)
class Buffered:
    messages: Delivery
    times: Keys
    arrived: Floats

    def after(self, count: int) -> "Buffered":
        return Buffered(self.messages.take(slice(count, None)), self.times[count:], self.arrived[count:])

    def followed_by(self, more: "Buffered") -> "Buffered":
        times, arrived = np.append(self.times, more.times), np.append(self.arrived, more.arrived)
        return Buffered(self.messages.followed_by(more.messages), times, arrived)


class WriteOrder:
    """The sort keys of one stream's messages. It reads ahead of the stream's decoder, so it has one of its own."""

    def __init__(self, pipeline: Pipeline, headers: Sequence[bytes] = (), *, lines: bool = False) -> None:
        """`headers` are those that were in force at the last checkpoint. With `lines`, the input is followed files."""
        self._pipeline, self._headers, self._in_file = pipeline, headers, lines

    @cached_property
    def _decoder(self) -> Decoder:
        decoder = Decoder(format_for(self._pipeline, features=False), lines=self._in_file)
        decoder.write_times(self._headers)
        return decoder

    def __call__(self, delivery: Delivery) -> Keys:
        keys = np.zeros(len(delivery), complex)
        keys.real = 0 if self._in_file else delivery.sent
        keys.imag = self._decoder.write_times(delivery.values) if self._decoder.format.event_logs else 0
        return keys


class PartitionMerge:
    def __init__(
        self, partitions: Collection[int], order: Callable[[Delivery], Keys], idle_wait: float = IDLE_WAIT_SECONDS
    ) -> None:
        self._partitions, self._order, self._idle_wait = sorted(partitions), order, idle_wait
        self._buffers: dict[int, Buffered] = {}
        self._awaited_since: dict[int, float] = {}

    def add(self, delivery: Delivery, now: float) -> None:
        """Take the next messages of one partition."""
        number = delivery.partition.number
        times = self._order(delivery) if len(self._partitions) > 1 else np.zeros(len(delivery), complex)
        more = Buffered(delivery, times, np.full(len(delivery), now))
        self._buffers[number] = self._buffers[number].followed_by(more) if number in self._buffers else more
        self._awaited_since.pop(number, None)

    def waiting(self) -> dict[int, int]:
        """The offset of each partition's first waiting message."""
        return {number: int(buffer.messages.offsets[0]) for number, buffer in self._buffers.items()}

    def buffered(self, number: int) -> int:
        return len(self._buffers[number].messages) if number in self._buffers else 0

    def needs_more(self, number: int) -> bool:
        """Whether nothing can be released before a partition's next messages, if it has any."""
        return self.buffered(number) < 2

    def full(self) -> list[int]:
        return [number for number, buffer in self._buffers.items() if len(buffer.messages) >= BUFFERED]

    def release(self, unread: Collection[int], now: float, ends: Mapping[int, int] | None = None) -> Delivery | None:
        """The messages that no later fetch will precede. `unread` are the partitions that have more on the broker.

        With `ends`, each partition is taken to end at that offset.
        """
        keys = {}
        for number, buffer in sorted(self._buffers.items()):
            count = int(np.searchsorted(buffer.messages.offsets, ends[number])) if ends else len(buffer.times)
            if count:
                keys[number] = _ascending(buffer.times[:count]) if len(self._partitions) > 1 else buffer.times[:count]
        counts = {number: len(each) for number, each in keys.items()}
        if len(self._partitions) > 1 and keys:
            horizon, limiting = self._horizon(keys, unread, now, has_ended=bool(ends))
            for number, each in keys.items():
                counts[number] = int(np.searchsorted(each, horizon, "right" if number <= limiting else "left"))
        parts = [self._pop(number, count) for number, count in counts.items() if count]
        if len(parts) < 2:
            return parts[0] if parts else None
        order = np.argsort(np.concatenate([keys[number][:count] for number, count in counts.items()]), kind="stable")
        return reduce(Delivery.followed_by, parts).take(order)

    def _horizon(
        self, keys: Mapping[int, Keys], unread: Collection[int], now: float, *, has_ended: bool
    ) -> tuple[complex, float]:
        """The least key that a later fetch may bring, and the partition that may bring it. Equal keys go by number."""
        waited = [each[self._buffers[n].arrived[: len(each)] <= now - self._idle_wait] for n, each in keys.items()]
        overdue = LATEST if has_ended else np.concatenate([[EARLIEST], *waited]).max()
        bounds: list[tuple[float, float, float]] = []
        for number in self._partitions:
            each = keys.get(number, np.empty(0, complex))
            if number in unread and not self._has_stalled(number, now):
                bound = each[-2] if len(each) > 1 else EARLIEST  # The last key depends on the message after it.
                bounds.append((bound.real, bound.imag, number))
            else:
                bound = np.maximum(each[-1], overdue) if len(each) else overdue
                bounds.append((bound.real, bound.imag, inf))
        sent, written, limiting = min(bounds)
        return complex(sent, written), limiting

    def _has_stalled(self, number: int, now: float) -> bool:
        return self.needs_more(number) and now - self._awaited_since.setdefault(number, now) > STALL_SECONDS

    def _pop(self, number: int, count: int) -> Delivery:
        buffer = self._buffers.pop(number)
        if count == len(buffer.messages):
            return buffer.messages
        self._buffers[number] = buffer.after(count)
        return buffer.messages.take(slice(count))


def _ascending(times: Keys) -> Keys:
    """Keys that keep a partition's own order. A lone time far ahead is ignored, or it would hold the partition back."""
    return np.maximum.accumulate(np.minimum(times, np.append(times[1:], LATEST)))
