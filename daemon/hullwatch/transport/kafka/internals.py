"""All that rests on kafka-python's internals, which is why `pyproject.toml` holds it to one minor version.

`tests/transport/kafka/test_internals.py` lists them, and fails when one changes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.record.util import encode_varint

RECORD_OVERHEAD = 20
"""The most bytes that a record takes beside its key and its value."""


class BatchBody(NamedTuple):
    data: memoryview
    records: int
    base_offset: int
    timestamp: int
    has_own_times: bool
    """Whether each record adds to the timestamp. If not, that is the broker's time of appending."""
    wanted_offset: int
    """A fetch returns whole batches, and so also records from before the offset that it asked for."""


class WholeBatch:
    """Stands in for a batch, and gives one record whose value is its `BatchBody`."""

    def __init__(self, batch: DefaultRecordBatch, wanted_offset: int) -> None:
        self._batch, self._wanted_offset = batch, wanted_offset

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[DefaultRecord]:
        batch = iter(self._batch)  # This decompresses it.
        has_own_times = batch.timestamp_type == batch.CREATE_TIME
        timestamp = batch.first_timestamp if has_own_times else batch.max_timestamp
        data = memoryview(batch._buffer)[batch._pos :]
        body = BatchBody(data, batch.records_count, batch.base_offset, timestamp, has_own_times, self._wanted_offset)
        yield DefaultRecord(len(data), batch.last_offset, timestamp, batch.timestamp_type, None, body, [])


class FetchedBatches(NamedTuple):
    """Stands in for the client's `MemoryRecords`. Kafka before 0.11 wrote another format, which the client reads."""

    records: Any
    wanted_offset: int

    def next_batch(self) -> Any:
        batch = self.records.next_batch()
        is_data = isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch
        return WholeBatch(batch, self.wanted_offset) if is_data else batch


def poll_whole_batches(consumer: KafkaConsumer) -> None:
    """From now on, what the consumer polls is for `batch_reader.deliveries_of`.

    And its `highwater` is the last stable offset, since what lies behind an open transaction cannot be read yet.
    """
    parse = consumer._fetcher._parse_fetched_data

    def parse_to_stable_offset(fetch: Any) -> Any:
        if (stable := fetch.partition_data.last_stable_offset) >= 0:
            fetch.partition_data.high_watermark = stable
        return parse(fetch)

    def partition_records(offset: int, partition: Any, records: Any, **options: Any) -> Any:
        return Fetcher.PartitionRecords(offset, partition, FetchedBatches(records, offset), **options)

    consumer._fetcher.PartitionRecords = partition_records
    consumer._fetcher._parse_fetched_data = parse_to_stable_offset


def rejoin_if_due(consumer: KafkaConsumer, timeout_ms: int) -> None:
    """Take part in a rebalance. The timeout should be longer than a join takes.

    The client's `poll` would do so, but it drops a join that completes between two calls, and may then never join
    again.
    """
    coordinator = consumer._coordinator
    if coordinator.rejoining:
        coordinator.request_rejoin()
    if coordinator.need_rejoin():
        coordinator.ensure_active_group(timeout_ms)


def poll_coordinator(consumer: KafkaConsumer) -> None:
    """Show that a member is alive, and find a coordinator that has moved, without fetching."""
    consumer._coordinator.poll(0)


class BatchFuture:
    """One future for a batch's messages. The client needs one for each only to split a batch that a topic refuses."""

    def __init__(self, batch: ProducerBatch) -> None:
        self._whole, self._count = batch.produce_future, int(batch.record_count)
        self._singles: list[FutureRecordMetadata] = []

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> FutureRecordMetadata:
        self._singles.append(single := self._single(index))
        return single

    @property
    def is_done(self) -> bool:
        is_split = len(self._singles) == self._count
        return all(each.is_done for each in self._singles) if is_split else bool(self._whole.is_done)

    @property
    def exception(self) -> Exception | None:
        return next((each.exception for each in self._singles or [self._single(0)] if each.exception), None)

    def _single(self, index: int) -> FutureRecordMetadata:
        return FutureRecordMetadata(self._whole, index, None, None, -1, -1, -1)


def send_batches(
    producer: KafkaProducer, partition: TopicPartition, keys: Sequence[bytes], values: Sequence[bytes]
) -> Iterator[tuple[Any, int]]:
    """Put whole batches into the client's queue. It still numbers, compresses, sends and retries them.

    Yields futures, each with the number of its messages. The producer must have looked the topic up.
    """
    sizes = np.fromiter(map(len, values), int) + np.fromiter(map(len, keys), int) + RECORD_OVERHEAD
    ends, first, config = sizes.cumsum(), 0, producer._accumulator.config
    limit = min(config["batch_size"], producer.config["max_request_size"])
    while first < len(values):
        end = int(ends.searchsorted(ends[first] - sizes[first] + limit))
        if end > first + 1 and config["message_version"] == 2:
            yield _enqueue(producer, partition, keys[first:end], values[first:end]), end - first
            first = end
        else:
            yield producer.send(partition.topic, values[first], keys[first], None, partition.partition), 1
            first += 1


def _enqueue(
    producer: KafkaProducer, partition: TopicPartition, keys: Sequence[bytes], values: Sequence[bytes]
) -> BatchFuture:
    """The first record gives the batch its time. A size of zero makes it full, so the client adds nothing."""
    records = MemoryRecordsBuilder(2, producer._accumulator.config["compression_attrs"], 0)
    records.append(None, keys[0], values[0])
    records._builder._buffer += _encoded(keys[1:], values[1:])
    records._builder._num_records = records._next_offset = len(keys)
    records._builder._last_offset = len(keys) - 1
    batch, queues = ProducerBatch(partition, records), producer._accumulator
    batch._record_futures = future = BatchFuture(batch)
    with queues._tp_lock(partition):
        queues._batches[partition].append(batch)
        queues._incomplete.add(batch)
    producer._sender.wakeup()
    return future


def _encoded(keys: Sequence[bytes], values: Sequence[bytes]) -> bytes:
    """The records after the first. Each has no attributes, the first one's time, its place, and no headers."""
    heads = [
        b"\0\0%b%b%b%b" % (_varint(place), _varint(len(key)), key, _varint(len(value)))
        for place, (key, value) in enumerate(zip(keys, values, strict=True), 1)
    ]
    lengths = [_varint(len(head) + len(value) + 1) for head, value in zip(heads, values, strict=True)]
    return b"".join(chain.from_iterable(zip(lengths, heads, values, repeat(b"\0"))))


@lru_cache(maxsize=1 << 14)
def _varint(number: int) -> bytes:
    encode_varint(number, (encoded := bytearray()).append)
    return bytes(encoded)
