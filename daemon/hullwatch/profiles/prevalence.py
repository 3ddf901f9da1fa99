"""How many home hosts use a destination, and when it was first seen.

Users are counted anew in each term, and the larger of the last two counts stands, so they fade. A temporary IPv6
address has a short term, and counts only once another host's records come between its own: so the addresses that one
laptop takes in turn are not many users.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import Records
from hullwatch.profiles.traffic import Profiles

TERM_HOURS, TEMPORARY_TERM_HOURS = 14 * 24, 12
DESTINATION = np.dtype(
    [
        ("last_user", "u8"),
        ("last_start", "u4"),
        *((name, "f4") for name in ("first_seen", "users", "users_before")),
        *((name, "u2") for name in ("term", "temporary", "temporary_before", "temporary_term")),
    ]
)
USE = np.dtype([("term", "u2")])
"""In which the user was last counted."""


def users_of(
    uses: Profiles, name: str, capacity: int, *key: NDArray[Any], counts: Bools | None = None, hosts: Keys | None = None
) -> tuple[Floats, Floats]:
    """Each destination's users, and the hours watched when it was first seen.

    `uses` has a profile for each user of each destination, and the destinations are in the table of this name and key.
    """
    traffic, at = uses.traffic, uses.at
    if not uses:
        return np.ones(len(uses.keys)), np.zeros(len(uses.keys))
    destinations = traffic.keyed(name, capacity, uses.taken, *key)
    stored = destinations.part("users", DESTINATION), destinations.at.slots, destinations.at.fresh
    sources, counts = traffic.source if hosts is None else hosts, uses.taken if counts is None else counts
    columns: tuple[Any, ...] = sources, traffic.temporary, counts, traffic.starts, traffic.hours
    users, first_seen = _count(*stored, uses.part("use", USE), at.slots, at.fresh, at.rows, *columns)
    return users, first_seen


def stored_users(memory: Memory, name: str, keys: Keys) -> Floats:
    """The users that `users_of` has counted for these keys, without temporary addresses."""
    if (table := memory.tables.get(name)) is None:
        return np.zeros(len(keys))
    found = table.part("users", DESTINATION)[table.find(mix(np.full(len(keys), memory.salt), keys))]
    return np.asarray(np.maximum(found["users"], found["users_before"]))


@compiled
def _count(
    destinations: Records,
    slots: Ints,
    fresh: Bools,
    uses: Records,
    use_slots: Ints,
    new: Bools,
    rows: Ints,
    sources: Keys,
    temporary: Bools,
    counts: Bools,
    starts: Floats,
    hours: Floats,
) -> Floats:
    found = np.zeros((2, len(sources)))
    found[0] = 1
    for i, row in enumerate(rows):
        profile, use = destinations[slots[i]], uses[use_slots[i]]
        if fresh[i]:
            destinations[slots[i]] = destinations[0]
            profile["first_seen"] = hours[row]
        if new[i]:
            use["term"] = 0
        term, short_term = int(hours[row] / TERM_HOURS), 1 + int(hours[row] / TEMPORARY_TERM_HOURS)
        if term > profile["term"]:
            profile["term"], profile["users_before"], profile["users"] = term, profile["users"], 0
        if short_term > profile["temporary_term"]:
            profile["temporary_before"], profile["temporary"] = profile["temporary"], 0
            profile["temporary_term"] = short_term
        other, latest = profile["last_user"] != sources[row], starts[row] >= profile["last_start"]
        if counts[row] and not temporary[row]:
            if other if new[i] else use["term"] != profile["term"]:
                profile["users"] += 1
            use["term"] = profile["term"]
        elif counts[row] and other and latest and not new[i] and use["term"] != profile["temporary_term"]:
            profile["temporary"], use["term"] = min(profile["temporary"] + 1, 0xFFFF), profile["temporary_term"]
        if counts[row] and (latest or not temporary[row]):
            profile["last_user"], profile["last_start"] = sources[row], starts[row]
        users = max(profile["users"], profile["users_before"]) + max(profile["temporary"], profile["temporary_before"])
        found[0, row], found[1, row] = max(users, 1), profile["first_seen"]
    return found
