"""A sum whose terms fade, which several behaviours keep."""

from math import exp

import numpy as np

from hullwatch.behaviours.profiles import Records
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.compiled import compiled

FADING = np.dtype([("time", "f8"), ("sum", "f8")])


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
        if not 0 < profile["time"] - times[i] < 600:  # Records that are hours late start a run of their own.
            profile["time"] = times[i]
        profile["sum"] = sums[i] = max(profile["sum"] + terms[i], least)
    return sums
