"""A site's state in a compacted topic, safe without transactions. It holds three kinds of value, each under a new key.

- A *claim* says that a scorer takes the site. Its offset is that scorer's epoch.
- A *piece* is part of the state (`store/site_state.py`), and names the piece before it in its series.
- A *head* is a checkpoint: the last piece of each series, and their number. It is sent once they are all acknowledged.

A head is valid unless another claim lies between its own claim and itself. The site's state is the last valid head.
A piece gets its tombstone only once a valid head does without it. So compaction takes nothing that is needed, half a
checkpoint has no head, and what a scorer writes after it has lost the site is never read.
"""

import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import count
from secrets import token_hex
from typing import IO, Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from hullwatch.errors import HullwatchError
from hullwatch.store.leases import SUPERSEDED, Chain, Piece
from hullwatch.transport.kafka.chunking import HEADER, Reassembler, split
from hullwatch.transport.kafka.cluster import TIMEOUT_MS, Cluster, describe, end_offsets, first_offsets

CLAIM, HEAD = "claim", "head"
KEY = re.compile(r"((\w+)-[0-9a-f]+-\d+)/(\d+)")
MAX_KEY_BYTES = 64
MAX_UNACKNOWLEDGED_BYTES = 8 << 20
STALL_SECONDS = 15


class Head(msgspec.Struct):
    format: int
    group: str
    topic_id: str
    """A head that was on its way when the topic was made anew lacks its pieces."""
    epoch: int
    number: int
    """Orders the heads of one epoch, since a request that was given up may still arrive."""
    series: dict[str, tuple[str, int]]


