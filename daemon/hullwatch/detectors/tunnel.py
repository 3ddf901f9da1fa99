"""DNS tunnels: a host asks for ever new names under one domain, either long ones or many that it never connects to.

Without DNS records, the sizes of the queries are used.
"""

import re
from collections.abc import Iterator

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.domains import has_public_suffix, is_registrable, registered_domain
from hullwatch.data.events import Lookups
from hullwatch.data.keys import Keys, mix, text_keys
from hullwatch.detectors.channels import shared_strength
from hullwatch.detectors.detector import Detector, Reading, Technique, episode
from hullwatch.detectors.signs import COUNT_BASE_RATE, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.columns import Columns
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.traffic import Profiles, Subject, Traffic

CHARACTERS_THRESHOLD, MEMORY_SECONDS = 10_000, 6 * 3600
MIN_CHARACTERS, FULL_NAME = 12, 80
"""Content networks make up many names too, but short ones. Below the full length, each character counts for less."""
LARGE_PACKET_BYTES, OVERHEAD_BYTES = 130, 70
NAMES_THRESHOLD, NAMES_SECONDS, MAX_NAMES = 30, 3600, 120
DATA_TYPES, DATA_WEIGHT = ("TXT", "NULL", "MX", "CNAME", "ANY", "*"), 3.0
"""A query for a record that carries data, and not an address, counts for so many."""
ALIAS_WEIGHT = 0.2
"""One that is answered with another name, as a content network's are, counts for so much."""
SERVICE_NAME = re.compile(r"(^|\.)_|^(\d{1,3}\.){4}|\.(com|net|org|de|io)\..+\.")
"""Service discovery, mail's checks and block lists, and names with a search domain added."""
ASKED, USED = 1, 2

CARRIED = Sign("query_characters", 1.0, "The queries are long enough, and many enough, to carry data.")
UNUSED = Sign("unused_names", 1.0, "It keeps asking for new names under that domain, and connects to none of them.")
SHARED = Sign("domain_users", 1.0, doubt="{0:,.0f} home hosts ask for such names under this domain.")


def _payload(columns: Columns) -> Floats:
    """The characters that a query holds before its domain. Without the name, estimated from its packets."""
    query, size = columns.flows.query, columns.sent / columns.packets.clip(min=1)
    named = query.apply(lambda name: 0 if name.endswith(".arpa") else len(name) - len(registered_domain(name)), float)
    sized = np.where(~columns.tcp & (size >= LARGE_PACKET_BYTES), size - OVERHEAD_BYTES, 0)
    return np.asarray(np.where(query.known, named, sized) * columns.dns)


def _zones(columns: Columns) -> Keys:
    """Without the query, the resolver stands for its domain."""
    return np.where(columns.flows.query.known, text_keys(columns.query_domains), columns.destination)


def _select(columns: Columns) -> tuple[Bools, list[Keys]]:
    return columns.unicast & (columns.shared(_payload) >= MIN_CHARACTERS), [columns.source, _zones(columns)]


ZONE = Subject("zone", 1 << 17, _select, distinct=lambda c: text_keys(c.flows.query))


