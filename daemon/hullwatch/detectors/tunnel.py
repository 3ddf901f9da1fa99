"""DNS tunnels: a host asks for ever new, long names under one domain. Without names, query sizes are used."""

from collections.abc import Iterator

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.domains import registered_domain
from hullwatch.data.keys import Keys, text_keys
from hullwatch.detectors.channels import shared_strength
from hullwatch.detectors.detector import Detector, Reading, Technique, episode
from hullwatch.detectors.signs import COUNT_BASE_RATE, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.columns import Columns
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.traffic import Subject, Traffic

CHARACTERS_THRESHOLD = 10_000
MIN_CHARACTERS, FULL_NAME = 12, 80
"""Content networks make up many names too, but short ones. Below the full length, each character counts for less."""
LARGE_PACKET_BYTES, OVERHEAD_BYTES = 130, 70
MEMORY_SECONDS = 6 * 3600

CARRIED = Sign("query_characters", 1.0, "The queries are long enough, and many enough, to carry data.")
SHARED = Sign("domain_users", 1.0, doubt="{0:,.0f} home hosts ask for such names under this domain.")


def _payload(columns: Columns) -> Floats:
    """The characters that a query holds before its domain. Without the name, estimated from its packets."""
    query, size = columns.flows.query, columns.sent / columns.packets.clip(min=1)
    named = query.apply(lambda name: 0 if name.endswith(".arpa") else len(name) - len(registered_domain(name)), float)
    sized = np.where(~columns.tcp & (size >= LARGE_PACKET_BYTES), size - OVERHEAD_BYTES, 0)
    return np.asarray(np.where(query.known, named, sized) * columns.dns)


def _zones(columns: Columns) -> Keys:
    """Without the query, the resolver stands for its domain."""
    query = columns.flows.query
    return np.where(query.known, text_keys(query.map(registered_domain)), columns.destination)


def _select(columns: Columns) -> tuple[Bools, list[Keys]]:
    return columns.unicast & (_payload(columns) >= MIN_CHARACTERS), [columns.source, _zones(columns)]


ZONE = Subject("zone", 1 << 17, _select)


def observe(traffic: Traffic) -> Iterator[Reading]:
    if not (zones := traffic.profiles(ZONE)):
        return
    query, payload = traffic.flows.query, _payload(traffic)
    new = traffic.first("queries", 1 << 18, zones.taken, traffic.source, text_keys(query))
    count = np.where(query.known, new * np.fmax(traffic.flows.queries, 1), traffic.packets) * traffic.counted
    carried = zones.fading("carried", count * payload * np.minimum(payload / FULL_NAME, 1), MEMORY_SECONDS)
    # Security and content services put hashes in names too, but for many hosts.
    users, _ = users_of(traffic.keyed("zone users", 1 << 16, zones.taken, _zones(traffic)), zones.fresh)
    signs = (
        CARRIED(carried, count_strength(carried, CHARACTERS_THRESHOLD)),
        SHARED(users, shared_strength(users) * query.known),
    )
    yield Reading(ZONE, zones, signs, ~traffic.inbound, {"users": users}, domains=query.map(registered_domain))


def message(story: Story) -> str:
    what = (
        f"asked for long, ever new names under {story.domain}"
        if story.domain
        else f"sent unusually large DNS queries to {story.whom}"
    )
    return f"{story.who} {what} for {story.span} ({story.count})"


TUNNEL = Detector(
    kind="tunnel",
    technique=Technique("T1071.004", "DNS", "Command and Control"),
    subjects=(ZONE,),
    signs=(CARRIED, SHARED),
    base_rate=COUNT_BASE_RATE,
    caveat="Some security products look up hashes through DNS.",
    observe=observe,
    place=lambda finding: episode(finding, "tunnel", finding.addresses[0], finding.domain),
    message=message,
)
