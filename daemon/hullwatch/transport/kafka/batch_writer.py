"""Many messages at once, as Kafka's record batches.

kafka-python's `send` takes longer for one message than Hullwatch takes to score a connection and word its verdict. So
whole batches go into the client's queue, and it still numbers, compresses, sends and retries them. As in
`batch_reader`, that rests on its internals.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

import numpy as np
from kafka import KafkaProducer, TopicPartition
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.record.util import encode_varint

OVERHEAD = 20
"""The most bytes that a record takes beside its key and its value."""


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
    """Yields futures, each with the number of its messages. The producer must have looked the topic up."""
    sizes = np.fromiter(map(len, values), int) + np.fromiter(map(len, keys), int) + OVERHEAD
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
