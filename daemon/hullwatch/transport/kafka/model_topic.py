"""Write to the models topic, and keep the current model there whatever happens to the topic."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import TopicPartition

from hullwatch.transport.kafka.chunking import split
from hullwatch.transport.kafka.cluster import PASSING, TIMEOUT_MS, first_offsets
from hullwatch.transport.kafka.producer import Producer
from hullwatch.transport.kafka.watch import TopicWatch

CHECK_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Published:
    data: bytes
    topic_id: str
    first_chunk: Any
    """The producer's future, which gives the chunk's offset."""


class ModelPublisher:
    def __init__(self, watch: TopicWatch, producer: Producer, topic: str) -> None:
        self._cluster, self._watch, self._producer, self._topic = watch.cluster, watch, producer, topic
        self._consumer = watch.cluster.consumer()
        self._latest: dict[str, Published] = {}
        self._next_check = 0.0

    def publish(self, kind: str, data: bytes) -> None:
        """`kind` is "model", "corrections" or "rules". Chunks must stay in order, so all go to one partition."""
        first_chunk, *_ = self._producer.send(self._topic, *split(kind, data), partition=0)
        self._latest[kind] = Published(data, self._watch.id(self._topic), first_chunk)

    def step(self) -> None:
        """Publish again if the topic was emptied, by retention or by hand, or was made anew."""
        if not self._latest or time.monotonic() < self._next_check or not self._watch.has_leader(self._topic, 0):
            return
        with self._cluster.explained(), suppress(*PASSING):
            (first,) = first_offsets(self._consumer, [TopicPartition(self._topic, 0)]).values()
            if any(self._is_gone(each, first) for each in self._latest.values()):
                log.warning("%s no longer holds the current model. Publishing it again.", self._topic)
                for kind, each in list(self._latest.items()):
                    self.publish(kind, each.data)
        self._next_check = time.monotonic() + CHECK_SECONDS

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=TIMEOUT_MS)

    def _is_gone(self, published: Published, first_offset: int) -> bool:
        chunk = published.first_chunk
        return bool(chunk.succeeded()) and (
            published.topic_id != self._watch.id(self._topic) or 0 <= chunk.value.offset < first_offset
        )
