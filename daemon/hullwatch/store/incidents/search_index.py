"""The terms that find an incident: its addresses, ports and names. And the clauses that search for them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import numpy as np

from hullwatch.data.addresses import IPV4_PREFIX
from hullwatch.data.categorical import Categorical
from hullwatch.data.keys import mix
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.incident import Incident

MAX_WORDS = 10


def connection_terms(scored: ScoredBatch) -> set[tuple[str, str]]:
    """Each incident with each address and port of its connections."""
    terms: set[tuple[str, str]] = set()
    if not len(rows := np.flatnonzero(scored.incidents != "")):
        return terms
    flows, incidents = scored.batch.flows, Categorical.of(scored.incidents[rows])
    for addresses in (flows.source_ip[rows], flows.destination_ip[rows]):
        first = np.unique(mix(incidents.codes, addresses.keys), return_index=True)[1]
        terms.update(zip(incidents[first].tolist(), addresses[first].tolist(), strict=True))
    ports = np.nan_to_num(flows.destination_port[rows]).astype(int)
    first = np.unique(mix(incidents.codes, ports), return_index=True)[1]
    return terms.union(zip(incidents[first].tolist(), (f":{port}" for port in ports[first].tolist()), strict=True))


def incident_terms(incident: Incident, findings: Sequence[Finding]) -> set[str]:
    terms = {incident.class_, incident.site, *incident.related}
    for finding in findings:
        terms |= {finding.host_name, finding.mac, finding.mac.replace(":", "-")}
        terms |= {finding.domain, *finding.addresses, "" if finding.port is None else f":{finding.port}"}
    return {term.lower() for term in terms}


def words_of(search: str) -> list[str]:
    """An incident must match each. An endpoint is two: its host and its port.

    >>> words_of("Beacon a.example:80 [2001:db8::1]:53 2001:db8::53 445/tcp")
    ['beacon', 'a.example', ':80', '2001:db8::1', ':53', '2001:db8::53', ':445']
    """
    words = []
    for word in search.lower().split()[:MAX_WORDS]:
        if endpoint := re.fullmatch(r"(?:\[(.+)\]|([^:]*\.[^:]*))(:\d+)", word):
            words += [endpoint[1] or endpoint[2], endpoint[3]]
        else:
            words.append(re.sub(r"^(\d+)/(?:tcp|udp)$", r":\1", word))
    return words


def touching(text: str) -> tuple[Any, ...]:
    """The clause for a search, and its values."""
    with suppress(ValueError):
        network = ip_network(text, strict=False)
        return (
            "id IN (SELECT incident FROM term WHERE address BETWEEN ? AND ?)",
            _packed(network[0]),
            _packed(network[-1]),
        )
    # A bare number is a port, or else part of an address. With a colon it is a port alone.
    port = f":{text.removeprefix(':')}"
    in_terms = "id IN (SELECT incident FROM term WHERE text = ? OR (instr(text, ?) AND text NOT GLOB ':[0-9]*'))"
    in_case = "case_id = ? OR id IN (SELECT incident FROM former_case WHERE case_id = ?)"
    in_columns = "instr(id, ?) = 1 OR instr(kind, ?) OR instr(lower(decision), ?)"
    return f"({in_terms} OR {in_case} OR {in_columns})", port, *[text] * 6


def _packed(address: IPv4Address | IPv6Address) -> bytes:
    return IPV4_PREFIX + address.packed if address.version == 4 else address.packed


@lru_cache(1 << 14)
def address_bytes(text: str) -> bytes | None:
    try:
        return _packed(ip_address(text))
    except ValueError:
        return None
