"""A sum whose terms fade, which several behaviours keep."""

from math import exp

import numpy as np

from hullwatch.behaviours.profiles import Records
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints

FADING = np.dtype([("time", "f8"), ("sum", "f8")])
HOST_MEMORY_SECONDS = 86_400.0
"""Over which a host's scanning, spraying, uploads and verdicts add up. So long a pause ends an episode."""
CHANNEL_MEMORY_SECONDS = 3 * 86_400.0
"""Over which a channel's check-ins and presence add up."""
LATE_SECONDS = 600.0
"""The longest that a sensor holds a record. A much older one is from another file, and resets a profile's time."""


@compiled
def fading_sums(
    profiles: Records, slots: Ints, fresh: Bools, times: Floats, terms: Floats, seconds: float, least: float
) -> Floats:
    """Each profile's sum after each term. It falls by a factor of e in `seconds`, and never below `least`."""
    sums, longest = np.empty(len(slots)), max(seconds, LATE_SECONDS)
    for i, slot in enumerate(slots):
        profile, term = profiles[slot], terms[i]
        if fresh[i]:
            profile["time"], profile["sum"] = times[i], 0
        late = profile["time"] - times[i]
        if late < 0:
            profile["sum"] *= exp(late / seconds)
        # A late term has faded already. Moving the time back for it would fade the same span twice.
        if 0 < late < longest:
            term *= exp(-late / longest)
        else:
            profile["time"] = times[i]
        profile["sum"] = sums[i] = max(profile["sum"] + term, least)
    return sums
