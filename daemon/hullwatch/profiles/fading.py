"""A sum whose terms fade, and may come in any order."""

from math import exp, inf

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.profiles.table import Records

FADING = np.dtype([("time", "f8"), ("sum", "f8"), ("other_time", "f8"), ("other_sum", "f8")])
"""Two sums, each as of its latest term. The other serves terms from another time, such as a backlog's."""
HOST_MEMORY_SECONDS = 86_400.0
"""Over which a host's scanning, spraying, uploads and verdicts add up. So long a pause ends an episode."""
DISORDER_SECONDS = 6 * 3600.0
"""Records may be shuffled within so long."""
REACH = 5.0
"""In memories. A term that is farther from a sum in time has nothing to do with it."""


@compiled
def fading_sums(
    profiles: Records, rows: Ints, slots: Ints, fresh: Bools, times: Floats, terms: Floats, seconds: float, least: float
) -> Floats:
    """The profile's sum after each of `rows`. It falls by a factor of e in `seconds`, and never below `least`."""
    sums, reach = np.zeros(len(times)), REACH * seconds
    for i, row in enumerate(rows):
        profile, term, time = profiles[slots[i]], terms[row], times[row]
        if fresh[i]:
            profile["time"], profile["sum"], profile["other_time"], profile["other_sum"] = time, 0, 0, 0
        if abs(time - profile["time"]) > reach:
            other_time, other_sum = profile["other_time"], profile["other_sum"]
            resumes = abs(time - other_time) <= reach
            # The larger sum is kept aside, while more of its terms may still come.
            if resumes or profile["sum"] > other_sum or abs(time - other_time) > DISORDER_SECONDS:
                profile["other_time"], profile["other_sum"] = profile["time"], profile["sum"]
            profile["time"], profile["sum"] = (other_time, other_sum) if resumes else (time, 0.0)
        late = profile["time"] - time
        if late < 0:
            profile["time"], profile["sum"] = time, profile["sum"] * (exp(late / seconds) if seconds < inf else 1.0)
        elif late > 0:
            term *= exp(-late / seconds)
        profile["sum"] = sums[row] = max(profile["sum"] + term, least)
    return sums
