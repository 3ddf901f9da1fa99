"""Connections on their way from a scorer to a trainer in another process: both ends."""

from collections.abc import Iterator, Sequence

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.errors import HullwatchError
from hullwatch.service.label_matcher import LabelMatcher, TrainerClient
from hullwatch.store.label_log import LabelLog
from hullwatch.store.packing import pack, pack_batch, unpack, unpack_batch
from hullwatch.transport.kafka.label_topic import send_labels
from hullwatch.transport.kafka.producer import Producer

MESSAGE_BYTES = 1 << 19


class Forwarder:
    refreshing = False

    def __init__(self, pipeline: Pipeline, producer: Producer, labels: LabelLog, *, samples: bool) -> None:
        self._pipeline, self._producer, self._labels, self._samples = pipeline, producer, labels, samples
        self._forwarded: list[str] = []

    def labelled(self, decided: ScoredBatch) -> None:
        self._send(b"labelled", decided)
        self._forwarded += decided.batch.ids.tolist()

    def alerts(self, decided: ScoredBatch) -> None:
        self._send(b"alerts", decided)

    def observe(self, batch: Batch, *, has_model: bool) -> int:
        """The trainer gets every connection for its first model, and afterwards a sample."""
        if self._samples and not has_model:
            self._send(b"undecided", batch)
        return len(batch)

    def sample(self, decided: ScoredBatch) -> None:
        if self._samples:
            self._send(b"sample", decided)

    def signatures(self, labels: Sequence[Label]) -> None:
        send_labels(self._pipeline, self._producer, labels)

    def checkpoint(self) -> None:
        """Call once all is delivered. Until then the labels stay here, and a restart forwards their records again."""
        if self._forwarded:
            self._labels.drop_unmatched(self._forwarded)
            self._forwarded = []

    def _send(self, kind: bytes, rows: Batch | ScoredBatch) -> None:
        messages = list(_packed(rows))
        self._producer.send(self._pipeline.topic("connections"), [kind] * len(messages), messages)


def _packed(rows: Batch | ScoredBatch) -> Iterator[bytes]:
    data = pack(rows) if isinstance(rows, ScoredBatch) else pack_batch(rows)
    if len(data) <= MESSAGE_BYTES or len(rows) == 1:
        yield data
    else:
        step = max(len(rows) * MESSAGE_BYTES // (2 * len(data)), 1)
        for start in range(0, len(rows), step):
            yield from _packed(rows.take(slice(start, start + step)))


def receive(pipeline: Pipeline, kind: bytes | None, data: bytes, archive: LabelMatcher, trainer: TrainerClient) -> None:
    try:
        rows = unpack_batch(data) if kind == b"undecided" else unpack(data)
    except ValueError as error:
        raise HullwatchError(f"Not a scorer's message: {error}.") from None
    batch = rows if isinstance(rows, Batch) else rows.batch
    widths = (len(pipeline.numbers), len(pipeline.categories), len(pipeline.sensors))
    if [a.shape for a in (batch.numbers, batch.categories.codes, batch.reported)] != [(len(batch), n) for n in widths]:
        raise HullwatchError("A scorer sent other features than the trainer has. Give both the same pipeline.")
    while kind in (b"undecided", b"sample") and len(batch):
        batch = batch.take(slice(trainer.observe(batch, has_model=kind == b"sample"), None))
    if isinstance(rows, Batch):
        return
    if kind == b"sample":
        trainer.sample(rows)
    elif kind == b"alerts":
        archive.remember(rows)
    else:
        archive.found(rows)
