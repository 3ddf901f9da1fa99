"""How many home hosts use a destination, and when it was first seen."""

import numpy as np

from hullwatch.behaviours.profiles import Records
from hullwatch.behaviours.subjects import Keys
from hullwatch.behaviours.weights import WEAK_SIGN
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints

DESTINATION = np.dtype([("last_user", "u8"), ("first_seen", "f4"), ("users", "f4")])
SETTLED_HOURS = 24.0
"""Until a site has been watched for so long, every destination is new."""
ENOUGH_HOSTS = 30
"""Beyond so many hosts, a destination with one user is no more suspicious."""
SHARED_SLOPE, HOSTS_PER_USER = -2.5, 200
"""The evidence in each factor of e in a destination's users. A large site is allowed a user for each so many hosts."""


def prevalence_evidence(users: Floats, hosts: Floats, first_seen: Floats) -> Floats:
    """That one host alone uses a destination says more, the more hosts there are. A few may share an intruder."""
    rare = np.log(hosts.clip(2, ENOUGH_HOSTS) / 2) + shared_evidence(users, hosts)
    return np.asarray(rare + WEAK_SIGN * (first_seen > SETTLED_HOURS))


def shared_evidence(users: Floats, hosts: Floats | float = 1.0) -> Floats:
    return np.asarray(SHARED_SLOPE * np.log1p((users - 1) / (1 + hosts / HOSTS_PER_USER)))


@compiled
def count_users(profiles: Records, slots: Ints, fresh: Bools, sources: Keys, new: Bools, hours: Floats) -> Floats:
    """Each destination's users and first sighting. `new` marks the first connection of a channel."""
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
