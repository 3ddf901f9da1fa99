"""The part of the traffic sample that changes with every record, kept in the checkpoint beside the input positions.

`SampleStore` has the whole sample as it was at the last refresh of the baseline. This has what happened since.
"""

from dataclasses import replace

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.learning.baseline import Period
from hullwatch.learning.traffic_sample import TrafficSample
from hullwatch.store.connections.batch_list import BatchList
from hullwatch.store.models.sample_store import COUNTERS, TIMES, stored_times
from hullwatch.store.state import State


class SampleCounters(msgspec.Struct):
    revision: int
    """That of the stored sample which this continues."""
    closed: list[tuple[float, bool]]
    latest: list[float]
    first: bool
    count: int
    seconds: float
    began: list[float] | float
    overdue: int
    reached: list[float] = []


class SampleCheckpoint:
    def __init__(self, pipeline: Pipeline, state: State) -> None:
        self._pipeline, self._db, self._stored = pipeline, state.recent_db, state.sample
        self._db.execute("CREATE TABLE IF NOT EXISTS sample_counters (data BLOB NOT NULL)")
        self._open, self._periods = BatchList(self._db, "open period"), BatchList(self._db, "earlier periods")
        self._saved = b""

    def load(self) -> TrafficSample:
        sample, self._saved = self._stored.load(self._pipeline), self._db.value("SELECT data FROM sample_counters")
        counters = msgspec.msgpack.decode(self._saved, type=SampleCounters) if self._saved else None
        if counters is None or counters.revision != self._stored.revision():
            return sample
        previous, *closed = self._periods.load()
        return replace(
            sample,
            previous=previous,
            parts=self._open.load(),
            closed=[Period(rows, *facts) for rows, facts in zip(closed, counters.closed, strict=True)],
            **stored_times(counters),
            **{name: getattr(counters, name) for name in COUNTERS},
        )

    def save(self, sample: TrafficSample) -> None:
        """Call inside the checkpoint's transaction."""
        counters = SampleCounters(
            self._stored.revision(),
            [(period.seconds, period.first) for period in sample.closed],
            **{name: getattr(sample, name).tolist() for name in TIMES},
            **{name: getattr(sample, name) for name in COUNTERS},
        )
        if (data := msgspec.msgpack.encode(counters)) != self._saved:
            self._db.execute("REPLACE INTO sample_counters (rowid, data) VALUES (1, ?)", (data,))
            self._open.save(sample.parts)
            self._periods.save([sample.previous, *(period.rows for period in sample.closed)], merged=False)
            self._saved = data
