"""The history as one process sees it: its own spool and folder, and the place that it shares with others."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, islice, takewhile
from operator import attrgetter
from pathlib import Path

import pyarrow as pa

from hullwatch.config.sections import HistorySettings
from hullwatch.errors import HullwatchError
from hullwatch.store.database import Database, StoredValue
from hullwatch.store.history.ecs_columns import SCHEMA
from hullwatch.store.history.parts import FULL_ROWS, Part, Place, current, parquet_file
from hullwatch.store.history.query import Query
from hullwatch.store.history.spool import Spool

MIN_DAY_SHARE = 0.001
"""Of the busiest day's connections. A day with fewer holds only wrong timestamps or long connections."""


@dataclass(frozen=True)
class Listing:
    parts: list[Part]
    start: float | None
    end: float | None
    """How far the history reaches, or None if it is empty."""
    fault: str = ""
    """Why the shared place is left out."""


class History:
    def __init__(self, db: Database, folder: Path, settings: HistorySettings) -> None:
        self.folder, self.settings, self.spool, self.local = folder, settings, Spool(db), Place(str(folder))
        self.trimmed_until = StoredValue(db, "history trimmed until", 0)

    @cached_property
    def shared(self) -> Place | None:
        try:
            return Place(self.settings.location) if self.settings.location else None
        except pa.ArrowInvalid as error:
            raise HullwatchError(f"history.location: {error}. docs/history.md shows how to write it.") from None

    def listing(self) -> Listing:
        """In the order in which rows move, so that one that moves meanwhile is still seen."""
        spooled, files, fault = self.spool.parts(), self.local.parts() if self.folder.is_dir() else [], ""
        try:
            files += self.shared.parts() if self.shared else []
        except OSError as error:
            fault = f"{self.settings.location.partition('?')[0]} cannot be read: {error}"
        if not (parts := current(files + spooled)):
            return Listing([], None, None, fault)
        days = Counter[int]()
        for part in parts:
            days[part.day] += part.rows
        busy = [part for part in parts if days[part.day] >= MIN_DAY_SHARE * days.most_common(1)[0][1]]
        start, end = min(part.start for part in busy), max(part.end for part in busy) + 1
        return Listing(parts, min(max(start, self.trimmed_until.get()), end), end, fault)

    def read(self, part: Part) -> pa.Table:
        return parquet_file(pa.BufferReader(part.place.fetch(part))).read() if part.place else self.spool.read(part)

    def is_damaged(self, part: Part, error: Exception) -> bool:
        """Whether its bytes can be fetched and still not be read, for PyArrow raises OSError in both cases."""
        if part.place is None:
            return not isinstance(error, FileNotFoundError)
        data = part.place.fetch(part)
        try:
            parquet_file(pa.BufferReader(data)).read()
        except (pa.ArrowInvalid, OSError):
            return True
        return False

    def scan(
        self, query: Query, parts: Sequence[Part], columns: Sequence[str] = SCHEMA.names, threads: int = 1
    ) -> Iterator[pa.Table]:
        """The matches in some parts of a listing, each once, though the daemon merges and deletes meanwhile."""
        upcoming = (part for part in parts if part.place and query.reaches(part) and threads > 1)
        begun: dict[tuple[Part, Place | None], Future[list[pa.Table]]] = {}

        def matches(part: Part) -> list[pa.Table]:
            for each in islice(upcoming, threads + 1 - len(begun)):
                begun[each, each.place] = pool.submit(self._matches, query, each, columns)
            future = begun.pop((part, part.place), None)
            return future.result() if future else self._matches(query, part, columns)

        with ThreadPoolExecutor(threads) as pool:
            yield from self._scan(query, parts, matches)

    def _scan(
        self, query: Query, parts: Sequence[Part], matches: Callable[[Part], list[pa.Table]]
    ) -> Iterator[pa.Table]:
        for series, listed in groupby(parts, attrgetter("series")):
            left, done = list(listed), -1
            while left := [part for part in left if part.first > done]:
                run, found = _next_run(left), list[pa.Table]()
                try:
                    for part in filter(query.reaches, run):
                        found += matches(part)
                except (pa.ArrowInvalid, OSError) as error:
                    if (listing := self.listing()).fault:
                        raise HullwatchError(listing.fault) from None
                    left = [each for each in listing.parts if each.series == series]
                    if any(each.first <= done < each.last for each in left):
                        raise HullwatchError("The history's files are being rewritten. Search again.") from None
                    if any(each == part and each.place is part.place for each in left):
                        place = part.place.location if part.place else self.folder
                        raise HullwatchError(f"{place}/{part.name}: it cannot be read: {error}") from None
                else:
                    done = run[-1].last
                    if found:
                        yield pa.concat_tables(found)

    def _matches(self, query: Query, part: Part, columns: Sequence[str]) -> list[pa.Table]:
        if part.place:
            with part.place.open(part) as source:
                return list(query.of_file(source, columns))
        return list(query.of_table(self.spool.read(part), columns))


def _next_run(parts: list[Part]) -> list[Part]:
    """Small parts may become one file, so either all of them are read or none. Only a long spool needs the limit."""
    small = list(takewhile(lambda part: not (part.is_full and part.place), parts))
    return small[: sum(rows <= 4 * FULL_ROWS for rows in accumulate(part.rows for part in small))] or parts[:1]
