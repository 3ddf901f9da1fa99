"""From a source's messages to whole connections: decode, then join."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Age, Commit, Delivery, Rejected, Source
from hullwatch.transport.join import LIMIT, Join
from hullwatch.transport.recent_set import Memory

EXPIRY_SECONDS = 0.5

Decode = Callable[[Sequence[bytes], Sequence[bytes | None]], Decoded]


@dataclass
class Arrivals:
    """What one poll brought."""

    whole: list[Batch] = field(default_factory=list)
    partial: Batch | None = None
    records: Counter[str] = field(default_factory=Counter)
    rejected: list[Rejected] = field(default_factory=list)
    signatures: list[tuple[str, str]] = field(default_factory=list)
    passed_over: int = 0
    late: int = 0


class Intake:
    def __init__(
        self,
        pipeline: Pipeline,
        source: Source,
        decoder_for: Callable[[str], Decode],
        behind: Callable[[str], float] = lambda stream: 0.0,
    ) -> None:
        """`behind` gives the seconds by which a stream's own writer says that it lags."""
        self._behind = behind
        self.source, self._pipeline, self._decoder_for = source, pipeline, decoder_for
        self._start_over()

    def _start_over(self) -> None:
        parts = self.source.parts()
        self.session = self.source.session
        self._decoders = {stream: self._decoder_for(stream) for stream in {part.stream for part in parts}}
        self._join = Join(self._pipeline, parts) if self._pipeline.records.joined else None
        self._messages = Memory(LIMIT)
        self._next_expiry = 0.0

    def poll(self, timeout: float, *, paused: bool = False) -> Arrivals:
        lagging = [stream for stream, lag in self.source.lag.items() if lag]
        self.source.pause(self.source.parts() if paused else self._join.ahead(lagging) if self._join else ())
        deliveries = self.source.poll(timeout)
        if self.session != self.source.session:
            self._start_over()
        arrivals, now = Arrivals(), time.monotonic()
        for delivery in deliveries:
            self._take(delivery, arrivals, now)
        if self._join is not None:
            if now >= self._next_expiry and not paused and not self.source.trouble():
                self._next_expiry = now + EXPIRY_SECONDS
                caught_up = {stream: until - self._behind(stream) for stream, until in self.source.caught_up.items()}
                arrivals.partial = self._join.expire(caught_up, now)
            arrivals.late, self._join.late = self._join.late, 0
        return arrivals

    def waiting(self) -> int:
        return len(self._join or ())

    def mark(self) -> Commit:
        return self.source.mark(self._join.oldest_turn() if self._join else None)

    def _take(self, delivery: Delivery, arrivals: Arrivals, now: float) -> None:
        if self._join is None:
            delivery = self._without_repeats(delivery, arrivals)
        decoded = self._decoders[delivery.part.stream](delivery.values, delivery.keys)
        batch = decoded.batch.with_flows(sent=np.array(delivery.sent)[decoded.places])
        self.source.note(delivery, decoded)
        if delivery.age is Age.NEW:
            arrivals.records[delivery.part.stream] += len(batch)
            arrivals.rejected += [delivery.rejected(r.place, r.reason, r.detail, r.text) for r in decoded.rejects]
            arrivals.signatures += decoded.signatures
            arrivals.passed_over += decoded.passed_over
        if self._join is not None:
            batch = self._join.add(delivery.part, batch, delivery.age, self.source.turn, now)
        if len(batch) and (self._join is not None or delivery.age is Age.NEW):
            arrivals.whole.append(batch)

    def _without_repeats(self, delivery: Delivery, arrivals: Arrivals) -> Delivery:
        """Drop the messages that a site sends twice, before they count twice in its traffic windows."""
        stream = delivery.part.stream
        prints = [hash((stream, key, value)) for key, value in zip(delivery.keys, delivery.values, strict=True)]
        repeats = self._messages.holds(prints)
        self._messages.add(prints)
        if not repeats.any() and len(set(prints)) == len(prints):
            return delivery
        first = np.zeros(len(prints), dtype=bool)
        first[np.unique(prints, return_index=True)[1]] = True
        kept = first & ~repeats | [value.startswith(b"#") for value in delivery.values]  # Headers do repeat.
        arrivals.late += int((~kept).sum()) * (delivery.age is Age.NEW)
        values, keys = list(compress(delivery.values, kept)), list(compress(delivery.keys, kept))
        offsets, sent = list(compress(delivery.offsets, kept)), list(compress(delivery.sent, kept))
        return replace(delivery, values=values, keys=keys, offsets=offsets, sent=sent)
