"""The join and the commit rule together, under any interleaving, duplication and restart."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Records, Sensor
from hullwatch.data.batch import Batch
from hullwatch.store.positions import Offsets
from hullwatch.transport import offsets
from hullwatch.transport.interfaces import Age, Partition
from hullwatch.transport.join import SensorJoin
from hullwatch.transport.offsets import OffsetTracker

SENSORS = ("a", "b", "c")
PIPELINE = Pipeline("test", {name: Sensor((name,)) for name in SENSORS}, Records(joined=True))
PARTITIONS = [Partition(name, 0) for name in SENSORS]
A, B, C = PARTITIONS
LATER = PIPELINE.join.wait + 1


def records(partition, numbers, sent=0.0):
    batch, sensor = Batch.unset(PIPELINE, [str(number) for number in numbers]), SENSORS.index(partition.stream)
    batch.numbers[:, sensor], batch.reported[:, sensor] = 10 * np.array(numbers) + sensor, True
    batch.flows.sent[:] = sent
    return batch


class Run:
    """Reads three logs the way a scorer does, and keeps only its checkpoint through a crash."""

    def __init__(self, logs):
        self.logs, self.verdicts = dict(zip(PARTITIONS, logs, strict=True)), defaultdict(list)
        self.checkpoint = dict.fromkeys(PARTITIONS, Offsets(0, 0, 0))
        self.crash()

    def crash(self):
        self.tracker, self.join = OffsetTracker(self.checkpoint), SensorJoin(PIPELINE, PARTITIONS)

    def commit(self):
        self.checkpoint = self.tracker.end_epoch(self.join.oldest_epoch())

    def read(self, partition, count):
        start = self.tracker.positions[partition]
        end = self.tracker.start[partition].seen if self.tracker.rereading else len(self.logs[partition])
        read = np.arange(start, min(start + count, end))
        self.tracker.positions[partition] += len(read)
        self.tracker.count(partition.stream, len(read))
        for age, rows in self.tracker.ages(partition, read):
            batch = records(partition, [self.logs[partition][offset] for offset in read[rows]])
            self.collect(self.join.add(partition, batch, age, self.tracker.epoch, 0.0))

    def expire(self):
        drained = {
            partition.stream: LATER
            for partition in PARTITIONS
            if self.tracker.positions[partition] == len(self.logs[partition])
        }
        self.collect(self.join.expire(drained, LATER))

    def collect(self, batch):
        for id_, numbers, reported in zip(batch.ids, batch.numbers, batch.reported, strict=True):
            assert (numbers[reported] == (10 * int(id_) + np.arange(3))[reported]).all()
            assert np.isnan(numbers[~reported]).all()
            self.verdicts[int(id_)].append({sensor for sensor, there in zip(SENSORS, reported, strict=True) if there})

    def play(self, steps):
        for step, *arguments in [*steps, *(("read", partition, 1000) for partition in PARTITIONS * 2), ("expire",)]:
            getattr(self, step)(*arguments)
        return self.verdicts

    def senders(self):
        return {
            id_: {each.stream for each in PARTITIONS if id_ in self.logs[each]}
            for id_ in set().union(*self.logs.values())
        }


def logs(unique):
    return st.tuples(*[st.lists(st.integers(0, 7), max_size=10, unique=unique)] * 3)


READ = st.tuples(st.just("read"), st.sampled_from(PARTITIONS), st.integers(1, 3))
CALM = st.one_of(READ, READ, st.just(("commit",)), st.just(("expire",)))


@given(logs(unique=False), st.lists(CALM, max_size=30))
def test_each_connection_gets_one_verdict_from_every_sensor_that_sent_it(logs, steps):
    run = Run(logs)
    assert run.play(steps) == {id_: [senders] for id_, senders in run.senders().items()}


@settings(max_examples=400)
@given(st.data(), st.booleans())
def test_restart_never_repeats_a_verdict_from_fewer_sensors(data, duplicates):
    run = Run(data.draw(logs(unique=not duplicates)))
    steps = data.draw(st.lists(st.one_of(CALM, st.just(("commit",)), st.just(("crash",))), min_size=20, max_size=60))
    with pytest.MonkeyPatch.context() as patch:
        # Without duplicates the rule must hold by itself, with no help from the margin that is read again anyway.
        patch.setattr(offsets, "REREAD", 100 if duplicates else 0)
        verdicts = run.play(steps)
    assert {id_: set(map(frozenset, each)) for id_, each in verdicts.items()} == {
        id_: {frozenset(senders)} for id_, senders in run.senders().items()
    }


def test_a_clean_restart_repeats_no_verdict_even_while_a_connection_waits():
    run = Run(([1, 2, 3], [2, 3, 1], [2, 3, 1]))
    steps = [("read", A, 3), ("read", B, 2), ("read", C, 2), ("commit",), ("crash",)]
    assert run.play(steps) == {id_: [set(SENSORS)] for id_ in (1, 2, 3)}


def test_features_that_a_sensors_records_lack_stay_marked_as_absent():
    join, found = SensorJoin(PIPELINE, PARTITIONS), []
    for number, lacking in ((1, B), (2, None)):
        for partition in PARTITIONS:
            absent = np.array([[False, True, False]]) if partition == lacking else None
            whole = join.add(partition, replace(records(partition, [number]), absent=absent), Age.NEW, 0, 0.0)
        found += whole.absent.tolist()
    assert found == [[False, True, False], [False, False, False]]


def test_the_clock_alone_decides_nothing_while_a_sensor_has_a_backlog():
    join = SensorJoin(PIPELINE, PARTITIONS)
    join.add(A, records(A, [1]), Age.NEW, 0, 0.0)
    assert not join.expire({"a": 999, "b": 999, "c": 1}, 999)
    assert join.expire({"a": 999, "b": 999, "c": LATER}, 999).ids.tolist() == ["1"]


def test_a_sensor_that_runs_ahead_is_paused_until_the_others_follow():
    join = SensorJoin(PIPELINE, PARTITIONS, limit=5)
    join.add(A, records(A, range(6)), Age.NEW, 0, 0.0)
    assert join.ahead() == [A]
    for partition in (B, C):
        join.add(partition, records(partition, range(3)), Age.NEW, 0, 0.0)
    assert join.ahead() == []


def test_a_lost_record_does_not_hold_up_a_long_backlog():
    join = SensorJoin(PIPELINE, PARTITIONS, limit=5)
    join.add(A, records(A, [0]), Age.NEW, 0, 0.0)
    for partition in PARTITIONS:
        join.add(partition, records(partition, range(1, 9)), Age.NEW, 0, 0.0)
    assert join.expire({}, LATER).ids.tolist() == ["0"]


def test_backlogs_of_different_connections_do_not_wait_for_each_other_for_ever():
    join = SensorJoin(PIPELINE, PARTITIONS, limit=5)
    for partition in (B, C):
        join.add(partition, records(partition, range(10, 15), sent=2.0), Age.NEW, 0, 0.0)
    join.add(A, records(A, range(5), sent=1.0), Age.NEW, 0, 0.0)
    expired = set(join.expire({}, LATER).ids)
    assert expired
    assert expired <= set("01234")
    assert A not in join.ahead()
