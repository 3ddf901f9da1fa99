"""A site moves between scorers with its memory.

A thread copies each checkpoint from the state folder to the site's state topic, so scoring never waits for that.
A daemon does this for the sites whose state topics exist. Scorers make them, so a lone daemon has none.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

from kafka import KafkaConsumer, TopicPartition, errors

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.leases import Leases
from hullwatch.store.positions import TopicPositions
from hullwatch.store.site_state import end_leases
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import TIMEOUT_MS, Cluster
from hullwatch.transport.kafka.commits import Commit
from hullwatch.transport.kafka.group import SESSION_SECONDS
from hullwatch.transport.kafka.site_copy import SiteCopy
from hullwatch.transport.kafka.state_topic import StateClient
from hullwatch.transport.kafka.topics import state_topic

SEND_SECONDS, CHECK_SECONDS = 1.0, 5.0
"""At most so long after a checkpoint it is sent, and after a topic's loss that is noticed."""
STOP_SECONDS = 10
ABSENCE_SECONDS, ASK_SECONDS = 60, 0.3
"""How long to wait for a scorer whose disk alone has a site's memory, as after an upgrade, and how often to look."""
WARNING_SECONDS = 60
FORBIDDEN = (errors.TopicAuthorizationFailedError, errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)

log = logging.getLogger(__name__)

Job = Callable[["Copies"], None]
Answer = TypeVar("Answer")


class Handover:
    """The end that `KafkaSource` holds."""

    def __init__(self, cluster: Cluster, pipeline: Pipeline, folder: Path, group: str) -> None:
        self._pipeline, self._jobs = pipeline, SimpleQueue[Job | None]()
        self._copies: Future[Copies] = Future()
        self._error: Exception | None = None
        self._thread = Thread(target=self._run, args=(cluster, folder, group), name="handover", daemon=True)
        self._thread.start()

    def waits(self, consumer: KafkaConsumer) -> bool:
        """Whether `take_over` would only return None again."""
        return self._ask(partial(Copies.waits, assigned={each.topic for each in consumer.assignment()}))

    def take_over(self, consumer: KafkaConsumer) -> Collection[str] | None:
        """Make the folder hold the sites that the consumer is assigned, and no others.

        Call while no record waits for a checkpoint, and have the engine load the folder afterwards. Returns the
        topics whose stored offsets outrank other scorers' commits, or None while a site's memory is awaited. Stay in
        the group meanwhile, so that the scorer which has it can join.
        """
        assigned, commits = {each.topic for each in consumer.assignment()}, dict[TopicPartition, Commit]()
        if not self._ask(Copies.look):
            return ()
        for topic in self._pipeline.streams.values():
            for at in (TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)):
                if committed := consumer.committed(at, metadata=True, timeout_ms=TIMEOUT_MS):
                    commits[at] = Commit.decode(committed)
        return self._ask(partial(Copies.take_over, assigned=assigned, commits=commits))

    def checkpointed(self) -> bool:
        """Have the checkpoint sent. Returns whether the sites must be taken over anew."""
        if self._error:
            raise self._error
        if self._jobs.empty():
            self._jobs.put(Copies.step)
        return time.monotonic() >= self._copies.result().take_anew_at

    def close(self) -> None:
        """Call after the last checkpoint, and before leaving the group."""
        self._jobs.put(Copies.step)
        self._jobs.put(None)
        self._thread.join(STOP_SECONDS)
        if self._thread.is_alive():
            log.warning("Stopping before the sites' last checkpoint is in Kafka. Another scorer would repeat it.")
            self._copies.result().close()

    def _ask(self, job: Callable[["Copies"], Answer]) -> Answer:
        answer: Future[Answer] = Future()

        def run(copies: Copies) -> None:
            try:
                answer.set_result(job(copies))
            except Exception as error:  # noqa: BLE001 (The caller gets it.)
                copies.start_over()
                answer.set_exception(error)

        self._copies.result()
        self._jobs.put(run)
        return answer.result()

    def _run(self, cluster: Cluster, folder: Path, group: str) -> None:
        try:
            state = State(folder, self._pipeline)  # A connection to SQLite serves one thread.
            self._copies.set_result(copies := Copies(cluster, self._pipeline, state, group))
        except Exception as error:  # noqa: BLE001 (The first caller gets it.)
            self._copies.set_exception(error)
            return
        with state:
            while job := self._next_job():
                try:
                    job(copies)
                except Exception as error:  # noqa: BLE001 (`checkpointed` raises it.)
                    self._error = error
                    copies.start_over()
            copies.close()

    def _next_job(self) -> Job | None:
        with suppress(Empty):
            return self._jobs.get(timeout=SEND_SECONDS)
        return Copies.step


