"""A tap that sees one direction. TCP carries no data without answers, so data with no packet back gives it away."""

from dataclasses import replace

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.flows import Flows
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.columns import LARGEST_SYN, networks
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import Records

TABLE, CAPACITY = "one-sided networks", 1 << 14
LEAD = np.dtype([("server", "u8"), ("lead", "i4")])
MIN_LEAD, MAX_LEAD = 5, 20
"""Of a home network's one-sided connections over its whole ones. The bound lets a mended tap be noticed soon."""
MIN_PACKETS = 3
WARNING = (
    "The sensor sees only one direction of some networks' traffic, so the bytes that came back are unknown."
    " Mirror both directions to it."
)


def with_unseen_replies(memory: Memory, flows: Flows, hours: Floats) -> Flows:
    """Unset the replies' counters where the tap could not have seen any. A lone SYN stays unanswered."""
    tcp, outbound = flows.transport.equals("tcp"), flows.direction.equals("outbound")
    sent, received = (
        (packets >= MIN_PACKETS) & (size > LARGEST_SYN * packets)
        for size, packets in (
            (flows.source_bytes, flows.source_packets),
            (flows.destination_bytes, flows.destination_packets),
        )
    )
    silent = flows.destination_packets == 0
    half = outbound & tcp & ((sent & silent) | (received & (flows.source_packets == 0)))
    if TABLE not in memory.tables and not half.any():
        return flows
    steps = np.where(half, 1, -1 * (tcp & (flows.destination_packets > 0)))
    table = memory.table(TABLE, CAPACITY)
    at = table.locate(mix(networks(flows.source_ip)), hours, outbound & (silent | (steps != 0)))
    unseen = np.zeros(len(flows), bool)
    servers = flows.destination_ip.keys[at.rows]
    unseen[at.rows] = _are_one_sided(table.part("lead", LEAD), at.slots, at.fresh, servers, steps[at.rows])
    unseen &= silent & (sent | ~tcp)
    return replace(
        flows,
        destination_bytes=np.where(unseen, np.nan, flows.destination_bytes),
        destination_packets=np.where(unseen, np.nan, flows.destination_packets),
    )


def is_one_sided(memory: Memory) -> bool:
    table = memory.tables.get(TABLE)
    return table is not None and bool((table.part("lead", LEAD)["lead"][: len(table) + 1] >= MIN_LEAD).any())


@compiled
def _are_one_sided(profiles: Records, slots: Ints, fresh: Bools, servers: Keys, steps: Ints) -> Bools:
    """A run with one server counts once, since a flood of forged segments gets no answer either."""
    found = np.empty(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        if fresh[i]:
            profiles[slot] = profiles[0]
        profile = profiles[slot]
        if steps[i] < 0:
            profile["lead"] = max(profile["lead"] - 1, 0)
        elif steps[i] > 0 and profile["server"] != servers[i]:
            profile["server"], profile["lead"] = servers[i], min(profile["lead"] + 1, MAX_LEAD)
        found[i] = profile["lead"] >= MIN_LEAD
    return found
