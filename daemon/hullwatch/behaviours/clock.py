"""The records' clock. A few wrong timestamps neither move it nor reach a profile."""

import numpy as np

from hullwatch.behaviours.profiles import Records
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats

MEDIAN_RECORDS = 9
CLOCK = np.dtype([("ends", "f8", MEDIAN_RECORDS), ("records", "i8"), ("latest", "f8"), ("hours", "f8")])
PLAUSIBLE_SECONDS = 30 * 86_400.0
LONGEST_STEP_SECONDS = 3600.0


@compiled
def advance(clocks: Records, starts: Floats, ends: Floats) -> tuple[Floats, Floats, Floats]:
    """Each connection's start and end, and the hours of traffic that have been watched when it arrives.

    The time is the median end of the last records. A connection that ends a month from it is moved to it.
    """
    clock, starts, ends, hours = clocks[0], starts.copy(), ends.copy(), np.empty(len(ends))
    recent = clock["ends"]
    for row in range(len(ends)):
        if clock["records"] == 0:
            clock["latest"] = ends[row]
        recent[clock["records"] % MEDIAN_RECORDS] = ends[row]
        clock["records"] += 1
        sample = recent[: min(clock["records"], MEDIAN_RECORDS)]
        # A record moves the clock no farther than to its own end, and only if most of the last ones agree.
        stray = abs(ends[row] - clock["latest"]) > PLAUSIBLE_SECONDS
        if stray or ends[row] > clock["latest"]:
            now = _median(sample)
            if abs(now - clock["latest"]) > PLAUSIBLE_SECONDS:
                clock["latest"] = now
            elif now > clock["latest"]:
                clock["hours"] += min(now - clock["latest"], LONGEST_STEP_SECONDS) / 3600
                clock["latest"] = now
            if abs(ends[row] - now) > PLAUSIBLE_SECONDS and len(sample) > 2:
                starts[row] = ends[row] = now
        hours[row] = clock["hours"]
    return starts, ends, hours


@compiled
def _median(values: Floats) -> float:
    """The lower median of a few values, with no array made."""
    median = np.inf
    for value in values:
        below = 0
        for other in values:
            below += other <= value
        if 2 * below >= len(values):
            median = min(median, value)
    return median