class Copies:
    """The thread's end."""

    def __init__(self, cluster: Cluster, pipeline: Pipeline, state: State, group: str) -> None:
        self._cluster, self._pipeline, self._state, self._group = cluster, pipeline, state, group
        self._leases, self._client = Leases(state.recent_db), StateClient(cluster)
        self._topics = {stream: state_topic(pipeline, stream) for stream in pipeline.streams}
        self._ids: dict[str, str] = {}
        """Of the state topics, as they were when the sites were taken."""
        self._held: dict[str, SiteCopy | None] = {}
        self._is_watching = False
        self._next_check = self._next_warning = 0.0
        self.take_anew_at = float("inf")
        self._assigned: Collection[str] = ()
        self._awaited: list[str] = []
        """The empty state topics of the assigned sites that another scorer has read further."""
        self._wait_until: float | None = None

    def waits(self, assigned: Collection[str]) -> bool:
        awaited, self._awaited = self._awaited, []
        if not awaited or assigned != self._assigned or time.monotonic() >= (self._wait_until or 0):
            return False
        time.sleep(ASK_SECONDS)
        self._awaited = [topic for topic in awaited if not self._client.end_offset(topic)]
        return bool(self._awaited)

    def look(self) -> Collection[str]:
        """The streams that have a state topic or a lease."""
        self._held, self.take_anew_at = {}, float("inf")
        if (ids := self._client.topic_ids(self._topics.values())) != self._ids and self._is_watching:
            self.start_over()  # The clients' leader epochs belong to the old topics.
        self._ids, self._is_watching = ids, self._is_watching or bool(ids)
        leased = [each.stream for each in self._leases.held()]
        return [*(stream for stream, topic in self._topics.items() if topic in ids), *leased]

    def take_over(self, assigned: Collection[str], commits: Mapping[TopicPartition, Commit]) -> Collection[str] | None:
        """It gives first, since another scorer may be waiting for that."""
        positions, taking = TopicPositions(self._state.recent_db, self._group), dict[str, bool]()
        leased = (each.stream for each in self._leases.held())
        end_leases(self._state, [stream for stream in leased if self._topics.get(stream) not in self._ids])
        for stream, topic in self._pipeline.streams.items():
            if self._topics[stream] not in self._ids:
                continue
            read = {number: offsets.seen for _, number, offsets in positions.of_topic(topic)}
            is_behind = any(
                at.topic == topic and each.owner is not None and each.offsets.seen > read.get(at.partition, 0)
                for at, each in commits.items()
            )
            if topic in assigned:
                taking[stream] = is_behind
            elif (copy := self._copy(stream)).lease or read:
                with self._explained(copy.topic):
                    if not is_behind and not self._client.end_offset(copy.topic):
                        copy.take(self._ids[copy.topic], is_behind=False)
                        copy.send()
                    copy.give_up()
        if self._must_wait(assigned, [self._topics[stream] for stream, is_behind in taking.items() if is_behind]):
            return None
        exact = []
        for stream, is_behind in taking.items():
            copy = self._copy(stream)
            with self._explained(copy.topic):
                exact += [self._pipeline.streams[stream]] * copy.take(self._ids[copy.topic], is_behind=is_behind)
            self._held[stream] = copy
        return exact

    def step(self) -> None:
        try:
            if is_due := self._is_watching and time.monotonic() >= self._next_check:
                self._next_check = time.monotonic() + CHECK_SECONDS
                self._topics_have_changed()
            for stream in filter(lambda each: each in self._held, list(self._held)):
                self._held[stream] = copy = self._held[stream] or self._copy(stream)
                self._send(copy, check=is_due)
        except FORBIDDEN as error:
            raise self._forbidden(", ".join(self._ids), error) from None
        except (errors.KafkaError, sqlite3.OperationalError) as error:
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + WARNING_SECONDS
                log.warning("The sites' memory cannot be sent to Kafka now, and is sent later: %s", error)
            self.start_over()
            self._next_check = 0.0

    def start_over(self) -> None:
        """With new clients, and from what the folder has noted."""
        self._client.close()
        self._client, self._held = StateClient(self._cluster), dict.fromkeys(self._held)

    def close(self) -> None:
        """Any thread may call it."""
        self._held, self._is_watching = {}, False
        self._client.close()

    def _must_wait(self, assigned: Collection[str], topics: Collection[str]) -> bool:
        """What a scorer sends after it has begun a site from nothing would replace the memory on the other's disk."""
        with self._explained(", ".join(topics)):
            empty = [topic for topic in topics if not self._client.end_offset(topic)]
        if empty and self._wait_until is None:
            self._wait_until = time.monotonic() + ABSENCE_SECONDS
            log.info("Waiting up to %d s for the scorer that has the memory for %s.", ABSENCE_SECONDS, ", ".join(empty))
        if not empty or time.monotonic() >= (self._wait_until or 0):
            empty, self._wait_until = [], None
        self._assigned, self._awaited = assigned, empty
        return bool(empty)

    def _send(self, copy: SiteCopy, *, check: bool) -> None:
        if check:
            copy.check()
        copy.send()
        if copy.is_overtaken and not self._topics_have_changed():  # A new topic's offsets look like a rival's.
            log.warning("Another scorer has claimed %s. What was scored here meanwhile does not count.", copy.stream)
            # By then the group has told this scorer, unless it was the other one that had lost the site.
            self.take_anew_at = min(self.take_anew_at, time.monotonic() + SESSION_SECONDS)
            del self._held[copy.stream]

    def _topics_have_changed(self) -> bool:
        """If so, the sites are to be taken over anew."""
        if (ids := self._client.topic_ids(self._topics.values())) == self._ids:
            return False
        for topic in (self._topics[stream] for stream in self._held):
            if ids.get(topic) != self._ids[topic]:
                log.warning("%s was deleted. The site's memory is on this disk, and is sent once it exists.", topic)
        self._held, self.take_anew_at = {}, 0.0
        return True

    def _copy(self, stream: str) -> SiteCopy:
        return SiteCopy(self._state, self._pipeline, self._group, stream, self._client)

    @contextmanager
    def _explained(self, topic: str) -> Iterator[None]:
        try:
            yield
        except FORBIDDEN as error:
            raise self._forbidden(topic, error) from None

    def _forbidden(self, topic: str, error: Exception) -> HullwatchError:
        return HullwatchError(
            f"{self._cluster.brokers}: cannot keep a site's memory in {topic}: {error}. This user needs Read and Write"
            " there, and the topic must take messages of 1 MB."
        )
