"""Name each connection's destination from the DNS, TLS and HTTP records that came before it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from hullwatch.data.arrays import Ids, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import EventTable, Handshakes, Lookups, Requests
from hullwatch.data.flows import Flows
from hullwatch.features.recent_facts import Facts, RecentFacts, hashes_of, paired

HISTORY = 4
"""Names that are kept for one address."""
DOMAIN = re.compile(r"(?P<name>[^\s:/\[\]]*[^\s:/\[\].])\.?(?::\d*)?")

Placed: TypeAlias = tuple[EventTable, Ints]
"""A table, and its rows' order among the connections and the other records of the same call."""


class Names:
    def __init__(self) -> None:
        self._servers, self._queries, self._asked = RecentFacts(), RecentFacts(), RecentFacts()
        self._own_answers, self._any_answers = RecentFacts(HISTORY), RecentFacts(HISTORY)

    def add(self, records: Sequence[Placed], flows: Flows, links: Ids, places: Ints) -> Flows:
        """Take in records, and give the connections their `domain`, `query` and `queries`."""
        keys, (dns, dns_places) = hashes_of(links), _lookups(records)
        queries, dns_keys = dns.query.map(domain_of), hashes_of(dns.link)
        asked = Facts(paired(dns_keys, hashes_of(queries)), queries, dns_places)
        are_new = self._asked.exchange(asked, keys[:0], places[:0]).are_first
        last = self._queries.exchange(Facts(dns_keys, queries, dns_places, weights=are_new), keys, places)

        # An answer names only connections that began after it was asked for. The client's own outranks another's.
        rows, addresses = dns.addresses()
        answers = Facts(addresses.keys, queries[rows], dns_places[rows], dns.time[rows])
        own_answers = replace(answers, keys=paired(addresses.keys, dns.source_ip.keys[rows]))
        destinations = flows.destination_ip.keys
        domain = Categorical.first_known(
            self._servers.exchange(_servers(records), keys, places).values,
            self._own_answers.exchange(
                own_answers, paired(destinations, flows.source_ip.keys), places, flows.start
            ).values,
            self._any_answers.exchange(answers, destinations, places, flows.start).values,
        )
        return replace(
            flows, domain=domain, query=last.values, queries=np.where(last.values.known, last.counts, np.nan)
        )


@lru_cache(maxsize=1 << 13)
def domain_of(text: str) -> str:
    """A name in one spelling. An address in its place is none.

    >>> [domain_of(text) for text in ("WWW.Example.com.", "example.com:8080", "192.0.2.1:80", "[::1]", "-")]
    ['www.example.com', 'example.com', '', '', '']
    """
    match = DOMAIN.fullmatch(text.strip().lower())
    return match["name"] if match and match["name"].strip("0123456789.") not in ("", "-", "(empty)") else ""


def _lookups(records: Sequence[Placed]) -> tuple[Lookups, Ints]:
    parts = [(table, places) for table, places in records if isinstance(table, Lookups)]
    places = np.concatenate([np.zeros(0, int), *(places for _, places in parts)])
    order = places.argsort(kind="stable") if len(parts) > 1 else slice(None)
    return Lookups.concatenate(table for table, _ in parts).take(order), places[order]


def _servers(records: Sequence[Placed]) -> Facts:
    """TLS and HTTP records name the server of their own connection."""
    parts = [(table.link, table.host, at) for table, at in records if isinstance(table, Requests)]
    parts += [(table.link, table.server_name, at) for table, at in records if isinstance(table, Handshakes)]
    links, names, arrivals = zip((np.zeros(0, "T"), Categorical.full(0), np.zeros(0, int)), *parts, strict=True)
    order = (places := np.concatenate(arrivals)).argsort(kind="stable")
    keys = np.concatenate(list(map(hashes_of, links)))
    return Facts(keys[order], Categorical.concatenate(names).map(domain_of)[order], places[order])
