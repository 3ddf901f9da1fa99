"""Produce to Kafka, and know when all of it has arrived."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import compress, repeat
from typing import Any

import msgspec
from kafka import TopicPartition, errors

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.transport.interfaces import Rejected
from hullwatch.transport.kafka.cluster import Cluster, java_hash
from hullwatch.transport.kafka.internals import send_batches

log = logging.getLogger(__name__)


class Producer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._producer = cluster, cluster.producer()
        self._in_flight: deque[tuple[str, Any, int]] = deque()
        """A topic, a future, and the number of messages that it stands for."""
        self._backlog = 0

    def prepare(self, topics: Iterable[str]) -> None:
        """Look topics up now. The first message to an unknown topic would wait for a broker that may then be away."""
        with self._cluster.explained():
            for topic in topics:
                self._producer.partitions_for(topic)

    def send(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None], partition: int | None = None
    ) -> list[Any]:
        """Returns the client's future for each message."""
        with self._cluster.explained():
            send = self._producer.send
            if partition is None and len(keys) > 1 and self._producer.partitions_for(topic) == {0}:
                partition = 0  # The client would hash each key all the same, in Python.
            futures = [send(topic, value, key, None, partition) for key, value in zip(keys, values, strict=True)]
        self._track(topic, zip(futures, repeat(1)))
        return futures

    def send_many(self, topic: str, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        """Far quicker than `send`, and to the same partitions. The messages of one batch get one timestamp."""
        with self._cluster.explained():
            count = len(self._producer.partitions_for(topic))
            numbers = [java_hash(key) % count for key in keys] if count > 1 else [0] * len(keys)
            for number in set(numbers):
                own = [each == number for each in numbers]
                messages = list(compress(keys, own)), list(compress(values, own))
                self._track(topic, send_batches(self._producer, TopicPartition(topic, number), *messages))

    def backlog(self) -> int:
        """How many messages are on their way. The client's `flush` only logs a failure, so each is checked here."""
        while self._in_flight and self._in_flight[0][1].is_done:
            topic, future, count = self._in_flight.popleft()
            self._backlog -= count
            if error := future.exception:
                raise HullwatchError(f"{self._cluster.brokers}: cannot write to {topic}: {error}")
        return self._backlog

    def delivered(self, timeout: float) -> bool:
        if self.backlog():
            with suppress(errors.KafkaTimeoutError, errors.UnknownError):  # The second: a batch was split meanwhile.
                self._producer.flush(timeout)
        return not self.backlog()

    def finish(self, timeout: float = 60) -> None:
        """For commands, which give up on a broker that stays away."""
        if not self.delivered(timeout) and not self.delivered(0.1):
            raise HullwatchError(f"{self._cluster.brokers}: {self.backlog():,} messages were not acknowledged in time.")

    def close(self) -> None:
        self._producer.close(timeout=1, null_logger=True)

    def _track(self, topic: str, futures: Iterable[tuple[Any, int]]) -> None:
        for future, count in futures:
            self._in_flight.append((topic, future, count))
            self._backlog += count


class KafkaSink:
    stall = "Kafka does not acknowledge verdicts"

    def __init__(self, producer: Producer, pipeline: Pipeline) -> None:
        self._producer, self._pipeline = producer, pipeline
        self._quiet_until = 0.0

    def publish(self, ids: Sequence[str], documents: Sequence[bytes]) -> None:
        self._producer.send_many(self._pipeline.topic("verdicts"), [id_.encode() for id_ in ids], documents)

    def publish_incidents(self, ids: Sequence[str], documents: Sequence[bytes]) -> None:
        self._producer.send_many(self._pipeline.topic("incidents"), [id_.encode() for id_ in ids], documents)

    def reject(self, rejected: Sequence[Rejected]) -> None:
        self._producer.send(
            self._pipeline.topic("rejects"), [None] * len(rejected), list(map(msgspec.json.encode, rejected))
        )
        if time.monotonic() >= self._quiet_until:
            self._quiet_until, first = time.monotonic() + 60, vars(rejected[0])
            log.warning(
                "%(topic)s[%(partition)d], offset %(offset)d: %(detail)s The rejects topic has all such records.", first
            )

    def delivered(self, timeout: float) -> bool:
        return self._producer.delivered(timeout)

    def backlog(self) -> int:
        return self._producer.backlog()
