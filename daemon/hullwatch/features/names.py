"""Name each connection's destination from the DNS, TLS and HTTP records that came before it.

Records are taken strictly in their order of arrival and the oldest entries are evicted first, so batch sizes change
nothing.
"""

import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Floats, Ids, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows

ENTRIES = 50_000
"""In each of the three tables."""
HISTORY = 4
"""Names that are kept for one address."""
MAX_ANSWERS = 32
DOMAIN = re.compile(r"(?P<name>[^\s:/\[\]]*[^\s:/\[\].])\.?(?::\d*)?")
NO_NAMES = ("", "", np.nan)


@dataclass(frozen=True)
class NameRecords:
    places: Ints
    """Their order among the connections and the other records of the same call."""
    links: Ids
    """What each shares with its own connection, such as Zeek's uid."""
    times: Floats
    clients: Addresses
    names: Categorical
    answers: Categorical | None
    """For DNS records, what each was answered with, comma-joined."""


class Names:
    def __init__(self) -> None:
        self._connections: OrderedDict[str, tuple[str, str, float]] = OrderedDict()
        """Each link's domain, last query and count of queries."""
        self._asked: OrderedDict[int, None] = OrderedDict()
        """Hashes of a link with a name that it asked for."""
        self._addresses: OrderedDict[Any, tuple[tuple[float, str], ...]] = OrderedDict()
        """The latest names that led to an address, and since when. For each client, and for any."""

    def add(self, records: Sequence[NameRecords], flows: Flows, links: Ids, places: Ints) -> Flows:
        """Take in records, and give the connections their `domain`, `query` and `queries`."""
        if not records and not self._connections:
            return flows
        facts = list(chain.from_iterable(map(_facts, records)))
        arrivals = np.concatenate([np.zeros(0, int), *(each.places for each in records)])
        order = arrivals.argsort(kind="stable")
        keys = flows.source_ip.keys.tolist(), flows.destination_ip.keys.tolist()
        connections = map(self._find, links.tolist(), flows.start.tolist(), *keys)
        found: list[tuple[str, str, float]] = []
        for record, before in zip(order.tolist(), places.searchsorted(arrivals[order]).tolist(), strict=True):
            if before > len(found):
                found += islice(connections, before - len(found))
            self._learn(*facts[record])
        found += connections
        if not found:
            return flows
        domains, queries, counts = zip(*found, strict=True)
        return replace(flows, domain=Categorical.of(domains), query=Categorical.of(queries), queries=np.array(counts))

    def _learn(self, link: str, time: float, client: int, name: str, addresses: Sequence[int] | None) -> None:
        if not name:
            return
        domain, query, count = self._connections.get(link, NO_NAMES)
        if addresses is None:
            domain = domain or name
        else:
            query = name
            if (asked := hash((link, name))) not in self._asked or count != count:
                count = 1 if count != count else count + 1
                _put(self._asked, asked, None)
            for key in chain(addresses, zip(repeat(client), addresses)):
                history = self._addresses.get(key, ())
                is_same = history and history[-1][1] == name
                _put(self._addresses, key, history if is_same else (*history[1 - HISTORY :], (time, name)))
        _put(self._connections, link, (domain, query, count))

    def _find(self, link: str, start: float, client: int, address: int) -> tuple[str, str, float]:
        """An answer names only connections that began after it was asked for."""
        own = self._connections.get(link, NO_NAMES) if link else NO_NAMES
        if own[0] or address not in self._addresses:
            return own
        for since, name in (*self._addresses[address], *self._addresses.get((client, address), ()))[::-1]:
            if since <= start:
                return name, own[1], own[2]
        return own


def domain_of(text: str) -> str:
    """A name in one spelling. An address in its place is none.

    >>> [domain_of(text) for text in ("WWW.Example.com.", "example.com:8080", "192.0.2.1:80", "[::1]", "-")]
    ['www.example.com', 'example.com', '', '', '']
    """
    match = DOMAIN.fullmatch(text.strip().lower())
    return match["name"] if match and match["name"].strip("0123456789.") not in ("", "-", "(empty)") else ""


def _facts(records: NameRecords) -> Iterator[tuple[Any, ...]]:
    addresses: Any = repeat(None)
    if records.answers is not None:
        answers = records.answers.compact()
        lists = [text.split(",")[-MAX_ANSWERS:] for text in answers.values]
        parsed = Addresses.of(list(chain.from_iterable(lists)))
        keys = iter(np.where(parsed.is_ip, parsed.keys, 0).tolist())
        distinct = [tuple(dict.fromkeys(filter(None, islice(keys, len(each))))) for each in lists]
        addresses = map(distinct.__getitem__, answers.codes.tolist())
    names = records.names.apply(domain_of).tolist()
    return zip(
        records.links.tolist(), records.times.tolist(), records.clients.keys.tolist(), names, addresses, strict=False
    )


def _put(table: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > ENTRIES:
        table.popitem(last=False)
