"""How many home hosts use a destination, and when it was first seen."""

import numpy as np

from hullwatch.behaviours.profiles import Records
from hullwatch.behaviours.subjects import Keys
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.compiled import compiled

DESTINATION = np.dtype([("last_user", "u8"), ("first_seen", "f4"), ("users", "f4")])
SETTLED_HOURS = 24.0
"""Until a site has been watched for so long, every destination is new."""


def prevalence_evidence(users: Floats, hosts: Floats, first_seen: Floats) -> Floats:
    """That one host alone uses a destination says more, the more hosts there are. A few may share an intruder."""
    return np.asarray(
        0.9 * np.log(hosts.clip(2, 40) / 2) + shared_evidence(users, hosts) + 0.5 * (first_seen > SETTLED_HOURS)
    )


def shared_evidence(users: Floats, hosts: Floats | float = 1.0) -> Floats:
    return np.asarray(-2.5 * np.log1p((users - 1) / (1 + hosts / 200)))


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
