"""Move the spool into files, merge small files, and delete what is too old or over the budget."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import pyarrow as pa

from hullwatch.store.database import locked
from hullwatch.store.history import HISTORY_LOCK
from hullwatch.store.history.history import History
from hullwatch.store.history.parts import FULL_ROWS, Part, Place, as_parquet, current
from hullwatch.store.history.spool import FOLDER_DIGITS

MIN_MERGED_FILES = 10
MAX_MERGED_FILES = 1000
MIN_GROWTH = 4
"""A file is written again only together with so many times its rows, so that each row is written few times."""
QUIET_SECONDS = 600
"""After so long without a row, as when its day is over, all of a partition's small files are merged."""
LISTING_SECONDS = 3600

log = logging.getLogger(__name__)


class Archiver:
    """One for a state folder, in the process that holds its lock. It may be killed between any two lines."""

    def __init__(self, history: History, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """`may_go_on` is asked before each file is written."""
        self._may_go_on = may_go_on
        self._history, self._spool = history, history.spool
        self._files: list[Part] = []
        """This folder's."""
        self._others: list[Part] = []
        """Those of other folders that hold blocks which came here with their site."""
        self._next_listing, self._writer = 0.0, self._spool.writer

    def step(self) -> None:
        """Raises OSError while the place is away or full. The rows then wait in the spool, within the budget."""
        with locked(self._history.folder.with_name(HISTORY_LOCK)):
            try:
                place = self._history.shared or self._history.local
                writer, ready = self._spool.writer, self._spool.parts(with_held=False)
                # When a site has moved, two scorers may write the same blocks. The last of them deletes the copy.
                has_moved = any(each != writer for each in (self._writer, *(part.writer for part in ready)))
                if has_moved or time.time() >= self._next_listing:
                    self._list(place, ready)
                self._trim(self._files)  # It may make room on a full disk.
                self._empty_spool(place, ready)
                # Rows take several times the room while they wait, so they must not push files out.
                self._trim(self._files)
                self._trim(self._waiting(self._spool.parts()))
                if has_moved:
                    self._list(place, ready)
                    self._writer = writer
                self._merge(place)
            except OSError:
                self._next_listing = 0.0  # A write that seemed to fail may have succeeded.
                self._trim(self._spool.parts())
                raise

    def sizes(self) -> tuple[int, int]:
        """The bytes in files, and those that wait."""
        return sum(part.size for part in self._files), sum(part.size for part in self._spool.parts())

    def _list(self, place: Place, spooled: Sequence[Part]) -> None:
        """It also deletes what a kill left over, and what has expired of writers that may be gone."""
        history, series = self._history, {part.series for part in spooled}
        history.folder.mkdir(mode=0o700, exist_ok=True)
        place.delete_partial_files(self._writer[:FOLDER_DIGITS])
        for part in history.local.parts() if history.shared else ():
            place.write(part, history.local.fetch(part))
            history.local.delete(part)
        files = current(listed := place.parts())
        self._files = [part for part in files if not history.shared or self._spool.is_own(part) or self._is_old(part)]
        self._others = [part for part in files if part.series in series and not self._spool.is_own(part)]
        self._delete(list({*listed} - {*files}))
        self._next_listing = time.time() + LISTING_SECONDS

    def _waiting(self, spooled: list[Part]) -> list[Part]:
        """Rows that a file holds already, after a kill, leave the spool."""
        waiting = [part for part in current(self._files + self._others + spooled) if not part.place]
        self._spool.remove(list({*spooled} - {*waiting}))
        return waiting

    def _empty_spool(self, place: Place, ready: Sequence[Part]) -> None:
        if waiting := self._waiting(list({*ready} & {*self._spool.parts()})):
            # The checkpoint must reach the disk first. A power cut would else have these records read again.
            with self._history.folder.with_name("recent").joinpath("recent.db-wal").open("rb") as journal:
                os.fsync(journal.fileno())
        for run in _runs([part for part in waiting if self._spool.is_own(part)]):
            self._rewrite(place, run)
        for part in waiting:  # One by one, so that any file of their own writer's holds all of one or none.
            if not self._spool.is_own(part):
                self._rewrite(place, [part])

    def _merge(self, place: Place) -> None:
        self._files = current(self._files)
        for run in list(_runs([part for part in self._files if self._spool.is_own(part)])):
            is_final = sum(part.rows for part in run) >= FULL_ROWS or run[-1].last / 1e3 < time.time() - QUIET_SECONDS
            while not is_final and run and MIN_GROWTH * run[0].rows > sum(part.rows for part in run[1:]):
                run = run[1:]
            if len(run) >= (2 if is_final else MIN_MERGED_FILES):
                self._rewrite(place, run)

    def _rewrite(self, place: Place, run: Sequence[Part]) -> None:
        if not self._may_go_on():
            return
        tables = []
        for part in run:
            try:
                tables.append(self._history.read(part))
            except (pa.ArrowInvalid, OSError) as error:
                if not self._history.is_damaged(part, error):
                    raise
                log.error("%s: damaged, so its %d connections leave the history: %s", part.name, part.rows, error)
                self._delete([part])
                return
        data, rows = as_parquet(tables), sum(part.rows for part in run)
        start, end = min(part.start for part in run), max(part.end for part in run)
        merged = replace(run[0], last=run[-1].last, start=start, end=end, rows=rows, size=len(data), place=place)
        place.write(merged, data)
        self._delete(run)
        self._files.append(merged)

    def _trim(self, parts: list[Part]) -> None:
        gone = [part for part in parts if self._is_old(part)]
        kept = sorted({*parts} - {*gone}, key=attrgetter("day", "last"), reverse=True)
        excess = sum(part.size for part in kept) - (self._history.settings.megabytes << 20)
        while excess > 0:
            gone.append(kept.pop())
            excess -= gone[-1].size
        if gone:
            until = max(min(part.end + 1, part.last // 1000) for part in gone)
            self._history.trimmed_until.set(max(self._history.trimmed_until.get(), until))
            self._delete(gone)

    def _is_old(self, part: Part) -> bool:
        """By when it was stored, so that old logs can be searched too, and a wrong timestamp deletes nothing."""
        return part.last / 1000 < time.time() - self._history.settings.days * 86_400

    def _delete(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if part.place:
                part.place.delete(part)
        self._spool.remove([part for part in parts if not part.place])
        gone = {part for part in parts if part.place}
        self._files = [part for part in self._files if part not in gone]


def _runs(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """Small parts that follow each other in one series, cut where they would fill a file."""
    for _, series in groupby(parts, attrgetter("series")):
        run, rows = list[Part](), 0
        for part in series:
            if run and (part.is_full or rows >= FULL_ROWS or len(run) == MAX_MERGED_FILES):
                yield run
                run, rows = [], 0
            if not (part.is_full and part.place):
                run, rows = [*run, part], rows + part.rows
        if run:
            yield run