def observe(traffic: Traffic) -> Iterator[Reading]:
    """A name that a TLS or HTTP record shows in use does not count, whether its lookup came before or comes after."""
    logs, dns, query = traffic.logs, traffic.logs.events.dns, traffic.flows.query
    long, keys = ZONE.keys(traffic)
    below = dns.query.apply(lambda name: is_registrable(domain := registered_domain(name)) and name != domain, bool)
    long, asks = long & traffic.connections, traffic.unicast & logs.spread("dns", below)
    if not (taken := long | asks | (visits := traffic.named & logs.of("tls", "http"))).any():
        return
    queries = traffic.keyed(
        "queries", 1 << 18, taken, traffic.source, np.where(visits, traffic.names, text_keys(query))
    )
    before, _ = queries.marks("seen", ASKED * asks + USED * visits)
    count = np.where(query.known, queries.fresh * np.fmax(traffic.flows.queries, 1), traffic.packets) * traffic.counted
    count = np.where(asks, before & ASKED == 0, count)
    unused, new = np.zeros(len(count)), (asks & (before == 0))[logs.rows.get("dns", slice(0))]
    if new.any():
        unused[logs.rows["dns"][new]] = _weights(dns.take(new))
    if len(used := np.flatnonzero(visits & (before == ASKED))):
        keys[used] = mix(traffic.source[used], text_keys(traffic.flows.domain[used].map(registered_domain)))
        unused[used] = -1
    zones = traffic.profiles_by(ZONE, long | asks | (unused < 0), keys)
    names = zones.fading("unused", unused, NAMES_SECONDS)
    if zones := zones.only(~visits):
        yield _reading(zones, count, names)


def _weights(dns: Lookups) -> Floats:
    """What each lookup of a new name counts for."""
    alias = dns.answers.apply(lambda answers: answers.partition(",")[0][-1:].isalpha() and "." in answers, bool)
    weights = np.where(dns.type.apply(DATA_TYPES.__contains__, bool), DATA_WEIGHT, np.where(alias, ALIAS_WEIGHT, 1.0))
    weights *= ~dns.query.apply(lambda name: bool(SERVICE_NAME.search(name)), bool)
    verdicts = dns.rcode.equals("NXDOMAIN") | dns.answers.apply(lambda text: text.startswith("127."), bool)
    if (verdicts := verdicts & (weights > 0)).any():
        weights[verdicts] *= ~dns.query[verdicts].apply(_holds_a_domain, bool)
    return weights


def _holds_a_domain(name: str) -> bool:
    """As a mail filter's question to a block list does, which is answered with a loopback address or not at all."""
    labels = name.removesuffix(registered_domain(name)).split(".")[1:-1]
    return any(map(has_public_suffix, labels))


def _reading(zones: Profiles, queries: Floats, names: Floats) -> Reading:
    traffic = zones.traffic
    query, payload = traffic.flows.query, traffic.shared(_payload)
    characters = queries * payload * np.minimum(payload / FULL_NAME, 1) * (payload >= MIN_CHARACTERS)
    carried = zones.fading("carried", characters, MEMORY_SECONDS)
    by_length = count_strength(carried, CHARACTERS_THRESHOLD)
    by_count = count_strength(np.minimum(names, MAX_NAMES), NAMES_THRESHOLD)
    # Security and content services put hashes in names too, but for many hosts.
    users, _ = users_of(zones, "zone users", 1 << 16, _zones(traffic))
    is_long = by_length >= by_count
    signs = CARRIED(carried, by_length * is_long), UNUSED(names, by_count * ~is_long)
    shared, domains = SHARED(users, shared_strength(users) * query.known), traffic.query_domains
    return Reading(ZONE, zones, (*signs, shared), ~traffic.inbound, {"users": users}, domains=domains)


def message(story: Story) -> str:
    if not story.domain:
        return f"{story.who} sent unusually large DNS queries to {story.whom} for {story.span}{story.aside}"
    names = sum(finding.distinct for finding in story.findings)
    return f"{story.who} asked for {names:,} different names under {story.domain} in {story.span}"


TUNNEL = Detector(
    kind="tunnel",
    source="names",
    technique=Technique("T1071.004", "DNS", "Command and Control"),
    subjects=(ZONE,),
    signs=(CARRIED, UNUSED, SHARED),
    base_rate=COUNT_BASE_RATE,
    caveat="Some security products look up hashes through DNS.",
    deed="tunnelled through DNS to {whom}",
    advice="Block {whom} at the resolver, and find the program on {host} that asks.",
    observe=observe,
    logs=(CONN, "dns", "tls", "http"),
    place=lambda finding: episode(finding, "tunnel", finding.host, finding.domain),
    message=message,
)
