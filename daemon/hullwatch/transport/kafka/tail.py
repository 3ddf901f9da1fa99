"""Read all of a few topics outside any consumer group, as every scorer does with labels and models."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition, errors

from hullwatch.transport.interfaces import Delivery, Partition
from hullwatch.transport.kafka.batch_reader import delivery_of
from hullwatch.transport.kafka.cluster import PASSING, TIMEOUT_MS, end_offsets
from hullwatch.transport.kafka.watch import TopicWatch

MOST_POLLED = 300
"""Scoring waits while one poll's labels are stored and applied."""

log = logging.getLogger(__name__)


class KafkaTail:
    def __init__(
        self,
        watch: TopicWatch,
        topics: Mapping[str, str],
        offset_of: Callable[[Partition, str], int],
    ) -> None:
        """`topics` has the topic for each purpose. `offset_of` says where to start, given the id of the topic."""
        self._cluster, self._watch, self._topics, self._offset_of = watch.cluster, watch, topics, offset_of
        self._purposes = {topic: purpose for purpose, topic in topics.items()}
        self._consumer = self._open()
        self._ends: dict[TopicPartition, int] | None = None

    def poll(self, timeout: float) -> list[Delivery]:
        """A fetch names its topic, and not the topic's id. So its messages count only once the id is confirmed."""
        if self._layouts != self._current_layouts():
            self._reopen()
        with self._cluster.explained(), suppress(*PASSING):
            try:
                polled = self._consumer.poll(timeout * 1000)
            except errors.LogTruncationError:
                self._reopen()
                return []
            if polled and not (self._watch.refresh() and self._layouts == self._current_layouts()):
                for partition, records in polled.items():
                    self._consumer.seek(partition, records[0].offset)
                return []
            return [delivery_of(self._purposes[each.topic], records) for each, records in polled.items()]
        return []

    def topic_id(self, purpose: str) -> str:
        return self._layouts[self._topics[purpose]][0]

    def pause(self, purpose: str, paused: bool) -> None:
        if purpose in self._topics:
            (self._consumer.pause if paused else self._consumer.resume)(*self._partitions_of(purpose))

    def has_read(self, purpose: str) -> bool:
        """Whether all that a topic held when this was first asked has been read."""
        with self._cluster.explained(), suppress(*PASSING):
            self._ends = self._ends or end_offsets(self._consumer, self._partitions_of(purpose))
            return all((self._consumer.position(each, TIMEOUT_MS) or 0) >= end for each, end in self._ends.items())
        return False

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=TIMEOUT_MS)

    def _current_layouts(self) -> dict[str, tuple[str, int]]:
        """Each topic's id and number of partitions."""
        return {name: (it.id, it.partitions) for name, it in self._watch.layouts.items() if name in self._purposes}

    def _partitions_of(self, purpose: str) -> list[TopicPartition]:
        topic = self._topics[purpose]
        return [TopicPartition(topic, number) for number in range(self._layouts[topic][1])]

    def _open(self) -> KafkaConsumer:
        self._layouts = self._current_layouts()
        consumer = self._cluster.consumer(
            auto_offset_reset="earliest", max_poll_records=MOST_POLLED, fetch_max_wait_ms=1000
        )
        partitions = [(purpose, each) for purpose in self._topics for each in self._partitions_of(purpose)]
        consumer.assign([each for _, each in partitions])
        for purpose, each in partitions:
            consumer.seek(each, self._offset_of(Partition(purpose, each.partition), self.topic_id(purpose)))
        return consumer

    def _reopen(self) -> None:
        """With a new client, since the old one's leader epochs belong to the old topic."""
        for topic, (id_, _) in self._current_layouts().items():
            if id_ != self._layouts[topic][0]:
                log.warning("The topic %s was made anew. Reading it from its start.", topic)
        self.close()
        self._consumer, self._ends = self._open(), None
