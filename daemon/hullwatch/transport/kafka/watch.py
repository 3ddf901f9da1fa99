"""Notice, while the daemon runs, that brokers are away, or that a topic lost its leader, was deleted or made anew."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from threading import Condition, Thread

from kafka import errors

from hullwatch.errors import HullwatchError
from hullwatch.transport.kafka.cluster import TIMEOUT_MS, Cluster, Topic, describe

INTERVAL_SECONDS = 1.0
SILENCE_SECONDS = 5.0
RECREATE_SECONDS = 20.0
"""How long an operator who has deleted a topic has to make it anew, before Hullwatch makes it with its own settings."""

log = logging.getLogger(__name__)


class TopicWatch:
    """Asks on a thread of its own, because the admin client's calls take no time limit."""

    def __init__(self, cluster: Cluster, topics: Mapping[str, Topic | None]) -> None:
        self.cluster, self._topics = cluster, topics
        self.layouts = cluster.ensure(topics)
        """Each topic as it was last seen."""
        self._admin, self._changed = cluster.admin(), Condition()
        self._missing_since: dict[str, float] = {}
        self._answered = self._wanted = time.monotonic()
        """When the last question was put that the brokers have answered, and when a caller last wanted a new one."""
        self._closed = False
        Thread(target=self._watch, daemon=True).start()

    def id(self, topic: str) -> str:
        return self.layouts[topic].id

    def refresh(self) -> bool:
        """Wait until `layouts` is newer than this call. Returns whether the brokers answered in time."""
        with self._changed:
            self._wanted = time.monotonic()
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._answered >= self._wanted, TIMEOUT_MS / 1000)

    def answers(self) -> bool:
        return time.monotonic() - self._answered <= SILENCE_SECONDS

    def has_leader(self, topic: str, partition: int) -> bool:
        """Whether a question about a partition's offsets can expect an answer."""
        present = topic not in self._missing_since
        return self.answers() and present and partition not in self.layouts[topic].leaderless

    def trouble(self) -> str | None:
        return self.trouble_with(self._topics)

    def trouble_with(self, topics: Iterable[str]) -> str | None:
        if not self.answers():
            return f"Kafka at {self.cluster.brokers} does not answer"
        for topic in topics:
            if topic in self._missing_since:
                return f"Kafka has no topic {topic} any more"
            if leaderless := self.layouts[topic].leaderless:
                return f"Kafka has no leader for {topic}[{leaderless[0]}]"
        return None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _watch(self) -> None:
        while not self._closed:
            asked = time.monotonic()
            with suppress(errors.KafkaError):
                self._look(asked)
            with self._changed:
                self._changed.notify_all()
                if self._wanted <= asked and not self._closed:
                    self._changed.wait(INTERVAL_SECONDS)
        self._admin.close()

    def _look(self, now: float) -> None:
        found = describe(self._admin, self._topics)
        self.layouts = self.layouts | found
        self._missing_since = {name: self._missing_since.get(name, now) for name in self._topics.keys() - found}
        self._answered = now
        for name, since in list(self._missing_since.items()):
            if self._topics[name] and now - since > RECREATE_SECONDS:
                self._missing_since[name] = now
                try:
                    self.cluster.ensure({name: self._topics[name]})
                except HullwatchError as error:
                    log.error("%s", error)
