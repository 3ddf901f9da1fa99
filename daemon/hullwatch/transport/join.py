"""Join the sensors' records by id. Waiting connections are rows of one table of arrays."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import compress, repeat

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Ints
from hullwatch.data.batch import Batch
from hullwatch.data.flows import known, unset
from hullwatch.transport.interfaces import Age, Partition
from hullwatch.transport.recent_set import RecentSet

LIMIT = 100_000
"""How many records of one sensor may wait, and so how far the sensors' orders may differ."""


class SensorJoin:
    def __init__(self, pipeline: Pipeline, partitions: Collection[Partition], limit: int = LIMIT) -> None:
        self._pipeline, self._partitions, self._limit = pipeline, list(partitions), limit
        self._sensors = list(pipeline.sensors)
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._filled: set[str] = set()
        """The flow columns that any sensor has given."""
        self._table = Batch.unset(pipeline)
        by_sensor = (len(self._sensors),)
        fields = [
            ("since", "f8"),
            ("epoch", "i8"),
            ("new", "?"),
            ("partition", "i4", by_sensor),
            ("place", "i8", by_sensor),
        ]
        self._arrivals = np.zeros(0, dtype=fields)
        self._read, self._joined, self._waiting = np.zeros((3, len(self._partitions)), dtype=int)
        self._scored = RecentSet(limit)
        self.late = 0
        """Records that came twice, or after their connection was scored."""

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, partition: Partition, records: Batch, age: Age, epoch: int, now: float) -> Batch:
        """Take one sensor's records. Returns the connections that they complete."""
        if age is Age.SCORED:
            self._scored.add(ids := records.ids.tolist(), lasting=True)
            self._release(np.array([self._rows[id_] for id_ in set(ids) if id_ in self._rows], dtype=int))
            return records.take(slice(0))
        sensor, origin = self._sensors.index(partition.stream), self._partitions.index(partition)
        rows = self._rows_of(records.ids.tolist(), epoch, now)
        fresh = np.flatnonzero(rows >= 0)
        fresh = fresh[~self._table.reported[rows[fresh], sensor]]
        fresh = fresh[np.sort(np.unique(rows[fresh], return_index=True)[1])]
        rows = rows[fresh]
        self.late += (len(records) - len(rows)) * (age is Age.NEW)
        self._fill(rows, sensor, records if len(fresh) == len(records) else records.take(fresh))
        self._arrivals["new"][rows] |= age is Age.NEW
        self._arrivals["partition"][rows, sensor] = origin
        self._arrivals["place"][rows, sensor] = self._read[origin] + fresh
        self._read[origin] += len(records)
        self._waiting[origin] += len(rows)

        whole = rows[self._table.reported[rows].all(axis=1)]
        np.maximum.at(self._joined, self._arrivals["partition"][whole].ravel(), self._arrivals["place"][whole].ravel())
        connections = self._table.take(whole[self._arrivals["new"][whole]])
        self._release(whole)
        return connections

    def expire(self, caught_up: Mapping[str, float], now: float) -> Batch:
        """The connections that their missing sensors are not going to report.

        The clock alone is no proof, since the missing records may lie unread in a backlog. Either the missing sensors
        have been read to the end of what they had sent when the wait was over, or `limit` later records were joined.
        """
        rows = np.fromiter(self._rows.values(), int, len(self._rows))
        rows = rows[self._arrivals["since"][rows] + self._pipeline.join.wait <= now]
        arrivals, reported = self._arrivals[rows], self._table.reported[rows]
        read_until = np.array([caught_up.get(sensor, -np.inf) for sensor in self._sensors])
        silent = (reported | (arrivals["since"][:, None] + self._pipeline.join.wait <= read_until)).all(axis=1)
        overtaken = (reported & (self._joined[arrivals["partition"]] - arrivals["place"] > self._limit)).any(axis=1)
        expired = rows[silent | overtaken] if (silent | overtaken).any() else self._deadlocked(rows, caught_up, now)
        connections = self._table.take(expired)
        self._release(expired)
        return connections

    def ahead(self, lagging: Collection[str] = ()) -> list[Partition]:
        """The partitions to pause until the other sensors catch up.

        While a sensor that is not ahead has records unread, a tenth of the limit will do. That keeps the table small.
        """
        nearly = self._over(self._limit // 10)
        return nearly if set(lagging).difference(partition.stream for partition in nearly) else self._over(self._limit)

    def _over(self, limit: int) -> list[Partition]:
        siblings = Counter(partition.stream for partition in self._partitions)
        waiting = zip(self._partitions, self._waiting.tolist(), strict=True)
        return [partition for partition, count in waiting if count * siblings[partition.stream] >= limit]

    def waiting(self) -> Batch:
        return self._table.take(np.fromiter(self._rows.values(), int, len(self._rows)))

    def oldest_epoch(self) -> int | None:
        return int(self._arrivals["epoch"][next(iter(self._rows.values()))]) if self._rows else None

    def _deadlocked(self, rows: Ints, caught_up: Mapping[str, float], now: float) -> Ints:
        """Paused sensors wait for each other for ever if their backlogs hold different connections.

        That follows when retention has cut the topics at different places. The sensor with the stalest records gives
        up the older half of them.
        """
        drained = {sensor for sensor, until in caught_up.items() if now - until < self._pipeline.join.wait}
        ahead = self.ahead()
        for number in {partition.number for partition in ahead}:
            paused = {partition.stream for partition in ahead if partition.number == number} - drained
            if len(paused) > 1 and paused | drained == set(self._sensors):
                lane = np.array([partition.number == number for partition in self._partitions])
                stuck = rows[(lane[self._arrivals["partition"][rows]] & self._table.reported[rows]).any(axis=1)]
                stuck = stuck[np.argsort(self._table.flows.sent[stuck], kind="stable")]
                alike = stuck[(self._table.reported[stuck, None] == self._table.reported[stuck[:1]]).all(axis=(1, 2))]
                return np.asarray(alike[: len(alike) // 2 + 1])
        return rows[:0]

    def _rows_of(self, ids: list[str], epoch: int, now: float) -> Ints:
        """Each connection's row, which is made if need be, or -1 if it has been scored."""
        found = np.fromiter(map(self._rows.get, ids, repeat(-1)), int, len(ids))
        absent = list(compress(ids, (found < 0).tolist()))
        if new := list(dict.fromkeys(compress(absent, (~self._scored.holds(absent)).tolist()))):
            if len(new) > len(self._free):
                self._grow(max(len(new), len(self._table) // 2))
            rows = self._free[: -len(new) - 1 : -1]
            del self._free[-len(new) :]
            self._rows.update(zip(new, rows, strict=True))
            at = np.array(rows)
            self._table.ids[at] = new
            self._arrivals["since"][at], self._arrivals["epoch"][at], self._arrivals["new"][at] = now, epoch, False
            found[found < 0] = at if len(new) == len(absent) else list(map(self._rows.get, absent, repeat(-1)))
        return found

    def _fill(self, rows: Ints, sensor: int, records: Batch) -> None:
        table, (numbers, categories) = self._table, self._pipeline.spans[self._sensors[sensor]]
        table.numbers[rows, numbers] = records.numbers[:, numbers]
        table.categories[rows, categories] = records.categories[:, categories]
        table.reported[rows, sensor] = True
        if records.absent is not None:
            absent = np.zeros((len(table), records.absent.shape[1]), bool) if table.absent is None else table.absent
            absent[rows] |= records.absent
            self._table = replace(table, absent=absent)
        for name, column in records.flows.set_columns().items():
            given = known(column)
            getattr(table.flows, name)[rows[given]] = column[given]
            self._filled.add(name)

    def _release(self, rows: Ints) -> None:
        table = self._table
        self._scored.add(ids := table.ids[rows].tolist())
        for id_ in ids:
            del self._rows[id_]
        self._waiting -= np.bincount(
            self._arrivals["partition"][rows][table.reported[rows]], minlength=len(self._partitions)
        )
        table.numbers[rows], table.categories.codes[rows], table.reported[rows] = np.nan, 0, False
        if table.absent is not None:
            table.absent[rows] = False
        for name in self._filled:
            getattr(table.flows, name)[rows] = unset(name, len(rows))
        self._free += rows.tolist()

    def _grow(self, more: int) -> None:
        self._free[:0] = range(len(self._table) + more - 1, len(self._table) - 1, -1)
        self._table = Batch.concatenate([self._table, Batch.unset(self._pipeline, [""] * more)])
        self._arrivals = np.concatenate([self._arrivals, np.zeros(more, dtype=self._arrivals.dtype)])
