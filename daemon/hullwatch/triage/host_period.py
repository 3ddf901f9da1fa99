"""What a host did in a period, and which of its destinations were new to it."""

from dataclasses import dataclass, replace

import pyarrow.compute as pc

from hullwatch.config.pipeline import Pipeline
from hullwatch.store.history.ecs_columns import DESTINATION, SOURCE, TIME, seconds_of
from hullwatch.store.history.query import DEVICE, NAMES, Match, Query, address_is, name_is
from hullwatch.store.state import State
from hullwatch.triage.history_search import THREADS, Pair, Search, query_of
from hullwatch.triage.search_terms import terms

HOUR = 3600
MAX_COMPARED_ROWS = 4_000_000
"""Of all hosts. So far back a page looks for the host's earlier destinations, and it says since when that is."""


@dataclass(frozen=True)
class NewPairs:
    pairs: set[Pair]
    since: float


def host_search(pipeline: Pipeline, state: State, host: str, since: str, until: str) -> Search:
    """Without a period, it is the host's last hour."""
    query = replace(query_of(since=since, until=until), conditions=[_is_host(host, (SOURCE, DESTINATION))])
    search = Search(pipeline, state, query)
    if since or until or search.listing.end is None:
        return search
    latest = search.latest(1, columns=[TIME])
    end = int(seconds_of(latest)[0]) + 1 if latest else search.listing.end
    return Search(pipeline, state, replace(query, since=end - HOUR, until=end))


def new_pairs(state: State, search: Search, host: str, pairs: list[Pair]) -> NewPairs | None:
    """Those that the host began, with a name or else an address that it had not used. None if nothing is earlier."""
    since, until, count = search.listing.start, search.query.since, 0
    if since is None or since >= until:
        return None
    for part in sorted((part for part in search.listing.parts if part.end < until), key=lambda part: -part.end):
        if (count := count + part.rows) > MAX_COMPARED_ROWS:
            since = min(part.end + 1, until - HOUR)
            break
    known, earlier = set[str](), Query([_is_host(host, (SOURCE,))], since, until)
    for table in state.history.scan(earlier, search.listing.parts, (DESTINATION, *NAMES), THREADS):
        known.update(*(pc.unique(column).to_pylist() for column in table.columns))
    own = {host, *(term.text for term in terms(host))}
    return NewPairs(
        {each for each in pairs if each.source in own and (each.name or each.destination) not in known}, since
    )


def _is_host(host: str, columns: tuple[str, ...]) -> list[Match]:
    """A table may hold a name in place of an address, and a device has its own."""
    if [term.kind for term in terms(host)] == ["address"]:
        return address_is(terms(host)[0].text, columns)
    return name_is(host.lower(), columns=columns + DEVICE)
