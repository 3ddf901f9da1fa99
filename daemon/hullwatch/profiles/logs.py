"""A site's connections and the records of its other logs as one run of flows, in their order of arrival.

Detectors key and count them alike, and each record sees only those before it, wherever a batch ends.
"""

from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Bools, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import NO_EVENTS, Events, EventTable, Handshakes, Lookups, Requests
from hullwatch.data.flows import Flows
from hullwatch.features.names import domain_of

CONN = "conn"
ORDER = ("tls", "http", "files", "dns", "logins", "smb", "rpc", "alerts")
"""Where arrival is unknown. What shows a name in use, or a host's role, comes before what asks about it."""
HEADER_BYTES = 400
"""Of a usual HTTP request. Sensors log only the body's size."""

Table = TypeVar("Table", bound=EventTable)


class Logs:
    """Which log each record is from."""

    def __init__(self, connections: int, events: Events = NO_EVENTS) -> None:
        self.events, tables = events, {name: table for name in ORDER if (table := events.tables()[name])}
        self.order = _arrival(connections, list(tables.values()))
        """Takes the rows of the connections, followed by those of each table, into the order of arrival."""
        self.unplaced = sum(int(np.isnan(table.after).sum()) for table in tables.values())
        """So many records at the start came in an unknown order."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        ends = np.cumsum([connections, *map(len, tables.values())])
        self.rows: dict[str, Ints] = dict(zip((CONN, *tables), np.split(places, ends[:-1]), strict=True))
        """By log: the place of each row of its table."""
        self._masks: dict[tuple[str, ...], Bools] = {}

    def __len__(self) -> int:
        return len(self.order)

    def has(self, *names: str) -> bool:
        return any(len(self.rows.get(name, ())) for name in names)

    def only(self, *names: str) -> bool:
        return all(name in names or not len(rows) for name, rows in self.rows.items())

    def of(self, *names: str) -> Bools:
        """The records of these logs."""
        if names not in self._masks:
            self._masks[names] = mask = np.zeros(len(self), bool)
            for name in self.rows.keys() & names:
                mask[self.rows[name]] = True
        return self._masks[names]

    @overload
    def spread(self, name: str, column: Categorical) -> Categorical: ...
    @overload
    def spread(self, name: str, column: NDArray[Any]) -> NDArray[Any]: ...
    def spread(self, name: str, column: Categorical | NDArray[Any]) -> Categorical | NDArray[Any]:
        """From a value for each row of a log's table to one for every record. The others get zero, or no text."""
        if isinstance(column, Categorical):
            return Categorical(self.spread(name, column.codes), column.values)
        found = np.zeros(len(self), column.dtype)
        found[self.rows.get(name, slice(0))] = column
        return found

    def table(self, name: str, kind: type[Table]) -> Table:
        """A log's own columns, spread. Those that all logs have are unset, since the flows hold them."""
        table, own = (
            self.events.tables()[name],
            kind.__dataclass_fields__.keys() - EventTable.__dataclass_fields__.keys(),
        )
        return kind.of(len(self), {column: self.spread(name, getattr(table, column)) for column in own})

    def flows(self, connections: Flows) -> Flows:
        if self.only(CONN):
            return connections
        others = (as_flows(self.events.tables()[name]) for name in self.rows if name != CONN)
        return Flows.concatenate([connections, *others]).take(self.order)


def _arrival(connections: int, tables: list[EventTable]) -> Ints:
    if not tables:
        return np.arange(connections)
    after, numbers, times = (
        np.concatenate([getattr(each, name) for each in tables]) for name in ("after", "number", "time")
    )
    unplaced = np.isnan(after)
    if unplaced.any():
        ranks = np.arange(len(tables)).repeat(list(map(len, tables)))
        after, numbers = np.where(unplaced, ranks - len(tables), after), np.where(unplaced, times, numbers)
    events = np.lexsort((numbers, after))
    return np.insert(np.arange(connections), after[events].clip(0, connections).astype(int), connections + events)


def as_flows(table: EventTable) -> Flows:
    """Each is marked as ongoing, so that it counts as no connection."""
    ends = ("site", "source_ip", "source_port", "destination_ip", "destination_port")
    columns = {name: getattr(table, name) for name in ends} | {"start": table.time, "ongoing": np.ones(len(table))}
    columns["transport"] = Categorical.full(len(table), "udp" if isinstance(table, Lookups) else "tcp")
    if isinstance(table, Lookups):
        columns["query"] = table.query
    elif isinstance(table, Handshakes):
        columns["domain"] = table.server_name.map(domain_of)
    elif isinstance(table, Requests):
        columns |= {
            "domain": table.host.map(domain_of),
            "source_bytes": HEADER_BYTES + np.nan_to_num(table.request_bytes),
            "destination_bytes": table.response_bytes,
        }
    return Flows.of(len(table), columns)
