"""A site's clock, from its records' times. Wrong timestamps do not move it."""

from dataclasses import dataclass

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.profiles.fading import DISORDER_SECONDS
from hullwatch.profiles.table import Records

MEDIAN_RECORDS = 9
AHEAD_SECONDS, PLAUSIBLE_SECONDS = 86_400.0, 30 * 86_400.0
"""A record that ends so long after the clock, or before it, is a stray."""
JUMP_RECORDS = 200
"""So many strays that agree move the clock, or as many as it has seen at its present time."""
HOURS = 1024
CLOCK = np.dtype(
    [
        ("ends", "f8", MEDIAN_RECORDS),
        ("records", "i8"),
        ("since_jump", "i8"),
        ("latest", "f8"),
        ("hours", "f8"),
        ("stray_end", "f8"),
        ("votes", "f8"),
        ("strays", "i8"),
        ("late", "i8"),
        ("behind", "i8"),  # The records in a row that were over a day late.
        ("spans", "f8", (HOURS, 2)),  # The first and last time in each of the recent hours.
    ]
)


@dataclass(frozen=True)
class Times:
    """A value for each record, as of its arrival."""

    starts: Floats
    ends: Floats
    now: Floats
    """The site's clock."""
    hours: Floats
    """How much traffic has been watched, whatever its order."""


def advance(clock: Records, starts: Floats, ends: Floats) -> Times:
    return Times(*_advance(clock, starts, ends))


def advance_with_others(clock: Records, joint: Records, starts: Floats, ends: Floats, own: Bools, order: Ints) -> Times:
    """Only its `own` records move the clock. The others read the `joint` one, which all records move in this order."""
    if not joint["records"][0]:
        joint[:] = clock
    columns = np.empty((4, len(starts)))
    columns[:, order] = _advance(joint, starts[order], ends[order])
    columns[:, own] = _advance(clock, starts[own], ends[own])
    return Times(*columns)


def peek(clock: Records, starts: Floats, ends: Floats) -> Times:
    """The same for records that must not move the clock."""
    now, hours = (np.full(len(starts), clock[name][0]) for name in ("latest", "hours"))
    return Times(starts, ends, now if clock["records"][0] else ends, hours)


@compiled
def _advance(clocks: Records, starts: Floats, ends: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The time is the highest median end of the last records so far. A lone record a month from it is moved to it."""
    clock, starts, ends = clocks[0], starts.copy(), ends.copy()
    recent, now, hours = clock["ends"], np.empty(len(ends)), np.empty(len(ends))
    for row, end in enumerate(ends):
        if clock["records"] == 0:
            clock["latest"] = end
        recent[clock["records"] % MEDIAN_RECORDS] = end
        clock["records"] += 1
        sample, ahead = recent[: min(clock["records"], MEDIAN_RECORDS)], end - clock["latest"]
        if -PLAUSIBLE_SECONDS <= ahead < -AHEAD_SECONDS:
            clock["late"] += 1
            clock["behind"] += 1
            if clock["behind"] > clock["since_jump"]:  # It was the fewer records ahead that had the wrong time.
                clock["late"] -= clock["behind"]
                clock["strays"] += clock["since_jump"]
                clock["latest"], clock["since_jump"], clock["behind"] = end, clock["behind"], 0
        elif -AHEAD_SECONDS <= ahead <= AHEAD_SECONDS:
            clock["since_jump"], clock["behind"] = clock["since_jump"] + 1, 0
            clock["late"] += ahead < -DISORDER_SECONDS
            # Live records that come between a backlog's win the vote, and a backlog that is far behind never does.
            clock["votes"] = max(clock["votes"] - 0.5, 0) if clock["stray_end"] > clock["latest"] else 0
            median = _median(sample) if ahead > 0 else -np.inf
            if 0 < median - clock["latest"] <= AHEAD_SECONDS:
                clock["latest"] = median
        else:
            clock["votes"] = clock["votes"] + 1 if abs(end - clock["stray_end"]) <= AHEAD_SECONDS else 1
            clock["stray_end"] = end
            clock["strays"] += 1
            if clock["votes"] > min(clock["since_jump"], JUMP_RECORDS):
                clock["strays"] -= int(clock["votes"])
                clock["latest"], clock["since_jump"], clock["votes"] = end, clock["votes"], 0
            elif len(sample) > 2 and min(abs(ahead), abs(end - _median(sample))) > PLAUSIBLE_SECONDS:
                starts[row] = ends[row] = end = clock["latest"]
        hour = np.floor(end / 3600)  # Far quicker than `//`.
        span = clock["spans"][int(hour) % HOURS]
        if np.floor(span[0] / 3600) != hour:
            span[:] = end
        clock["hours"] += (max(span[0] - end, 0) + max(end - span[1], 0)) / 3600
        span[0], span[1] = min(span[0], end), max(span[1], end)
        now[row], hours[row] = clock["latest"], clock["hours"]
    return starts, ends, now, hours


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
