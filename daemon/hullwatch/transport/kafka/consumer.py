"""Read the sensors' or the sites' topics as a member of a consumer group."""

import logging
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.range import RangePartitionAssignor

from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Age, Commit, Delivery, Partition
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.lag import Lag
from hullwatch.transport.kafka.sharing import Alignment, SiteAssignor
from hullwatch.transport.offsets import Offsets, Progress

SURVEY_SECONDS = 1.0
SILENCE_SECONDS = 5.0
SESSION_SECONDS = 10
"""How long a group keeps a member that was killed."""
TIMEOUT_MS = 2000
PASSING = (errors.RetriableError, errors.KafkaTimeoutError, errors.CommitFailedError, errors.RebalanceInProgressError)
"""Errors that a broker's restart or a rebalance causes, and that end with it."""

log = logging.getLogger(__name__)


class Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where nothing may block, so it only counts."""

    count = 0
    settled = False

    def on_partitions_revoked(self, revoked: object) -> None:
        self.settled = False

    def on_partitions_assigned(self, assigned: object) -> None:
        self.count += 1
        self.settled = True


class KafkaSource:
    def __init__(
        self, cluster: Cluster, topics: Mapping[str, str], group: str, *, joined: bool, from_now: bool
    ) -> None:
        """`topics` has the topic of each stream. `joined` streams are shared by partition, and others by topic."""
        self._cluster, self._joined, self._from_now = cluster, joined, from_now
        self._streams = {topic: stream for stream, topic in topics.items()}
        self._consumer = cluster.consumer(
            group_id=group,
            auto_offset_reset="none",
            partition_assignment_strategy=[RangePartitionAssignor if joined else SiteAssignor],
            max_poll_records=50_000,
            max_partition_fetch_bytes=1 << 18,
            fetch_max_bytes=1 << 20,
            fetch_max_wait_ms=400,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=2000,
            metadata_max_age_ms=30_000,
        )
        self._rebalances = Rebalances()
        self._consumer.subscribe(list(self._streams), listener=self._rebalances)
        self._partitions: dict[Partition, TopicPartition] = {}
        self._progress, self._committed = Progress({}), dict[Partition, Offsets]()
        self._alignment: Alignment | None = None
        self._paused: set[Partition] = set()
        self._headers: dict[str, str] = {}
        self._lag = Lag()
        self._next_survey = self._answered = 0.0
        self.session = self.lost = 0
        self.caught_up: dict[str, float] = {}
        self.lag = dict.fromkeys(topics, 0)

    @property
    def turn(self) -> int:
        return self._progress.turn

    def parts(self) -> Collection[Partition]:
        return self._partitions.keys()

    def poll(self, timeout: float) -> list[Delivery]:
        with self._cluster.explained(), suppress(*PASSING):
            if self._settled() and time.monotonic() >= self._next_survey:
                self._survey()
            polled = self._fetch(timeout)
            if self.session == self._rebalances.count:
                return [delivery for records in polled for delivery in self._deliveries(records)]
            self._resume()
            return [
                Delivery(part, partition.topic, [headers.encode()], [None], [-1], [0.0], Age.DECIDED)
                for part, partition in self._partitions.items()
                if (headers := self._headers.get(part.stream))
            ]
        return []

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        self._progress.count(delivery.part, max(len(decoded.batch), len(delivery.values)))
        self._headers[delivery.part.stream] = decoded.headers
        if self._alignment and delivery.age is Age.NEW:
            self._alignment.check(delivery, decoded)

    def pause(self, parts: Collection[Partition]) -> None:
        if self._settled() and set(parts) != self._paused:
            self._consumer.resume(*(self._partitions[part] for part in self._paused.difference(parts)))
            self._consumer.pause(*(self._partitions[part] for part in parts))
            self._paused = set(parts)

    def mark(self, oldest_waiting: int | None) -> Commit:
        session, offsets = self.session, self._progress.bookmarks(oldest_waiting)
        bookmarks = {part: mark._replace(headers=self._headers.get(part.stream, "")) for part, mark in offsets.items()}

        def commit() -> None:
            if bookmarks and bookmarks != self._committed and self._settled() and session == self.session:
                # A commit that fails costs nothing but repeated verdicts, and the next one mends it.
                with self._cluster.explained(), suppress(*PASSING):
                    self._commit(bookmarks)

        return commit

    def trouble(self) -> str | None:
        if time.monotonic() - self._answered > SILENCE_SECONDS and self.session:
            return f"Kafka at {self._cluster.brokers} does not answer"
        return None if self._settled() else "joining the consumer group"

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=TIMEOUT_MS)

    def _settled(self) -> bool:
        return self._rebalances.settled and self.session == self._rebalances.count

    def _fetch(self, timeout: float) -> list[list[ConsumerRecord]]:
        try:
            return list(self._consumer.poll(timeout * 1000).values())
        except errors.NoOffsetForPartitionError:
            pass  # The partition is newly assigned, and `_resume` will place it.
        except errors.OffsetOutOfRangeError as error:
            if self._settled():
                self._skip_deleted(*error.args[0])
        return []

    def _deliveries(self, records: list[ConsumerRecord]) -> list[Delivery]:
        topic, part = records[0].topic, Partition(self._streams[records[0].topic], records[0].partition)
        values, keys = [record.value or b"" for record in records], [record.key for record in records]
        offsets, sent = [record.offset for record in records], [record.timestamp / 1000 for record in records]
        self._progress.positions[part] = offsets[-1] + 1
        return [
            Delivery(part, topic, values[rows], keys[rows], offsets[rows], sent[rows], age)
            for age, rows in self._progress.ages(part, offsets)
        ]

    def _resume(self) -> None:
        """Start over from the group's last commit, with the partitions that it has just assigned."""
        session = self._rebalances.count
        partitions = {Partition(self._streams[p.topic], p.partition): p for p in sorted(self._consumer.assignment())}
        counts = {topic: len(self._consumer.partitions_for_topic(topic)) for topic in self._streams}
        shared = self._joined and 0 < len(partitions) < sum(counts.values())
        self._alignment = Alignment(counts) if shared else None
        firsts = self._consumer.beginning_offsets(list(partitions.values()), TIMEOUT_MS)
        ends = self._consumer.end_offsets(list(partitions.values()), TIMEOUT_MS)
        bookmarks = {part: self._bookmark(p, firsts[p], ends[p]) for part, p in partitions.items()}
        self._commit(bookmarks, partitions)
        for part, partition in partitions.items():
            self._consumer.seek(partition, bookmarks[part].rewind)
        self._consumer.resume(*partitions.values())
        self._partitions, self._progress, self.session = partitions, Progress(bookmarks), session
        self._paused, self._lag, self.caught_up = set(), Lag(), {}
        self._headers = {part.stream: mark.headers for part, mark in bookmarks.items() if mark.headers}
        self._answered, self._from_now = time.monotonic(), False
        read = ", ".join(f"{p.topic}[{p.partition}]" for p in partitions.values())
        log.info(f"Reading {read}." if read else "Standing by: other scorers read every partition.")

    def _bookmark(self, partition: TopicPartition, first: int, end: int) -> Offsets:
        commit = self._consumer.committed(partition, metadata=True, timeout_ms=TIMEOUT_MS)
        if commit is None or commit.offset > end:
            start = end if self._from_now and commit is None else first
            return Offsets(start, start, start)
        self._count_lost(partition, first - commit.offset)
        ours = re.fullmatch(r"(\d+)-(\d+) (.*)", commit.metadata, re.DOTALL)  # Another tool may have set the offsets.
        rewind, seen, headers = ours.groups() if ours else (commit.offset, commit.offset, "")
        rewind, resume, seen = (min(max(int(offset), first), end) for offset in (rewind, commit.offset, seen))
        return Offsets(rewind, resume, seen, headers)

    def _commit(
        self, bookmarks: dict[Partition, Offsets], partitions: Mapping[Partition, TopicPartition] | None = None
    ) -> None:
        offsets = {
            (partitions or self._partitions)[part]: OffsetAndMetadata(
                mark.resume, f"{mark.rewind}-{mark.seen} {mark.headers}"
            )
            for part, mark in bookmarks.items()
        }
        try:
            self._consumer.commit(offsets, timeout_ms=TIMEOUT_MS)
        except errors.OffsetMetadataTooLargeError:
            if not any(mark.headers for mark in bookmarks.values()):
                raise
            self._commit({part: mark._replace(headers="") for part, mark in bookmarks.items()}, partitions)
        self._committed = bookmarks

    def _skip_deleted(self, *partitions: TopicPartition) -> None:
        for partition in partitions:
            first = self._consumer.beginning_offsets([partition], TIMEOUT_MS)[partition]
            part = Partition(self._streams[partition.topic], partition.partition)
            position = self._progress.positions[part]
            if first < position:  # The topic was made anew, so no offset that we hold means anything.
                self._commit({part: Offsets(first, first, first)})
                self._rebalances.count += 1
            self._count_lost(partition, first - max(position, self._committed.get(part, Offsets(0, 0, 0)).seen))
            self._consumer.seek(partition, first)
            self._progress.positions[part] = first

    def _count_lost(self, partition: TopicPartition, count: int) -> None:
        if count > 0:
            self.lost += count
            log.error("%s[%d]: retention deleted %d messages before they were read.", *partition, count)

    def _survey(self) -> None:
        now, positions = time.monotonic(), self._progress.positions
        self._next_survey = now + SURVEY_SECONDS
        ends = self._consumer.end_offsets(list(self._partitions.values()), TIMEOUT_MS)
        self._answered = time.monotonic()
        for part, partition in self._partitions.items():
            # Markers and aborted records move the position without being delivered.
            positions[part] = self._consumer.position(partition, TIMEOUT_MS) or positions[part]
        self._lag.survey(positions, {part: ends[partition] for part, partition in self._partitions.items()}, now)
        self.lag, self.caught_up = {stream: self._lag.messages[stream] for stream in self.lag}, self._lag.caught_up
