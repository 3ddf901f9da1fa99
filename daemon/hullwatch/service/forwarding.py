"""Connections on their way from a scorer to a trainer in another process: both ends."""

import time
from collections.abc import Iterator, Sequence
from enum import Enum

from msgspec import DecodeError, Struct, msgpack, structs

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import LOW, IncidentUpdate
from hullwatch.output.incident_documents import incident_document
from hullwatch.pace import Every
from hullwatch.service.labels.label_matcher import LabelMatcher, TrainerClient
from hullwatch.store.connections.blocks import Block, encode
from hullwatch.store.connections.packing import pack, pack_batch, unpack, unpack_batch
from hullwatch.store.daemon_status import DaemonStatus
from hullwatch.store.leases import Lease, Leases
from hullwatch.store.state import State
from hullwatch.transport.interfaces import Sink
from hullwatch.transport.kafka.label_topic import send_labels
from hullwatch.transport.kafka.producer import Producer

MESSAGE_BYTES = 1 << 19
FINDINGS_PER_MESSAGE = 200
REPORT_SECONDS, GONE_SECONDS = 2, 15
"""A scorer reports its status this often, and counts as gone after so long without a report."""
STALE_SECONDS = 300
"""An older report comes from a backlog. The margin is for clocks that differ."""


class Forwarded(bytes, Enum):
    """What a message on the connections topic holds, as its key says."""

    LABELLED = b"labelled"
    ALERTS = b"alerts"
    UNSCORED = b"undecided"
    SAMPLE = b"sample"
    INCIDENTS = b"incidents"
    STATUS = b"status"


class ForwardedIncident(Struct):
    update: IncidentUpdate
    lease: Lease | None
    """By which the trainer knows a scorer that has lost the site, and has not noticed yet."""


class Forwarder:
    refreshing = False

    def __init__(self, pipeline: Pipeline, producer: Producer, state: State, *, samples: bool) -> None:
        self._pipeline, self._producer, self._labels, self._samples = pipeline, producer, state.labels, samples
        self._leases = Leases(state.recent_db)
        self._forwarded: list[str] = []
        self._reports = Every(REPORT_SECONDS)

    def labelled(self, scored: ScoredBatch) -> None:
        self._send(Forwarded.LABELLED, scored)
        self._forwarded += scored.batch.ids.tolist()

    def alerts(self, blocks: Sequence[Block]) -> None:
        for scored in (unpack(block.data) for block in blocks):
            if alerts := scored.take(scored.risks > 0):
                self._send(Forwarded.ALERTS, alerts)

    def incidents(self, updates: Sequence[IncidentUpdate]) -> None:
        leases = {each.site: each for each in self._leases.held()}
        parts = (
            IncidentUpdate(update.incident, update.findings[first : first + FINDINGS_PER_MESSAGE])
            for update in updates
            for first in range(0, len(update.findings) or 1, FINDINGS_PER_MESSAGE)  # Its case may be all that changed.
        )
        messages = [msgpack.encode(ForwardedIncident(each, leases.get(each.incident.site))) for each in parts]
        self._producer.send(self._pipeline.topic("connections"), [Forwarded.INCIDENTS.value] * len(messages), messages)

    def observe(self, batch: Batch, *, has_model: bool) -> int:
        """The trainer gets every connection for its first model, and afterwards a sample."""
        if self._samples and not has_model:
            self._send(Forwarded.UNSCORED, batch)
        return len(batch)

    def sample(self, scored: ScoredBatch) -> None:
        if self._samples and scored:
            self._send(Forwarded.SAMPLE, scored)

    def signatures(self, labels: Sequence[Label]) -> None:
        send_labels(self._pipeline, self._producer, labels)

    def restore(self) -> None:
        """What was sent cannot be called back, and the trainer's sample can bear a few rows twice."""

    def report(self, status: DaemonStatus) -> None:
        if self._reports.due() or not status.running:
            self._producer.send(self._pipeline.topic("connections"), [Forwarded.STATUS.value], [msgpack.encode(status)])

    def checkpoint(self) -> None:
        """Call once all is delivered. Until then the labels stay here, and a restart forwards their records again."""
        if self._forwarded:
            self._labels.drop_unmatched(self._forwarded)
            self._forwarded = []

    def _send(self, kind: Forwarded, rows: Batch | ScoredBatch) -> None:
        messages = list(_packed(rows))
        self._producer.send(self._pipeline.topic("connections"), [kind.value] * len(messages), messages)


