"""Questions to the history, as the command and the console ask them, and their answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import ceil, inf
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.incidents.activity import Histogram
from hullwatch.store.daemon_status import Role, read_status
from hullwatch.store.history import query as q
from hullwatch.store.history.ecs_columns import (
    DESTINATION,
    DOMAIN,
    DUPLICATE,
    ID,
    ONGOING,
    PORT,
    QUERY,
    RECEIVED,
    SENT,
    SOURCE,
    TIME,
    seconds_of,
)
from hullwatch.store.history.parts import FILE_SCHEMA, site_folder
from hullwatch.store.site_names import DEFAULT_SITE
from hullwatch.store.state import State
from hullwatch.text import listed, moment
from hullwatch.triage.search_terms import Term, networks_in, terms
from hullwatch.triage.wording import parse_time

MAX_TERMS = 20
THREADS = 2
TIMELINE_BARS = 60
MAX_PAIRS = 200_000
"""Beyond so many, the pairs with the fewest connections are left out, so that memory stays bounded."""
PAIR = [SOURCE, DESTINATION, DOMAIN, PORT]
TOTALS = {"first": "min", "last": "max", "connections": "sum", "sent": "sum", "received": "sum"}
TOTALS |= {"most_sent": "max", "most_received": "max"}
SECONDS = "%Y-%m-%d %H:%M:%S"


@dataclass(frozen=True)
class Pair:
    """What a source did with one destination, under one name and on one port."""

    source: str
    destination: str
    name: str
    """For DNS it is what was asked for, and not the resolver's own."""
    port: int | None
    first: float
    last: float
    connections: int
    """Those that have ended. Like the bytes, it leaves out duplicates and reports on open ones."""
    sent: int
    received: int
    """If none has ended, the bytes are those of the largest report."""


@dataclass(frozen=True)
class Talkers:
    pairs: list[Pair]
    """One page of them, the most connections first."""
    count: int
    records: int
    is_cut: bool
    timeline: Histogram


def query_of(
    text: str = "", address: str = "", name: str = "", port: int | None = None, since: str = "", until: str = ""
) -> q.Query:
    conditions = [_condition(term) for term in terms(text)]
    if address:
        if [term.kind for term in terms(address)] not in (["address"], ["range"]):
            raise HullwatchError(f"{address!r} is not an address or a network. Write 10.0.0.7 or 10.0.0.0/24.")
        conditions.append(_condition(terms(address)[0]))
    if name:
        if len(found := terms(name)) != 1 or "*" in found[0].text:
            raise HullwatchError(f"{name!r} is no name. Write host.example.com, or *.example.com for those below one.")
        kind, wanted = found[0].kind, found[0].text.lower()
        conditions.append(q.name_is(wanted, itself=kind != "below", below=kind == "below", columns=q.NAMES + q.DEVICE))
    if port is not None:
        conditions.append(q.port_is(port))
    if len(conditions) > MAX_TERMS or (text.strip() and not terms(text)):
        raise HullwatchError(f"Search for 1 to {MAX_TERMS} words. A threat list can hold more.")
    start, end = parse_time(since) if since else -inf, parse_time(until, end_of_day=True) if until else inf
    if start >= end:
        raise HullwatchError(f"The period from {since} until {until} ends before it begins.")
    return q.Query(conditions, start, end)


def _condition(term: Term) -> q.Condition:
    text = term.text
    match term.kind:
        case "address":
            return q.address_is(text)
        case "range":
            return [match for network in networks_in(text) for match in q.address_is(network)]
        case "pattern":
            return q.text_like(text)
        case "name" | "below":
            return q.name_is(text, itself=term.kind == "name", below=True, columns=q.NAMES + q.DEVICE)
        case "mac":
            return q.name_is(text, columns=q.DEVICE)
        case "port":
            return q.port_is(int(text)) + q.id_is(text)
        case "community_id":
            return q.community_id_is(text)
    return q.name_holds(text) + q.id_is(text) + q.reports_on(text)


