"""Join the sensors' records by id. Waiting connections are rows of one table of arrays."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import compress, repeat
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Ints, id_column
from hullwatch.data.batch import Batch
from hullwatch.data.flows import COLUMN_TYPES, Flows, known, unset
from hullwatch.transport.interfaces import Age, Partition
from hullwatch.transport.recent_set import RecentSet

LIMIT = 100_000
"""How many records of one sensor may wait, and so how far the sensors' orders may differ."""


def _flow_names(pipeline: Pipeline) -> list[str]:
    """The flow columns that may have values. A table has only its times, and what `records.context` maps."""
    mapped = {"sent", "start", "end", *pipeline.records.context}
    if mapped & {"icmp_type", "icmp_code"}:
        mapped |= {"source_port", "destination_port"}
    return [name for name in COLUMN_TYPES if name in mapped or pipeline.records.format != "table"]


class SensorJoin:
    def __init__(self, pipeline: Pipeline, partitions: Collection[Partition], limit: int = LIMIT) -> None:
        self._pipeline, self._partitions, self._limit = pipeline, list(partitions), limit
        self._sensors = list(pipeline.sensors)
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._table = self._nothing = Batch.unset(pipeline)
        """Its ids and its flows are not used."""
        self._ids = np.empty(0, object)
        """The keys of `_rows` themselves, so that they need not be made and hashed again."""
        self._flow_names = _flow_names(pipeline)
        self._flows: dict[str, Any] = {}
        """Only the flow columns that some sensor has given, which are usually few."""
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
            return self._nothing
        sensor, origin = self._sensors.index(partition.stream), self._partitions.index(partition)
        rows = self._rows_of(ids := records.ids.tolist(), epoch, now)
        fresh = np.flatnonzero(rows >= 0)
        fresh = fresh[~self._table.reported[rows[fresh], sensor]]
        if len(set(ids)) < len(ids):
            fresh = fresh[np.sort(np.unique(rows[fresh], return_index=True)[1])]
        rows = rows[fresh]
        self.late += (len(records) - len(rows)) * (age is Age.NEW)
        self._fill(rows, sensor, records if len(fresh) == len(records) else records.take(fresh))
        self._arrivals["new"][rows] |= age is Age.NEW
        self._arrivals["partition"][rows, sensor] = origin
        self._arrivals["place"][rows, sensor] = self._read[origin] + fresh
        self._read[origin] += len(records)
        self._waiting[origin] += len(rows)

        whole = rows[self._table.reported.take(rows, 0).all(axis=1)]
        if not len(whole):
            return self._nothing
        arrivals = self._arrivals.take(whole)
        np.maximum.at(self._joined, arrivals["partition"].ravel(), arrivals["place"].ravel())
        connections = self._take(whole[arrivals["new"]])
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
        connections = self._take(expired)
        for silent_in, (numbers, categories) in zip(
            ~connections.reported.T, self._pipeline.spans.values(), strict=True
        ):
            # Those cells still hold the last connection that had the row.
            connections.numbers[silent_in, numbers], connections.categories.codes[silent_in, categories] = np.nan, 0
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
        return self._take(np.fromiter(self._rows.values(), int, len(self._rows)))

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
                stuck = stuck[np.argsort(self._flows["sent"][stuck], kind="stable")]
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
            self._ids[at] = new
            self._arrivals["since"][at], self._arrivals["epoch"][at], self._arrivals["new"][at] = now, epoch, False
            found[found < 0] = at if len(new) == len(absent) else list(map(self._rows.get, absent, repeat(-1)))
        return found

    def _fill(self, rows: Ints, sensor: int, records: Batch) -> None:
        table, (numbers, categories) = self._table, self._pipeline.spans[self._sensors[sensor]]
        table.numbers[rows, numbers] = records.numbers[:, numbers]
        if categories.start < categories.stop:
            table.categories[rows, categories] = records.categories[:, categories]
        table.reported[rows, sensor] = True
        if records.absent is not None:
            absent = np.zeros((len(table), records.absent.shape[1]), bool) if table.absent is None else table.absent
            absent[rows] |= records.absent
            self._table = replace(table, absent=absent)
        for name, column in records.flows.set_columns(self._flow_names).items():
            if name not in self._flows:
                self._flows[name] = unset(name, len(table))
            if (given := known(column)).all():
                self._flows[name][rows] = column
            else:
                self._flows[name][rows[given]] = column[given]

    def _take(self, rows: Ints) -> Batch:
        table, flows = self._table, Flows.of(len(rows), {name: column[rows] for name, column in self._flows.items()})
        features = table.numbers.take(rows, 0), table.categories[rows], table.reported.take(rows, 0)
        absent = None if table.absent is None else table.absent[rows]
        return Batch(id_column(self._ids[rows].tolist()), *features, flows, absent)

    def _release(self, rows: Ints) -> None:
        table = self._table
        self._scored.add(ids := self._ids[rows].tolist())
        for id_ in ids:
            del self._rows[id_]
        self._waiting -= np.bincount(
            self._arrivals.take(rows)["partition"][table.reported.take(rows, 0)], minlength=len(self._partitions)
        )
        table.reported[rows] = False
        if table.absent is not None:
            table.absent[rows] = False
        for name, column in self._flows.items():
            column[rows] = unset(name, len(rows))
        self._free += rows.tolist()

    def _grow(self, more: int) -> None:
        self._free[:0] = range(len(self._table) + more - 1, len(self._table) - 1, -1)
        blank = replace(Batch.unset(self._pipeline, [""] * more), flows=self._nothing.flows)
        self._table, self._ids = Batch.concatenate([self._table, blank]), np.append(self._ids, np.empty(more, object))
        for name, column in self._flows.items():
            self._flows[name] = (COLUMN_TYPES[name] or np).concatenate([column, unset(name, more)])
        self._arrivals = np.concatenate([self._arrivals, np.zeros(more, dtype=self._arrivals.dtype)])
