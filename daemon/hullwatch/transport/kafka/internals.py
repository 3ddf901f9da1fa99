"""All that rests on kafka-python's internals, which is why `pyproject.toml` holds it to one minor version.

`tests/transport/kafka/test_internals.py` lists them, and fails when one changes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import KafkaConsumer
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch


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