class Search:
    def __init__(self, pipeline: Pipeline, state: State, query: q.Query) -> None:
        self._pipeline, self._state, self.query, self.listing = pipeline, state, query, state.history.listing()

    @cached_property
    def period(self) -> tuple[float, float] | None:
        """As much of the query's as the history covers."""
        if self.listing.start is None or self.listing.end is None:
            return None
        start, end = max(self.listing.start, self.query.since), min(self.listing.end, self.query.until)
        return (start, end) if start < end else None

    def reach(self) -> str:
        """What every answer says of itself."""
        start, end = self.listing.start, self.listing.end
        if start is None or end is None:
            return "The history holds no connections."
        return f"The history reaches from {moment(start, SECONDS)} to {moment(end, SECONDS)} UTC."

    def nothing(self) -> str:
        if not self.period:
            return "The history does not cover this period."
        start, end = (moment(each, SECONDS) for each in self.period)
        said = f"Nothing found from {start} to {end} UTC{', in what could be searched' * bool(self.gaps)}."
        return said + " A connection must match all that was asked for." * (len(self.query.conditions) > 1)

    @cached_property
    def gaps(self) -> str:
        """What could not be searched, or the empty string."""
        if self.listing.fault:
            return f"Only this state folder was searched, since {self.listing.fault}"
        status = read_status(self._state.path)
        scorers = status.scorers if status else ()
        held = {part.partition.partition("/")[0] for part in self.listing.parts}
        sites = {*self._state.incidents.sites(), *(site.name for scorer in scorers for site in scorer.sites)}
        if status and status.role != Role.ALL:  # Its scorers may be away.
            sites |= self._state.sites.expected(self._pipeline)
        # The default site is shown by the pipeline's name.
        held |= {site_folder(self._pipeline.name)} if site_folder(DEFAULT_SITE) in held else set()
        lacking = sorted({site or self._pipeline.name for site in sites if site_folder(site) not in held})
        notes = [f"It lacks {listed(lacking, 20)}."] * bool(lacking)
        if not self._pipeline.history.location and status and (scorers or status.role == Role.TRAINER):
            notes.append("Separate scorers keep their own history, until history.location names a place for all.")
        return " ".join(notes)

    def tables(self, columns: Sequence[str] = FILE_SCHEMA.names) -> Iterator[pa.Table]:
        """Day by day, and in order of time within each table."""
        parts = sorted(self.listing.parts, key=attrgetter("day"))
        return (table.sort_by(TIME) for table in self._state.history.scan(self.query, parts, columns))

    def latest(self, limit: int, offset: int = 0, columns: Sequence[str] = FILE_SCHEMA.names) -> pa.Table:
        """A page, the newest first. It reads only the days that it needs."""
        found = FILE_SCHEMA.empty_table().select(columns)
        order = [(name, "descending") for name in (TIME, ID) if name in columns]
        for _, parts in groupby(sorted(self.listing.parts, key=lambda part: -part.day), attrgetter("day")):
            for table in self._state.history.scan(self.query, list(parts), columns, THREADS):
                found = pa.concat_tables([found, table])
                found = found.take(pc.select_k_unstable(found, offset + limit, order))
            if len(found) == offset + limit:
                break
        return found.slice(offset)

    def talkers(self, limit: int, offset: int = 0) -> Talkers:
        totals, records, is_cut = list[pa.Table](), 0, False
        order = [("connections", "descending"), *((name, "ascending") for name in PAIR)]
        columns = [*PAIR, QUERY, TIME, SENT, RECEIVED, ONGOING, DUPLICATE]
        edges = _bars(*self.period or (0, 1))
        counts = np.zeros(len(edges) - 1, int)
        for table in self._state.history.scan(self.query, self.listing.parts, columns, THREADS):
            counts += np.histogram(seconds_of(table).clip(edges[0], edges[-1]), len(counts), (edges[0], edges[-1]))[0]
            totals.append(_as_pairs(table))
            records += len(table)
            if sum(map(len, totals)) > 2 * MAX_PAIRS:
                whole = _summed(totals).sort_by(order)
                totals, is_cut = [whole.slice(0, MAX_PAIRS)], is_cut or len(whole) > MAX_PAIRS
        timeline = Histogram(edges, counts.tolist())
        if not totals:
            return Talkers([], 0, 0, False, timeline)
        whole = _summed(totals).sort_by(order)
        return Talkers(list(map(_pair, whole.slice(offset, limit).to_pylist())), len(whole), records, is_cut, timeline)


def _bars(start: float, end: float) -> list[float]:
    """Their edges, on whole seconds, so that each can be named as a period."""
    step = ceil((ceil(end) - int(start)) / TIMELINE_BARS)
    return list(range(int(start), ceil(end) + step, step))


def _as_pairs(table: pa.Table) -> pa.Table:
    ended, times = pc.invert(pc.or_(table[ONGOING], table[DUPLICATE])).cast(pa.int64()), table[TIME].cast(pa.int64())
    sizes = (pc.multiply(table[name], ended) for name in (SENT, RECEIVED))
    keys = table[SOURCE], table[DESTINATION], pc.coalesce(table[QUERY], table[DOMAIN]), table[PORT]
    return pa.table([*keys, times, times, ended, *sizes, table[SENT], table[RECEIVED]], [*PAIR, *TOTALS])


def _summed(tables: list[pa.Table]) -> pa.Table:
    summed = pa.concat_tables(tables).group_by(PAIR, use_threads=False).aggregate(list(TOTALS.items()))
    return summed.select([*PAIR, *map("_".join, TOTALS.items())]).rename_columns([*PAIR, *TOTALS])


def _pair(row: dict[str, Any]) -> Pair:
    source, destination, name = (row[each] or "" for each in PAIR[:3])
    sizes = (row[each if row["connections"] else f"most_{each}"] or 0 for each in ("sent", "received"))
    return Pair(source, destination, name, row[PORT], row["first"] / 1e6, row["last"] / 1e6, row["connections"], *sizes)