class ScorerReports:
    """The trainer's end of `Forwarder.report`. A scorer is known by the time at which it started."""

    def __init__(self) -> None:
        self._latest: dict[float, DaemonStatus] = {}

    def take(self, data: bytes) -> None:
        try:
            status = msgpack.decode(data, type=DaemonStatus)
        except DecodeError as error:
            raise HullwatchError(f"Not a scorer's status: {error}.") from None
        if time.time() - status.updated < STALE_SECONDS:
            self._latest[status.started] = structs.replace(status, updated=time.time())

    def running(self) -> tuple[DaemonStatus, ...]:
        since = time.time() - GONE_SECONDS
        self._latest = {key: each for key, each in self._latest.items() if each.running and each.updated > since}
        return tuple(self._latest.values())


def _packed(rows: Batch | ScoredBatch) -> Iterator[bytes]:
    data = pack(rows) if isinstance(rows, ScoredBatch) else pack_batch(rows)
    if len(data) <= MESSAGE_BYTES or len(rows) == 1:
        yield data
    else:
        step = max(len(rows) * MESSAGE_BYTES // (2 * len(data)), 1)
        for start in range(0, len(rows), step):
            yield from _packed(rows.take(slice(start, start + step)))


def receive_incident(pipeline: Pipeline, data: bytes, state: State, sink: Sink) -> None:
    """A scorer that has lost the site has also published its outdated document, so that is put right."""
    try:
        forwarded = msgpack.decode(data, type=ForwardedIncident)
    except DecodeError as error:
        raise HullwatchError(f"Not a scorer's message: {error}.") from None
    update, lease = forwarded.update, forwarded.lease
    if lease is None or Leases(state.recent_db).is_latest(lease):
        state.incidents.save([update], elsewhere=lease is not None)
    elif (stored := state.incidents.get(update.incident.id)) and max(stored.severity, update.incident.severity) > LOW:
        sink.publish_incidents([stored.id], [incident_document(pipeline, stored, time.time())])


def receive(pipeline: Pipeline, kind: bytes | None, data: bytes, matcher: LabelMatcher, trainer: TrainerClient) -> None:
    try:
        rows = unpack_batch(data) if kind == Forwarded.UNSCORED else unpack(data)
    except (ValueError, DecodeError) as error:
        raise HullwatchError(f"Not a scorer's message: {error}.") from None
    batch = rows if isinstance(rows, Batch) else rows.batch
    widths = (len(pipeline.numbers), len(pipeline.categories), len(pipeline.sensors))
    if [a.shape for a in (batch.numbers, batch.categories.codes, batch.reported)] != [(len(batch), n) for n in widths]:
        raise HullwatchError("A scorer sent other features than the trainer has. Give both the same pipeline.")
    unseen = batch if kind in (Forwarded.UNSCORED, Forwarded.SAMPLE) else None
    while unseen:
        unseen = unseen.take(slice(trainer.observe(unseen, has_model=kind == Forwarded.SAMPLE), None))
    if isinstance(rows, Batch):
        return
    if kind == Forwarded.SAMPLE:
        trainer.sample(rows)
    elif kind == Forwarded.ALERTS:
        # A scorer that was killed before its checkpoint forwards the same alerts again.
        if new := rows.take(~matcher.holds(batch.ids)):
            matcher.remember(encode(new, matcher.spared(new)))
    else:
        matcher.found(rows)
