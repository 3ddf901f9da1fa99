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
CREATE TABLE IF NOT EXISTS relearn_requests (time REAL);
"""
PARTS = ("anchor", "late", "rolling", "suspects")
COUNTERS = ("first", "count", "seconds", "overdue")
TIMES = ("began", "reached", "latest")


class PackedSample(msgspec.Struct):
    baseline: dict[str, bytes]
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
        data = self._db.value("SELECT data FROM traffic_sample")
        return None if data is None else msgspec.msgpack.decode(data, type=PackedSample)

    def load(self, pipeline: Pipeline) -> TrafficSample:
        from hullwatch.store.connections.packing import unpack_batch  # Most commands need no PyArrow.

        if (packed := self.packed()) is None:
            return TrafficSample.empty(pipeline)
        return TrafficSample(
            BaselineSample(
                **{name: unpack_batch(packed.baseline[name]) for name in PARTS}, seconds=packed.baseline_seconds
            ),
            unpack_batch(packed.previous),
            [unpack_batch(packed.open)],
            [Period(unpack_batch(rows), seconds, first) for rows, seconds, first in packed.closed],
            **stored_times(packed),
            **{name: getattr(packed, name) for name in COUNTERS},
        )

    def save(self, sample: TrafficSample) -> None:
        from hullwatch.store.connections.packing import pack_once

        baseline = sample.baseline
        packed = PackedSample(
            baseline={name: pack_once(getattr(baseline, name)) for name in PARTS},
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
