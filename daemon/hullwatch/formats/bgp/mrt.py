"""MRT update dumps in, one record a minute out."""

import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import strings
from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.features.bgp_ratios import measured
from hullwatch.formats.bgp.minutes import Minute, Routes, Update
from hullwatch.formats.bgp.mrt_dump import HEADER, Record, read_dump
from hullwatch.formats.decoded import Decoded, Reject
from hullwatch.formats.files.sources import open_log

LONGEST_SILENCE = 24 * 60
"""In minutes. A file that starts later than this after the last one begins a new series."""
CHUNK = 1000


def is_mrt(path: str) -> bool:
    """Whether a file is binary, as an MRT header with its zero bytes is and a table is not."""
    if not Path(path).is_file():
        return False
    try:
        with open_log(path) as file:
            return b"\0" in file.read(HEADER.size)
    except (EOFError, OSError, zlib.error):
        # An archive too damaged to show its start: `read_mrt` says so.
        return True


def read_mrt(pipeline: Pipeline, paths: Sequence[str]) -> Iterator[Decoded]:
    """The measured features of every minute from the first record to the last. A fault comes after what was read."""
    series = Series(pipeline)
    try:
        for path in paths:
            for record, content in read_dump(path):
                series.add(record, content)
                if series.waiting >= CHUNK:
                    yield series.take()
            if series.waiting:
                yield series.take()
    except HullwatchError:
        yield from series.end()
        raise
    yield from series.end()


class Series:
    """The minutes of one collector. Its routes and its open minute carry on from one file to the next."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._names = pipeline, measured(pipeline)
        self._routes = Routes()
        self._open = Minute(self._routes)
        if unknown := [name for name in self._names + pipeline.categories if name not in self._open.features()]:
            raise HullwatchError(f"{pipeline.name}: MRT dumps give no feature {unknown[0]!r}. docs/bgp.md lists them.")
        self._minute: int | None = None
        self._last: Record | None = None
        self._tag = ""
        self._closed: list[tuple[str, int, int, list[float]]] = []
        self._rejects: list[Reject] = []

    @property
    def waiting(self) -> int:
        return len(self._closed) + len(self._rejects)

    def add(self, record: Record, content: Update | str | None) -> None:
        if record is not self._last:
            self._advance(record)
        if isinstance(content, Update):
            self._open.add(content)
        elif content:
            detail = f"a message in or after {record.place} is damaged ({content}), so its minute may count too few."
            self._rejects.append(Reject(record.number, "malformed", detail, ""))

    def take(self) -> Decoded:
        ids, minutes, places, rows = zip(*self._closed, strict=True) if self._closed else ((), (), (), ())
        starts = 60.0 * np.array(minutes)
        batch = Batch.unset(self._pipeline, ids).with_flows(start=starts, end=starts + 60)
        columns = [self._pipeline.numbers.index(name) for name in self._names]
        batch.numbers[:, columns], batch.reported[:] = np.reshape(rows, (-1, len(columns))), True
        rejects, self._closed, self._rejects = tuple(self._rejects), [], []
        return Decoded(batch, np.maximum.accumulate(np.array(places, dtype=int)), strings([""] * len(ids)), rejects)

    def end(self) -> Iterator[Decoded]:
        if self._minute is not None and self._last:
            self._close(self._minute, self._last.number)
            yield self.take()

    def _advance(self, record: Record) -> None:
        """Close the minutes before a record's own. A record a little out of order counts in the open one."""
        minute = record.time // 60
        before = minute if self._minute is None else self._minute
        if record.number == 1 and not 0 <= minute - before <= LONGEST_SILENCE:
            self._routes = Routes()
            self._close(before, 1)
            before = minute
        if abs(minute - before) > LONGEST_SILENCE:
            raise HullwatchError(f"{record.place}: the time jumps by over a day. Give each dump as a file of its own.")
        for closing in range(before, minute):
            self._close(closing, record.number)
        if record.number == 1:
            self._tag = sha256(record.body).hexdigest()[:8]
        self._minute, self._last = max(before, minute), record

    def _close(self, minute: int, place: int) -> None:
        features, time = self._open.features(), datetime.fromtimestamp(60 * minute, UTC)
        self._closed.append((f"{time:%Y-%m-%dT%H:%MZ}-{self._tag}", minute, place, [features[n] for n in self._names]))
        self._open = Minute(self._routes)
