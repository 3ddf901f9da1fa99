"""How much a profile had within a short time, whatever the order of arrival.

A fading sum stands at its latest term, so it loses a burst whose records come after later ones. A fixed window of time
holds the same records in any order.
"""

from math import inf

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.profiles.traffic import Profiles

REMEMBERED_WINDOWS = 1 << 17


def burst_sums(profiles: Profiles, name: str, terms: Floats, seconds: float, where: Bools | bool = True) -> Floats:
    """For each record, the sum of terms in the window of `seconds` around it, or the fading sum if that is larger.

    Windows overlap by half, so that no burst is cut in two. They are kept only `where` a burst is possible.
    """
    traffic, sums = profiles.traffic, profiles.fading(name, terms, seconds)
    for half in (0, 1):
        table, window = f"{profiles.name} {name} windows {half}", np.floor(traffic.starts / seconds + half / 2)
        windows = traffic.keyed(table, REMEMBERED_WINDOWS, profiles.taken & where, profiles.keys, window)
        sums = np.maximum(sums, windows.fading("sum", terms, inf))
    return sums
