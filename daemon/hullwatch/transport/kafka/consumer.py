"""Read the sensors' or the sites' topics as a member of a consumer group."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kafka import TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.range import RangePartitionAssignor

from hullwatch.config.pipeline import Pipeline
from hullwatch.formats.decoded import Decoded
from hullwatch.store.positions import Offsets, TopicPositions, TopicProgress
from hullwatch.transport.interfaces import Age, Delivery, Partition
from hullwatch.transport.kafka.alignment import Alignment
from hullwatch.transport.kafka.batch_reader import deliveries_of
from hullwatch.transport.kafka.cluster import PASSING, TIMEOUT_MS, end_offsets, first_offsets
from hullwatch.transport.kafka.commits import Commit, resume_from
from hullwatch.transport.kafka.group import GroupMember, StickyTopicAssignor
from hullwatch.transport.kafka.handover import Handover
from hullwatch.transport.kafka.internals import poll_whole_batches
from hullwatch.transport.kafka.lag import Lag
from hullwatch.transport.kafka.watch import TopicWatch
from hullwatch.transport.merge import IDLE_WAIT_SECONDS, PartitionMerge, WriteOrder
from hullwatch.transport.offsets import OffsetTracker

LAG_SECONDS = 1.0
"""How often the partitions' ends are asked for."""
GATHER_SECONDS, GATHER_BYTES = 0.05, 2 << 20
"""In a backlog, fetches are gathered up to either, because much of a batch's cost does not depend on its size."""
FETCHING = {
    "max_poll_records": 50_000,
    "max_partition_fetch_bytes": 1 << 19,
    "fetch_max_bytes": 1 << 20,
    "fetch_max_wait_ms": 400,
}

log = logging.getLogger(__name__)


