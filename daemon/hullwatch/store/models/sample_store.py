"""The learner's traffic sample on disk, and the request to learn the baseline anew."""

from typing import Any

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.learning.baseline import BaselineSample, Period
from hullwatch.learning.traffic_sample import TrafficSample
from hullwatch.store.database import Database

SCHEMA = """
CREATE TABLE IF NOT EXISTS traffic_sample (data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS baseline_anchor (data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS relearn_requests (time REAL);
"""
PARTS = ("anchor", "late", "rolling", "suspects")
COUNTERS = ("first", "count", "seconds", "overdue")
TIMES = ("began", "reached", "latest")


class PackedSample(msgspec.Struct):
    baseline: dict[str, bytes]
    """Since 0.3.0 the anchor is stored apart, because it is the largest part and rarely changes."""
    baseline_seconds: float
    previous: bytes
    open: bytes
    closed: list[tuple[bytes, float, bool]]
    first: bool
    count: int
    seconds: float
    began: list[float] | float
    overdue: int
    latest: list[float]
    reached: list[float] = []


def stored_times(stored: object) -> dict[str, Any]:
    """Before 0.3.0, `began` was one time, or not a number."""
    times = {name: np.atleast_1d(getattr(stored, name)) for name in TIMES}
    return {name: each[~np.isnan(each)] for name, each in times.items()}


class SampleStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def packed(self) -> PackedSample | None:
        row = self._db.execute("SELECT data, (SELECT data FROM baseline_anchor) FROM traffic_sample").fetchone()
        if row is None:
            return None
        packed = msgspec.msgpack.decode(row[0], type=PackedSample)
        packed.baseline.setdefault("anchor", row[1])
        return packed

    def load(self, pipeline: Pipeline) -> TrafficSample:
        from hullwatch.store.connections.packing import unpack_once  # Most commands need no PyArrow.

        if (packed := self.packed()) is None:
            return TrafficSample.empty(pipeline)
        return TrafficSample(
            BaselineSample(
                **{name: unpack_once(packed.baseline[name]) for name in PARTS}, seconds=packed.baseline_seconds
            ),
            unpack_once(packed.previous),
            [unpack_once(packed.open)],
            [Period(unpack_once(rows), seconds, first) for rows, seconds, first in packed.closed],
            **stored_times(packed),
            **{name: getattr(packed, name) for name in COUNTERS},
        )

    def save(self, sample: TrafficSample) -> None:
        from hullwatch.store.connections.packing import pack_once

        baseline = sample.baseline
        packed = PackedSample(
            baseline={name: pack_once(getattr(baseline, name)) for name in PARTS if name != "anchor"},
            baseline_seconds=baseline.seconds,
            previous=pack_once(sample.previous),
            open=pack_once(sample.rows()),
            closed=[(pack_once(period.rows), period.seconds, period.first) for period in sample.closed],
            **{name: getattr(sample, name).tolist() for name in TIMES},
            **{name: getattr(sample, name) for name in COUNTERS},
        )
        with self._db.transaction():
            revision = self._db.execute("INSERT INTO traffic_sample VALUES (?)", (msgspec.msgpack.encode(packed),))
            self._db.execute("DELETE FROM traffic_sample WHERE rowid < ?", (revision.lastrowid,))
            if not self._db.value("SELECT data = ? FROM baseline_anchor", anchor := pack_once(baseline.anchor)):
                self._db.execute("REPLACE INTO baseline_anchor (rowid, data) VALUES (1, ?)", (anchor,))

    def revision(self) -> int:
        """Counts the saves."""
        return int(self._db.value("SELECT coalesce(max(rowid), 0) FROM traffic_sample"))

    def request_relearning(self, now: float) -> None:
        self._db.execute("INSERT INTO relearn_requests VALUES (?)", (now,))

    def relearn_if_requested(self, sample: TrafficSample) -> bool:
        if not self._db.value("SELECT count(*) FROM relearn_requests"):
            return False
        with self._db.transaction():
            self._db.execute("DELETE FROM relearn_requests")
            sample.restart(first=True)
            self.save(sample)
        return True
