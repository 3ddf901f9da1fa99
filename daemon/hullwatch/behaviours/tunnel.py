"""DNS tunnels: a host asks for ever new, long names under one domain. Without names, query sizes are used."""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.fading import FADING
from hullwatch.behaviours.prevalence import DESTINATION, count_users, shared_evidence
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.subjects import text_key
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE, count_evidence

CHARACTERS_THRESHOLD = 10_000
FULL_NAME = 80
"""Content networks make up many names too, but short ones. Below this length, each character counts for less."""
MEMORY_SECONDS = 6 * 3600


class Tunnels:
    def __init__(self) -> None:
        self.tables = {
            "zone": ProfileTable(1 << 17, {"totals": TOTALS, "carried": FADING}),
            "queries": ProfileTable(1 << 18, {}),
            "zone users": ProfileTable(1 << 16, {"users": DESTINATION}),
        }

    def observe(self, traffic: Traffic) -> Iterator[Evidence]:
        zones = traffic.profile(self.tables["zone"], "zone")
        rows, flows, taken = zones.at.rows, traffic.flows, zones.taken
        named = flows.query.known[rows]
        queries = np.zeros(len(taken), np.uint64)
        queries[rows] = flows.query[rows].apply(text_key, np.uint64)
        new = traffic.locate(self.tables["queries"], taken, traffic.source, queries).fresh
        count = np.where(named, new * np.fmax(flows.queries[rows], 1), traffic.packets[rows]) * traffic.counted[rows]
        payload = traffic.payload[rows] * np.minimum(traffic.payload[rows] / FULL_NAME, 1)
        carried = zones.fading("carried", traffic.starts, count * payload, MEMORY_SECONDS)
        # Security and content services put hashes in names too, but for many hosts.
        at = traffic.locate(table := self.tables["zone users"], taken, traffic.zone_keys)
        users, _ = count_users(
            table["users"], at.slots, at.fresh, traffic.source[rows], zones.at.fresh, traffic.hours[rows]
        )
        evidence = count_evidence(carried, CHARACTERS_THRESHOLD) + shared_evidence(users) * named
        evidence[flows.direction[rows].equals("inbound")] = NO_EVIDENCE
        yield Evidence(zones, {"tunnel": evidence}, {"carried": carried, "users": users})
