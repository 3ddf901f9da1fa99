"""Read all of a few topics outside any consumer group, as every scorer does with labels and models."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hullwatch.transport.interfaces import Delivery, Partition
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.consumer import PASSING, SILENCE_SECONDS, TIMEOUT_MS

SURVEY_SECONDS = 2.0
MOST_POLLED = 300
"""Scoring waits while one poll's labels are stored and applied."""


class KafkaTail:
    def __init__(
        self, cluster: Cluster, topics: Mapping[str, str], offset_of: Callable[[Partition], int | None]
    ) -> None:
        """`topics` has the topic for each purpose. Reading starts at `offset_of` a part, or else at its beginning."""
        self._cluster, self._offset_of = cluster, offset_of
        self._purposes = {topic: purpose for purpose, topic in topics.items()}
        self._consumer = cluster.consumer(
            auto_offset_reset="earliest",
            max_poll_records=MOST_POLLED,
            fetch_max_wait_ms=1000,
            metadata_max_age_ms=30_000,
        )
        self._partitions: dict[Partition, TopicPartition] = {}
        self._answered = self._next_survey = 0.0
        with cluster.explained():
            self._assign()
            self._ends = self._consumer.end_offsets(list(self._partitions.values()))

    def poll(self, timeout: float) -> list[Delivery]:
        with self._cluster.explained(), suppress(*PASSING):
            if time.monotonic() >= self._next_survey:
                self._next_survey = time.monotonic() + SURVEY_SECONDS
                self._assign()
            return [self._delivery(records) for records in self._consumer.poll(timeout * 1000).values()]
        return []

    def pause(self, purpose: str, paused: bool) -> None:
        partitions = [partition for part, partition in self._partitions.items() if part.stream == purpose]
        (self._consumer.pause if paused else self._consumer.resume)(*partitions)

    def has_read(self, purpose: str) -> bool:
        """Whether all that a topic held at the start has been read."""
        ends = ((partition, end) for partition, end in self._ends.items() if self._purposes[partition.topic] == purpose)
        return all((self._consumer.position(partition, TIMEOUT_MS) or 0) >= end for partition, end in ends)

    def trouble(self) -> str | None:
        """Asks the brokers, so it is for a role that has no source to ask."""
        if time.monotonic() - self._answered > SURVEY_SECONDS:
            with suppress(*PASSING):
                self._consumer.end_offsets(list(self._partitions.values()), TIMEOUT_MS)
                self._answered = time.monotonic()
        silent = time.monotonic() - self._answered > SILENCE_SECONDS
        return f"Kafka at {self._cluster.brokers} does not answer" if silent else None

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=TIMEOUT_MS)

    def _assign(self) -> None:
        """Take every partition, also those that are added later."""
        partitions = {
            Partition(purpose, number): TopicPartition(topic, number)
            for topic, purpose in self._purposes.items()
            for number in self._consumer.partitions_for_topic(topic)
        }
        if partitions.keys() - self._partitions.keys():
            self._partitions |= partitions
            self._consumer.assign(list(self._partitions.values()))
            for part, partition in self._partitions.items():
                self._consumer.seek(partition, self._offset_of(part) or 0)

    def _delivery(self, records: list[ConsumerRecord]) -> Delivery:
        return Delivery(
            Partition(self._purposes[records[0].topic], records[0].partition),
            records[0].topic,
            [record.value or b"" for record in records],
            [record.key for record in records],
            [record.offset for record in records],
            [record.timestamp / 1000 for record in records],
        )
