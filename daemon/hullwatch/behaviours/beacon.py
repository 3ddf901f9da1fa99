"""Beacons: a channel that checks in again and again after about the same time.

A sequential test follows the gaps. A beacon puts nine in ten within about half of its period, whatever it adds as
jitter, and random arrivals put four in ten there. The test's sum is held between zero and a ceiling (Page's CUSUM),
so a sleep of hours costs one gap. Harmless software keeps time too, so passing the test only makes check-ins count.
The evidence is in how many there are, for how long, and in what they are like.
"""

from dataclasses import dataclass
from math import exp, log

import numpy as np

from hullwatch.behaviours.fading import CHANNEL_MEMORY_SECONDS
from hullwatch.behaviours.profiles import Records
from hullwatch.behaviours.traffic import Profiled, Traffic
from hullwatch.behaviours.weights import HARMLESS_SIGN, NO_EVIDENCE, WEAK_SIGN, log_ratio, shortfall
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints

SHORTEST, LONGEST = 0.48, 1.58
"""The gaps that are hits, in periods."""
BEACON_HITS, RANDOM_HITS = 0.9, exp(-SHORTEST) - exp(-LONGEST)
HIT, MISS = log(BEACON_HITS / RANDOM_HITS), log((1 - BEACON_HITS) / (1 - RANDOM_HITS))
PASSED = 5.0
CEILING = 2 * PASSED
QUIET_SECONDS = (0.5, 20.0)
"""A check-in is a connection after so long without one. The second scale is for those that come as a burst."""
CHECK_INS_THRESHOLD, CHECK_INS_SLOPE = 150, 1.2
LEAST_SECONDS = 5400
"""A video or an open web page polls too, but seldom for so long."""
JITTERED, EXACT_TIMER = 0.25, 0.5
"""The shares of exact gaps between which a beacon's jitter turns into a timer."""
_FIELDS = 10
PERIOD, TEST, CHECK_INS, SECONDS, JITTER, EXACT, SIZES, ALL, SIZE, GAP = range(_FIELDS)
BEACON = np.dtype([("last", "f8"), ("checked_in", "f8", 2), ("rhythms", "f4", (2, _FIELDS))])


@dataclass(frozen=True)
class Rhythm:
    period: Floats
    regularity: Floats
    """From 0 to 1: how far the test has come."""
    check_ins: Floats
    """Those that kept the rhythm, with the old ones fading."""
    seconds: Floats
    jitter: Floats
    """The mean distance of a gap from the period, in periods."""
    exact: Floats
    """The share of gaps that were as long as the one before, to a percent."""
    same_size: Floats
    """The share of check-ins that were about as large as the one before."""
    all_check_ins: Floats


def rhythm_of(traffic: Traffic, channels: Profiled) -> Rhythm:
    found = channels.run(_follow, "beacon", traffic.starts, traffic.sent + traffic.received, traffic.counted)
    regularity = np.minimum(found[TEST] / PASSED, 1)
    return Rhythm(found[PERIOD], regularity, found[CHECK_INS], found[SECONDS], *found[JITTER : ALL + 1])


def beacon_evidence(rhythm: Rhythm) -> Floats:
    """Before what is known of the destination. A timer with no jitter that fires every few minutes is most software."""
    many = CHECK_INS_SLOPE * log_ratio(rhythm.check_ins, CHECK_INS_THRESHOLD)
    lasting = shortfall(rhythm.seconds, LEAST_SECONDS)
    # Among thousands of random gaps some runs pass the test, so most check-ins must have kept the rhythm.
    chance = shortfall(2 * rhythm.check_ins, rhythm.all_check_ins.clip(min=1))
    timer = np.interp(rhythm.period, (45, 240), (0, HARMLESS_SIGN))
    jitter = np.interp(rhythm.exact, (JITTERED, EXACT_TIMER), (1, 0))
    timing = jitter * WEAK_SIGN + (1 - jitter) * timer
    sizes = np.interp(rhythm.same_size, (0.3, 0.8), (HARMLESS_SIGN, WEAK_SIGN))
    return np.asarray(np.maximum(many + lasting + chance + timing + sizes, NO_EVIDENCE))


@compiled
def _follow(profiles: Records, slots: Ints, fresh: Bools, times: Floats, sizes: Floats, counted: Bools) -> Floats:
    """After each connection, the state of the scale that has the more check-ins."""
    found = np.empty((_FIELDS, len(slots)))
    for i, slot in enumerate(slots):
        if fresh[i]:
            profiles[slot] = profiles[0]
        profile = profiles[slot]
        rhythms, checked_in = profile["rhythms"], profile["checked_in"]
        if counted[i]:
            for scale, quiet in enumerate(QUIET_SECONDS):
                if not profile["last"]:
                    checked_in[scale] = times[i]
                elif abs(times[i] - profile["last"]) >= quiet:
                    _check_in(rhythms[scale], abs(times[i] - checked_in[scale]), sizes[i], quiet)
                    checked_in[scale] = times[i]
            profile["last"] = times[i]
        best = int(rhythms[1, CHECK_INS] > rhythms[0, CHECK_INS])
        for name in range(_FIELDS):
            found[name, i] = rhythms[best, name]
    return found


@compiled
def _check_in(rhythm: Floats, gap: float, size: float, quiet: float) -> None:
    period, fading = rhythm[PERIOD], exp(-gap / CHANNEL_MEMORY_SECONDS)
    rhythm[ALL] = rhythm[ALL] * fading + 1
    rhythm[CHECK_INS] *= fading
    # Near the quiet time, the gaps of any dense traffic would look alike.
    if SHORTEST * period <= gap <= LONGEST * period and period >= 3 * quiet:
        step = 1 / (2 + rhythm[TEST] + rhythm[CHECK_INS])
        rhythm[PERIOD] += step * (gap - period)
        rhythm[JITTER] += step * (abs(gap / period - 1) - rhythm[JITTER])
        rhythm[EXACT] += step * ((abs(gap / rhythm[GAP] - 1) <= 0.01) - rhythm[EXACT])
        rhythm[SIZES] += step * ((abs(size - rhythm[SIZE]) <= 0.15 * size + 100) - rhythm[SIZES])
        passed, rhythm[TEST] = rhythm[TEST] >= PASSED, min(rhythm[TEST] + HIT, CEILING)
        if rhythm[TEST] >= PASSED:
            gained = 1 if passed or rhythm[CHECK_INS] else PASSED / HIT
            rhythm[CHECK_INS] += gained
            rhythm[SECONDS] += gap * gained
    else:
        rhythm[TEST] = max(rhythm[TEST] + MISS, 0)
        if rhythm[TEST] == 0:
            rhythm[PERIOD] = gap
    rhythm[SIZE], rhythm[GAP] = size, gap
