"""A sum whose terms fade, which several behaviours keep."""

from math import exp

import numpy as np

from hullwatch.behaviours.profiles import Records
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.compiled import compiled

FADING = np.dtype([("time", "f8"), ("sum", "f8")])
HOST_MEMORY_SECONDS = 86_400.0
"""Over which a host's scanning, spraying, uploads and verdicts add up. So long a pause ends an episode."""
CHANNEL_MEMORY_SECONDS = 3 * 86_400.0
"""Over which a channel's check-ins and presence add up."""
LATE_SECONDS = 600.0
"""The longest that a sensor holds a record. An older one is from another file, and resets its profile's time."""


@compiled
def fading_sums(
    profiles: Records, slots: Ints, fresh: Bools, times: Floats, terms: Floats, seconds: float, least: float
) -> Floats:
    """Each profile's sum after each term. It falls by a factor of e in `seconds`, and never below `least`."""
    sums = np.empty(len(slots))
    for i, slot in enumerate(slots):
        profile = profiles[slot]
        if fresh[i]:
            profile["time"], profile["sum"] = times[i], 0
        if times[i] > profile["time"]:
            profile["sum"] *= exp((profile["time"] - times[i]) / seconds)
        if not 0 < profile["time"] - times[i] < LATE_SECONDS:
            profile["time"] = times[i]
        profile["sum"] = sums[i] = max(profile["sum"] + terms[i], least)
    return sums
