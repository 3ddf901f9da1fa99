"""Kafka's record batches as columns.

kafka-python takes longer to make the objects for one record than Hullwatch takes to decode its fields. So the client
still fetches, checks and decompresses each batch, and drops those of aborted transactions, but then hands it over
whole (`internals.poll_whole_batches`).

The layout is that of https://kafka.apache.org/documentation/#recordbatch.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from kafka import errors
from kafka.consumer.fetcher import ConsumerRecord

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Ints
from hullwatch.transport.interfaces import Delivery
from hullwatch.transport.kafka.internals import BatchBody

SMALLEST_RECORD = 7
"""Bytes: its length, attributes, two deltas, and the lengths of its key, value and headers."""


def deliveries_of(stream: str, polled: Sequence[ConsumerRecord]) -> Iterator[Delivery]:
    """Of one partition, without tombstones, which only delete a key from a compacted topic. None is empty."""
    for is_whole, run in groupby(polled, lambda record: isinstance(record.value, BatchBody)):
        records = [record for record in run if record.value is not None]
        if records and (delivery := (_unpacked if is_whole else delivery_of)(stream, records)):
            yield delivery


def delivery_of(stream: str, records: Sequence[ConsumerRecord]) -> Delivery:
    """Of one partition's records, as the client gives them."""
    offsets, times = np.array([(record.offset, record.timestamp or 0) for record in records]).T
    values, keys = [record.value or b"" for record in records], [record.key for record in records]
    return Delivery(
        stream, records[0].topic, values, keys, np.full(len(keys), records[0].partition), offsets, times / 1000
    )


def _unpacked(stream: str, batches: Sequence[ConsumerRecord]) -> Delivery:
    data = b"".join([batch.value.data for batch in batches])
    headers = np.array([(len(batch.value.data), *batch.value[1:]) for batch in batches], np.int64)
    found = np.empty((min(headers[:, 1].clip(0).sum(), len(data) // SMALLEST_RECORD) + 1, 6), np.int64)
    count, damaged = _find_records(np.frombuffer(data, np.uint8), headers, found)
    if damaged >= 0:
        at = batches[damaged]
        raise errors.CorruptRecordError(f"{at.topic}[{at.partition}], offset {at.value.base_offset}: a damaged batch")
    offsets, times = found[:count, :2].T.copy()
    key_starts, key_ends, value_starts, value_ends = found[:count, 2:].T.tolist()
    keys = [data[start:end] if start <= end else None for start, end in zip(key_starts, key_ends, strict=True)]
    values = [data[start:end] for start, end in zip(value_starts, value_ends, strict=True)]
    return Delivery(stream, batches[0].topic, values, keys, np.full(count, batches[0].partition), offsets, times / 1000)


@compiled
def _find_records(data: Ints, headers: Ints, found: Ints) -> tuple[int, int]:
    """Fill in each record's offset and time, and where its key and value start and end. A null key ends too early.

    Returns the number of records, and the first batch whose lengths do not add up, or -1.
    """
    count = batch_end = 0
    for batch in range(len(headers)):
        size, records, base_offset, timestamp, has_own_times, wanted_offset = headers[batch]
        at, batch_end = batch_end, batch_end + size
        for _ in range(records):
            length, at = _varint(data, at, batch_end)
            if not SMALLEST_RECORD - 1 <= length <= batch_end - at:
                return count, batch
            end = at + length
            time_delta, at = _varint(data, at + 1, end)  # After a byte of attributes.
            offset_delta, at = _varint(data, at, end)
            key_length, key = _varint(data, at, end)
            value_length, value = _varint(data, key + min(max(key_length, 0), length), end)
            if max(value_length, 0) >= end - value:  # The headers follow, and take at least a byte.
                return count, batch
            if base_offset + offset_delta >= wanted_offset and value_length >= 0:
                time = timestamp + time_delta * has_own_times
                found[count] = base_offset + offset_delta, time, key, key + key_length, value, value + value_length
                count += 1
            at = end
        if at != batch_end:
            return count, batch
    return count, -1


@compiled
def _varint(data: Ints, at: int, end: int) -> tuple[int, int]:
    """A zigzag-encoded number and the place after it, which is `end` or beyond if it is cut short."""
    value, shift = np.int64(0), 0
    while at < end and shift < 63:
        byte, at = np.int64(data[at]), at + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            break
    return int((value >> 1) ^ -(value & 1)), at
