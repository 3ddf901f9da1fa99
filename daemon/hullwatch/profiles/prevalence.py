"""How many home hosts use a destination, and when it was first seen."""

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.keys import Keys
from hullwatch.profiles.table import Records
from hullwatch.profiles.traffic import Profiles

DESTINATION = np.dtype([("last_user", "u8"), ("first_seen", "f4"), ("users", "f4")])


def users_of(destinations: Profiles, new: Bools, hosts: Keys | None = None) -> tuple[Floats, Floats]:
    """Each destination's users, and the hours watched when it was first seen. `new` marks a user's first contact."""
    traffic = destinations.traffic
    users, first_seen = destinations.run(
        _count, "users", DESTINATION, traffic.source if hosts is None else hosts, new, traffic.hours
    )
    return users.clip(min=1), first_seen


@compiled
def _count(profiles: Records, slots: Ints, fresh: Bools, sources: Keys, new: Bools, hours: Floats) -> Floats:
    found = np.empty((2, len(slots)))
    for i, slot in enumerate(slots):
        profile = profiles[slot]
        if fresh[i]:
            profile["users"], profile["first_seen"], profile["last_user"] = 1, hours[i], sources[i]
        elif new[i] and profile["last_user"] != sources[i]:
            profile["users"] += 1
            profile["last_user"] = sources[i]
        found[0, i], found[1, i] = profile["users"], profile["first_seen"]
    return found