class KafkaSource:
    def __init__(
        self,
        watch: TopicWatch,
        pipeline: Pipeline,
        positions: TopicPositions,
        folder: Path,
        *,
        from_now: bool,
        handover: Handover | None = None,
    ) -> None:
        """Joined sensors' streams are shared by partition, and others by topic."""
        self._pipeline, topics, joined = pipeline, pipeline.streams, pipeline.records.joined
        self._cluster, self._watch, self._positions, self._folder = watch.cluster, watch, positions, folder
        self._joined, self._from_now, self._owner = joined, from_now, positions.owner()
        self._streams = {topic: stream for stream, topic in topics.items()}
        self._claims = positions.last_saved()
        """A site goes to the scorer that read it last, which holds its profiles and incidents."""
        self._handover = handover
        self._moved: Collection[str] = ()
        self.generation = self.lost = 0
        self.lag = dict.fromkeys(topics, 0)
        self._alignment: Alignment | None = None
        self._unsaved: list[dict[Partition, Offsets]] = []
        """Of the polls that no checkpoint holds yet."""
        self._merges: dict[tuple[str, int | None], PartitionMerge]
        self._paused: set[Partition]
        self._moment: tuple[dict[Partition, int], int | None]
        """The positions and the oldest waiting epoch at the last `progress`."""
        self._saved: dict[Partition, Offsets]
        self._committed: dict[Partition, Offsets]
        self._join_group()
        self._start({}, {})

    @property
    def epoch(self) -> int:
        return self._tracker.epoch

    def partitions(self) -> Collection[Partition]:
        return self._assigned.keys()

    def poll(self, timeout: float) -> list[Delivery]:
        remade = self._remade()
        if self._unsaved and (remade or not self._settled()):
            time.sleep(timeout)  # Start over only after the next checkpoint, or the last verdicts would be repeated.
            return []
        if remade:
            log.warning("The topic %s was made anew. Reading it from its start.", remade[0])
            self._member.close()
            self._join_group()
            self._start({}, {})
            return []
        with self._cluster.explained(), suppress(*PASSING):
            if self._settled() and time.monotonic() >= self._next_lag:
                self._measure_lag()
            waiting = any(merge.waiting() for merge in self._merges.values())
            self._gather(min(timeout, IDLE_WAIT_SECONDS / 4) if waiting else timeout)
            if not self._settled():
                return self._resume() if self._member.settled and not self._unsaved else []
            return list(self._release(self._known_until))
        return []

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        self._tracker.count(delivery.stream, max(len(decoded.batch), len(delivery)))
        self._headers[delivery.stream] = decoded.headers
        if self._alignment and delivery.age is Age.NEW:
            self._alignment.check(delivery, decoded)

    def pause(self, partitions: Collection[Partition]) -> None:
        """The past is read again without a pause, since the join may need all of it before it can take more."""
        if self._tracker.rereading:
            partitions = [each for each, start in self._tracker.start.items() if self._fetched[each] >= start.seen]
        full = {Partition(stream, number) for (stream, _), merge in self._merges.items() for number in merge.full()}
        if self._settled() and (paused := full.union(partitions)) != self._paused:
            with suppress(errors.IllegalStateError, KeyError):  # A rebalance has just revoked them.
                self._member.consumer.resume(*(self._assigned[each] for each in self._paused - paused))
                self._member.consumer.pause(*(self._assigned[each] for each in paused))
            self._paused = paused

    def progress(self, oldest_waiting: int | None) -> TopicProgress | None:
        if self._settled():
            self._claims |= {topic: time.time() for topic, _ in self._assigned.values()}
        if (moment := (dict(self._tracker.positions), oldest_waiting)) == self._moment:
            return None
        self._moment, offsets = moment, self._tracker.end_epoch(oldest_waiting)
        if not self._tracker.rereading:
            offsets = {each: at._replace(headers=self._headers.get(each.stream, "")) for each, at in offsets.items()}
        self._unsaved.append(offsets)
        moved = {
            (at.topic, self._topic_ids[at.topic], at.partition): offsets[each] for each, at in self._assigned.items()
        }
        return TopicProgress(self._positions.group, moved)

    def saved(self, count: int, *, is_done: bool) -> None:
        """A commit that fails costs nothing here, and another scorer that takes over only repeats some verdicts."""
        if self._handover and self._handover.checkpointed():
            self._assignment = -1
        if count:
            self._saved, self._unsaved = self._unsaved[count - 1], self._unsaved[count:]
        if is_done and self._saved != self._committed and self._settled() and self._watch.answers():
            with self._cluster.explained(), suppress(*PASSING):
                self._commit(self._saved, self._assigned)
                self._committed = self._saved

    def trouble(self) -> str | None:
        return self._watch.trouble_with(self._streams) or (None if self._settled() else "joining the consumer group")

    def close(self) -> None:
        if self._handover:
            self._handover.close()
        self._member.close()

    def _join_group(self) -> None:
        self._topic_ids = {topic: self._watch.id(topic) for topic in self._streams}
        assignor = RangePartitionAssignor if self._joined else StickyTopicAssignor(self._claims)
        group = self._positions.group
        self._member = GroupMember(self._cluster, group, self._streams, assignor, self._folder, **FETCHING)
        poll_whole_batches(self._member.consumer)
        self._assignment = 0
        """The member's count of assignments at the last start."""

    def _remade(self) -> list[str]:
        return [topic for topic, id_ in self._topic_ids.items() if id_ != self._watch.id(topic)]

    def _settled(self) -> bool:
        return self._member.settled and self._assignment == self._member.assignments

    def _start(self, assigned: dict[Partition, TopicPartition], offsets: dict[Partition, Offsets]) -> None:
        self.generation += 1
        self._assigned, self._tracker = assigned, OffsetTracker(offsets)
        self._fetched = dict(self._tracker.positions)
        """Ahead of the tracker's positions by the messages that wait to be merged."""
        self._headers = {each.stream: at.headers for each, at in offsets.items() if at.headers}
        self._ends, self._paused = dict[Partition, int](), set()
        self._saved = self._committed = offsets
        self._moment = dict(self._tracker.positions), None
        self._asked = self._known_until = time.monotonic()
        """When the pending fetch was sent, and the time up to which the partitions' ends are known.

        The merge waits for an idle partition on the second clock, because an answer goes stale while a batch is scored.
        """
        self._unanswered = 0.0
        """The seconds for which polls have waited in vain since the last messages."""
        self._lag, self._next_lag, self.caught_up = Lag(), 0.0, dict[str, float]()
        self._merges = {
            key: PartitionMerge(
                [each.number for each in assigned if self._merge_key(each) == key],
                WriteOrder(self._pipeline, self._headers.get(key[0], "").encode().splitlines()),
            )
            for key in map(self._merge_key, assigned)
        }

    def _merge_key(self, partition: Partition) -> tuple[str, int | None]:
        """A site's partitions are merged. The join needs no order, so each of a sensor's stands alone."""
        return partition.stream, partition.number if self._joined else None

    def _gather(self, timeout: float) -> None:
        until, size = time.monotonic() + GATHER_SECONDS, 0
        while (polled := self._fetch(timeout)) and self._settled():
            self._known_until, self._asked = max(self._known_until, self._asked), (now := time.monotonic())
            self._unanswered = 0.0
            lasts = (part[-1] for part in polled)
            self._fetched |= {Partition(self._streams[last.topic], last.partition): last.offset + 1 for last in lasts}
            for delivery in (each for part in polled for each in deliveries_of(self._streams[part[0].topic], part)):
                self._merges[self._merge_key(delivery.partition)].add(delivery, now)
                size += sum(map(len, delivery.values))
            unread = (self._fetched[each] < self._end(each) for each in self._assigned.keys() - self._paused)
            if (timeout := until - now) <= 0 or size >= GATHER_BYTES or not any(unread):
                return
        self._unanswered += timeout
        if self._unanswered >= IDLE_WAIT_SECONDS:  # The broker holds a fetch back only while it has nothing.
            self._known_until = time.monotonic()

    def _fetch(self, timeout: float) -> list[list[ConsumerRecord]]:
        try:
            self._member.join()
            if self._settled():
                return list(self._member.consumer.poll(timeout * 1000).values())
            time.sleep(0 if self._member.settled else timeout)
        except errors.NoOffsetForPartitionError:
            pass  # The partition is newly assigned, and `_resume` will place it.
        except errors.LogTruncationError:
            self._assignment = -1
        except errors.OffsetOutOfRangeError as error:
            if self._settled():
                self._skip_deleted(error.args[0])
        return []

    def _release(self, now: float) -> Iterator[Delivery]:
        """While any partition's past is read again, no new message is released, so a checkpoint is always whole."""
        tracker, rereading = self._tracker, self._tracker.rereading
        for key, merge in self._merges.items():
            own = [each for each in self._assigned if self._merge_key(each) == key]
            ends = {each.number: tracker.start[each].seen if rereading else self._end(each) for each in own}
            unread = [each.number for each in own if self._fetched[each] < ends[each.number]]
            delivery, waiting = merge.release(unread, now, ends if rereading else None), merge.waiting()
            tracker.positions |= {each: waiting.get(each.number, self._fetched[each]) for each in own}
            if delivery and self._joined:
                for age, rows in tracker.ages(own[0], delivery.offsets):
                    yield replace(delivery.take(rows), age=age)
            elif delivery:
                yield replace(delivery, age=Age.SCORED if rereading else Age.NEW)

    def _end(self, partition: Partition) -> int:
        """As far as is known, from the last question about it or the last fetch."""
        with suppress(errors.IllegalStateError, KeyError):  # A rebalance has just revoked it.
            return max(self._ends[partition], self._member.consumer.highwater(self._assigned[partition]) or 0)
        return self._ends[partition]

    def _resume(self) -> list[Delivery]:
        """Start over from the last checkpoint, with the partitions that the group has just assigned."""
        if self._watch.refresh() and self._remade():
            return []  # Topics are often made anew one after another. The next poll joins again, with their new ids.
        consumer, assignment = self._member.consumer, self._member.assignments
        assigned = {Partition(self._streams[at.topic], at.partition): at for at in sorted(consumer.assignment())}
        if self._handover:
            if self._handover.waits(consumer):
                return []
            self._start({}, {})  # The engine must load the folder again, also if what follows fails.
            if (moved := self._handover.take_over(consumer)) is None:
                return []
            self._moved = moved
        counts = {topic: len(consumer.partitions_for_topic(topic)) for topic in self._streams}
        is_shared = self._joined and all(counts.values()) and 0 < len(assigned) < sum(counts.values())
        self._alignment = Alignment(counts) if is_shared else None
        firsts, ends = first_offsets(consumer, assigned.values()), end_offsets(consumer, assigned.values())
        wanted = {each: self._stored_offsets(at, firsts[at], ends[at]) for each, at in assigned.items()}
        offsets = {each: _within(wanted[each], firsts[at], ends[at]) for each, at in assigned.items()}
        self._commit(offsets, assigned)
        try:
            for each, at in assigned.items():
                consumer.seek(at, offsets[each].rewind)
            consumer.resume(*assigned.values())
        except (errors.IllegalStateError, KeyError):  # The next rebalance has begun.
            return []
        self._start(assigned, offsets)
        self._assignment, self._from_now = assignment, self._from_now and not assigned
        self._ends = {each: ends[at] for each, at in assigned.items()}
        for each, at in assigned.items():
            self._positions.put(at.topic, self._topic_ids[at.topic], at.partition, offsets[each])
            self._count_lost(at, firsts[at] - wanted[each].resume)
        self._update_lag(time.monotonic())
        read = ", ".join(f"{topic}[{number}]" for topic, number in assigned.values())
        log.info(f"Reading {read}." if read else "Standing by: other scorers read every partition.")
        return [
            Delivery.of_past(name, self._pipeline.streams[name], [text.encode()])
            for name, text in self._headers.items()
        ]

    def _stored_offsets(self, partition: TopicPartition, first: int, end: int) -> Offsets:
        topic_id = self._topic_ids[partition.topic]
        committed = self._member.consumer.committed(partition, metadata=True, timeout_ms=TIMEOUT_MS)
        checkpoint = self._positions.get(partition.topic, topic_id, partition.partition)
        commit, has_moved = committed and Commit.decode(committed), partition.topic in self._moved
        offsets = resume_from(checkpoint, commit, self._owner, topic_id, has_moved=has_moved)
        if offsets is None:
            return Offsets.at(end if self._from_now else first)
        # Past the end, either the broker has lost its newest messages, or this is another topic of the same name.
        return Offsets.at(first) if offsets.resume > end and not (topic_id and checkpoint) else offsets

    def _commit(self, offsets: Mapping[Partition, Offsets], assigned: Mapping[Partition, TopicPartition]) -> None:
        commits = {at: Commit(offsets[each], self._owner, self._topic_ids[at.topic]) for each, at in assigned.items()}
        try:
            self._member.consumer.commit({at: each.encode() for at, each in commits.items()}, timeout_ms=TIMEOUT_MS)
        except errors.OffsetMetadataTooLargeError:
            if not any(each.headers for each in offsets.values()):
                raise
            self._commit({each: at._replace(headers="") for each, at in offsets.items()}, assigned)

    def _skip_deleted(self, partitions: Collection[TopicPartition]) -> None:
        for at, first in first_offsets(self._member.consumer, partitions).items():
            each = Partition(self._streams[at.topic], at.partition)
            if first <= self._fetched[each]:  # Past the end: the topic was cut short or made anew.
                if self._watch.refresh() and self._watch.id(at.topic) == self._topic_ids[at.topic]:
                    self._assignment = -1
                continue
            self._count_lost(at, first - max(self._fetched[each], self._tracker.start[each].seen))
            self._member.consumer.seek(at, first)
            self._fetched[each] = first

    def _count_lost(self, partition: TopicPartition, count: int) -> None:
        if count > 0:
            self.lost += count
            log.error("%s[%d]: retention deleted %d messages before they were read.", *partition, count)

    def _measure_lag(self) -> None:
        now, consumer = time.monotonic(), self._member.consumer
        self._next_lag = now + LAG_SECONDS
        asked = {each: at for each, at in self._assigned.items() if self._watch.has_leader(*at)}
        with suppress(errors.IllegalStateError, KeyError, *PASSING):  # The first two: a rebalance has just begun.
            ends = end_offsets(consumer, asked.values())
            for each, at in asked.items():
                # Transaction markers and aborted records move the position without being delivered.
                self._fetched[each] = consumer.position(at, TIMEOUT_MS) or self._fetched[each]
                self._ends[each] = ends[at]
            if len(asked) == len(self._assigned):
                self._update_lag(now)
        self._next_lag = time.monotonic() + LAG_SECONDS

    def _update_lag(self, now: float) -> None:
        self._lag.update(self._tracker.positions, self._ends, now)
        self.lag, self.caught_up = {stream: self._lag.messages[stream] for stream in self.lag}, self._lag.caught_up


def _within(offsets: Offsets, first: int, end: int) -> Offsets:
    rewind, resume, seen = (min(max(offset, first), end) for offset in offsets[:3])
    return Offsets(rewind, resume, seen, offsets.headers)
