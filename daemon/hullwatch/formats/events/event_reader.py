"""One stream's records of other logs, as the tables of `data/events.py`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hullwatch.data.arrays import Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import Events, EventTable, Handshakes, Lookups
from hullwatch.features.names import Placed
from hullwatch.features.recent_facts import RecentFacts
from hullwatch.formats.events.event_log import EventLog
from hullwatch.formats.events.spellings import SPELLINGS
from hullwatch.formats.flow_columns import epoch_seconds
from hullwatch.formats.limits import MAX_EVENT_TEXT
from hullwatch.formats.schema.rows import Parsed, Rows

ANSWER_SECONDS = 30
MAX_WAITING = 50_000


class EventReader:
    def __init__(self, logs: Sequence[EventLog]) -> None:
        self._logs, self._memory = logs, defaultdict[str, RecentFacts](RecentFacts)
        self._queries, self._lines = WaitingQueries(), 0

    def read(self, parsed: Parsed, connections: Ints | None = None) -> tuple[Events, list[Placed]]:
        """The events that are now whole, and every record at its place. Call it once for all records, in order.

        With the places of the `connections`, each event says where among them it came.
        """
        placed: list[Placed] = []
        whole: list[EventTable] = []
        for log in (log for log in self._logs if log in parsed.parts):
            for kind, rows in log.tables(parsed.rows(log), self._memory):
                if rows:
                    placed.append((table := _table(kind, rows), rows.places))
                    if connections is not None:
                        after, number = connections.searchsorted(rows.places), self._lines + rows.places
                        table = replace(table, after=after.astype(float), number=number.astype(float))
                    whole.append(self._queries.pair(table, rows) if log.tag else table)
        self._lines += len(parsed.places)
        return Events.of([*whole, self._queries.unanswered()]), placed

    def flush(self) -> Events:
        """At the end of the input."""
        self._queries.clock = np.inf
        return Events.of([self._queries.unanswered()])


class WaitingQueries:
    """Suricata logs a DNS query and its answer apart. The answer repeats the query, so that is kept only if none comes.

    Only later records end the wait. So a restart, which reads the last records again, finds the same queries waiting.
    """

    def __init__(self) -> None:
        self._queries, self._keys, self.clock = Lookups.of(0), np.zeros(0, np.uint64), -np.inf
        self._paired: list[EventTable] = []
        """Since the last call of `unanswered`."""

    def pair(self, table: EventTable, rows: Rows) -> EventTable:
        """The table without its queries."""
        self.clock = np.fmax.reduce(table.time, initial=self.clock)
        self._paired.append(table)
        if not isinstance(table, Lookups):
            return table
        keys, is_query = rows.columns["exchange"], rows.columns["is_query"]
        waiting = np.append(self._keys, keys[is_query])
        is_open = ~np.isin(waiting, keys[~is_query])
        self._queries = Lookups.concatenate([self._queries, table.take(is_query)]).take(is_open)
        self._keys = waiting[is_open]
        return table.take(~is_query)

    def unanswered(self) -> Lookups:
        tables, self._paired = self._paired, []
        waits = self._queries.time > self.clock - ANSWER_SECONDS
        waits[:-MAX_WAITING] = False
        if waits.all():
            return Events().dns
        given_up, self._queries, self._keys = self._queries.take(~waits), self._queries.take(waits), self._keys[waits]
        return _at_end_of_wait(given_up, tables) if tables else given_up


def _at_end_of_wait(queries: Lookups, tables: Sequence[EventTable]) -> Lookups:
    """Each takes the place of the record that ended its wait."""
    columns = np.concatenate([(each.number, each.after, each.time) for each in tables], axis=1)
    numbers, after, times = columns[:, columns[0].argsort(kind="stable")]
    ends = (np.fmax.accumulate(times) - ANSWER_SECONDS).searchsorted(queries.time)
    ends = np.maximum(ends, numbers.searchsorted(queries.number)).clip(max=len(numbers) - 1)
    return replace(queries, after=after[ends], number=numbers[ends])


def _table(kind: type[EventTable], rows: Rows) -> EventTable:
    columns = {name: rows.columns[name] for name in kind.__dataclass_fields__ if name in rows.columns}
    for name, column in columns.items():
        if isinstance(column, Categorical):
            column = column.map(spell) if (spell := SPELLINGS.get(kind, {}).get(name)) else column.compact()
            is_long = max(map(len, column.values)) > MAX_EVENT_TEXT
            columns[name] = column.map(lambda text: text[:MAX_EVENT_TEXT]) if is_long else column
    for name in {"source_port", "destination_port"} & columns.keys():
        columns[name] = np.where((columns[name] >= 0) & (columns[name] <= 65535), columns[name], np.nan)
    table = kind.of(len(rows), columns | {"time": epoch_seconds(columns["time"])})
    if isinstance(table, Handshakes):
        subject, issuer = Categorical.stack(len(table), [table.subject, table.issuer]).codes.T
        return replace(table, self_signed=np.where((subject > 0) & (issuer > 0), subject == issuer, table.self_signed))
    return table