class StateLog:
    """What has been read of a state topic. The values go to a file, or nowhere."""

    def __init__(self, topic_id: str, position: int = 0, file: IO[bytes] | None = None) -> None:
        self._topic_id, self.position, self._file = topic_id, position, file
        self.claims: list[int] = []
        self._heads: dict[str, tuple[int, Head]] = {}
        self._offsets: dict[str, int] = {}
        self._chunks: dict[str, dict[int, tuple[int, int]]] = {}
        """Where each lies in the file, and its length."""

    def add(self, offset: int, key: bytes | None, value: bytes | None) -> None:
        if not (match := KEY.fullmatch((key or b"").decode(errors="replace"))):
            return
        name, kind, chunk = match.groups()
        if value is None:
            for each in (self._chunks, self._offsets, self._heads):
                each.pop(name, None)
            return
        self._offsets.setdefault(name, offset)
        self._chunks.setdefault(name, {})[int(chunk)] = self._file.seek(0, 2) if self._file else 0, len(value)
        if self._file:
            self._file.write(value)
        if kind == CLAIM:
            self.claims.append(offset)
        elif kind == HEAD and (head := _head_in(value)) and head.topic_id == self._topic_id and head.epoch < offset:
            self._heads[name] = offset, head

    def head(self) -> Head | None:
        """The last valid one."""
        valid = (head for at, head in self._heads.values() if not any(head.epoch < each < at for each in self.claims))
        return max(valid, key=lambda head: (head.epoch, head.number), default=None)

    def latest_epoch(self) -> int:
        return max([-1, *self.claims, *(head.epoch for _, head in self._heads.values())])

    def chain(self, head: Head) -> Chain:
        """Like `data`, it raises ValueError if the topic has lost a part."""
        chain: Chain = defaultdict(deque)
        for series, (key, length) in head.series.items():
            for _ in range(length):
                previous, chunks = self._read(key, 0, HEADER.size + MAX_KEY_BYTES)[HEADER.size :], self._chunks[key]
                size = sum(size for _, size in chunks.values())
                chain[series].appendleft(Piece(series, key, len(chunks), size, self._offsets[key]))
                key = previous.partition(b"\n")[0].decode(errors="replace")
        return chain

    def data(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        for piece in pieces:
            reassembler = Reassembler()
            *_, whole = (reassembler.add(None, self._read(piece.key, number)) for number in range(piece.chunks))
            if whole is None:
                raise ValueError(f"{piece.key} is incomplete")
            yield whole[1].partition(b"\n")[2]

    def besides(self, chain: Chain) -> list[Piece]:
        """All that has no tombstone yet and is not in the chain."""
        needed = {piece.key for pieces in chain.values() for piece in pieces}
        return [Piece(SUPERSEDED, key, max(chunks) + 1) for key, chunks in self._chunks.items() if key not in needed]

    def _read(self, key: str, chunk: int, limit: int | None = None) -> bytes:
        if self._file is None or (place := self._chunks.get(key, {}).get(chunk)) is None:
            raise ValueError(f"{key}/{chunk} is missing")
        self._file.seek(place[0])
        return self._file.read(min(place[1], limit or place[1]))


class StateClient:
    """Writes and reads state topics. After an error, close it and make another."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._open, self._token, self._numbers = cluster, ExitStack(), token_hex(6), count()
        self._unacknowledged: list[Any] = []
        self._bytes = 0
        self.sent = 0
        """Messages."""

    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        """Of those that exist, and that this user may see."""
        return {name: layout.id for name, layout in describe(self._admin, topics).items()}

    def first_offset(self, topic: str) -> int:
        return min(first_offsets(self._consumer, [TopicPartition(topic, 0)]).values())

    def end_offset(self, topic: str) -> int:
        return min(end_offsets(self._consumer, [TopicPartition(topic, 0)]).values())

    def claim(self, topic: str) -> int:
        self._send(topic, self._key(CLAIM), b"")
        return self.acknowledged()

    def send_piece(self, topic: str, series: str, previous: str, data: bytes) -> Piece:
        key = self._key("piece")
        return Piece(series, key, self._send(topic, key, b"%s\n%s" % (previous.encode(), data)), len(data))

    def send_head(self, topic: str, head: Head) -> Piece:
        """Returns once it is acknowledged."""
        self.acknowledged()
        chunks = self._send(topic, key := self._key(HEAD), msgspec.json.encode(head))
        return Piece(HEAD, key, chunks, offset=self.acknowledged())

    def delete(self, topic: str, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            for chunk in range(piece.chunks):
                self._produce(topic, f"{piece.key}/{chunk}".encode(), None)
        self.acknowledged()

    def acknowledged(self) -> int:
        """Wait for all that was sent. Returns the last offset."""
        futures, self._unacknowledged, self._bytes = self._unacknowledged, [], 0
        return max((future.get(STALL_SECONDS).offset for future in futures), default=-1)

    def read(self, topic: str, log: StateLog, end: int) -> None:
        """From the log's position on, and nothing from `end` on."""
        consumer, partition, heard = self._consumer, TopicPartition(topic, 0), time.monotonic()
        if log.position >= end:
            return
        consumer.assign([partition])
        consumer.seek(partition, log.position)
        while (position := consumer.position(partition, TIMEOUT_MS)) is None or position < end:
            for record in consumer.poll(100).get(partition, ()):
                heard = time.monotonic()
                if record.offset < end:
                    log.add(record.offset, record.key, record.value)
            if time.monotonic() - heard > STALL_SECONDS:
                raise errors.KafkaTimeoutError(f"{topic} cannot be read")
        log.position = end
        consumer.assign([])

    def close(self) -> None:
        self._open.close()

    def _key(self, kind: str) -> str:
        return f"{kind}-{self._token}-{next(self._numbers)}"

    def _send(self, topic: str, key: str, data: bytes) -> int:
        keys, values = split(key, data)
        for each, value in zip(keys, values, strict=True):
            self._produce(topic, each, value)
        return len(keys)

    def _produce(self, topic: str, key: bytes, value: bytes | None) -> None:
        if self._bytes > MAX_UNACKNOWLEDGED_BYTES:
            self.acknowledged()
        self._unacknowledged.append(self._producer.send(topic, value, key, partition=0))
        self._bytes, self.sent = self._bytes + 1000 + len(value or b""), self.sent + 1

    @cached_property
    def _admin(self) -> KafkaAdminClient:
        return self._open.enter_context(closing(_connected(self._cluster.admin)))

    @cached_property
    def _producer(self) -> KafkaProducer:
        producer = _connected(self._cluster.producer, max_block_ms=STALL_SECONDS * 1000)
        self._open.callback(producer.close, timeout=1, null_logger=True)
        return producer

    @cached_property
    def _consumer(self) -> KafkaConsumer:
        consumer = _connected(
            self._cluster.consumer,
            auto_offset_reset="earliest",
            max_partition_fetch_bytes=8 << 20,
            max_poll_records=5000,
            fetch_max_wait_ms=50,
        )
        self._open.callback(consumer.close, autocommit=False, timeout_ms=TIMEOUT_MS)
        return consumer


def _connected(make: Callable[..., Any], **options: object) -> Any:
    """The daemon has reached the cluster before, so a failure is a passing one."""
    try:
        return make(**options)
    except HullwatchError as error:
        raise errors.KafkaTimeoutError(str(error)) from None


def _head_in(value: bytes) -> Head | None:
    try:
        payload = Reassembler().add(None, value)
        return msgspec.json.decode(payload[1], type=Head) if payload else None
    except (ValueError, msgspec.DecodeError):
        return None
