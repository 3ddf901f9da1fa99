"""When a profile's records happen: whether they keep a rhythm, and for how long their source is in touch.

A sequential test follows the gaps. A beacon puts nine in ten within about half of its period, whatever it adds as
jitter, and random arrivals put four in ten there. The test's sum is held between zero and a ceiling (Page's CUSUM),
so a sleep of hours costs one gap.

The test needs the records in order of time, and sensors do not write them so. Each profile therefore has a settled
state, and a chain of its arrivals since then in a ring. When some have come late, the chain is sorted and replayed.
"""

from dataclasses import dataclass
from math import exp, log
from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.profiles.clock import AHEAD_SECONDS
from hullwatch.profiles.table import Records
from hullwatch.profiles.traffic import Profiles

MEMORY_SECONDS = 3 * 86_400.0
"""Over which check-ins and presence add up."""
SHORTEST, LONGEST = 0.48, 1.58
"""The gaps that are hits, in periods."""
BEACON_HITS, RANDOM_HITS = 0.9, exp(-SHORTEST) - exp(-LONGEST)
HIT, MISS = log(BEACON_HITS / RANDOM_HITS), log((1 - BEACON_HITS) / (1 - RANDOM_HITS))
PASSED = 5.0
CEILING = 2 * PASSED
QUIET_SECONDS = (0.5, 20.0)
"""A check-in is a record after so long without one. The second scale is for those that come as a burst."""
SAME_PERIOD = 0.3
"""Two periods that differ by less than this share are one."""
PRESENT_SECONDS = 120.0
"""A source counts as in touch for so long after each connection."""
ARRIVALS_PER_SLOT, MAX_CHAIN = 3, 1 << 15
REPLAY_SHARE = 64
"""A chain is replayed once one in so many of its arrivals is late, which bounds the work for each."""
MAX_TOO_LATE = 16
"""After so many records in a row from before the settled state, it is the state that has the wrong time."""

_FIELDS = 10
PERIOD, TEST, CHECK_INS, SECONDS, JITTER, EXACT, SIZES, ALL, SIZE, GAP = range(_FIELDS)
STATE = np.dtype(
    [
        ("last", "f8"),
        ("checked_in", "f8", 2),
        ("rhythms", "f4", (2, _FIELDS)),
        ("usual", "f4", (2, 2)),  # For each scale: the period that most check-ins kept, and its lead over all others.
        ("until", "f8"),
        *((name, "f4") for name in ("present", "longest", "attempts", "failures")),
    ]
)
CHAIN = np.dtype([("oldest", "i8"), ("newest", "i8"), ("length", "u2"), ("late", "u2"), ("too_late", "u4")])
ARRIVAL = np.dtype([("time", "f8"), ("size", "f4"), ("seconds", "f4"), ("back", "u4"), ("failed", "?")])
DISORDER = np.dtype([("too_late", "i8")])


@dataclass(frozen=True)
class Timing:
    """A value for each record, as of its arrival. The rhythm is that of the scale with the more check-ins."""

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
    present: Floats
    """How long the source has been in touch, with old days fading."""
    longest: Floats
    """The longest connection, in seconds."""
    attempts: Floats
    failed: Floats
    """The share of attempts that were TCP and carried nothing."""
    checked_in: Floats
    """1 where the record itself was a check-in."""
    usual_period: Floats
    """The one that most check-ins have kept, where `period` follows the latest."""


def timing_of(profiles: Profiles) -> Timing:
    traffic, at = profiles.traffic, profiles.at
    ring = traffic.memory.table(f"{profiles.name} arrivals", ARRIVALS_PER_SLOT * profiles.table.capacity)
    stored = profiles.part("timing", STATE), profiles.part("settled", STATE), profiles.part("chain", CHAIN)
    arrivals = ring.part("arrival", ARRIVAL), ring.append(len(at.rows)), traffic.memory.value("disorder", DISORDER)
    times, flags = (traffic.starts, traffic.ends, traffic.now), (traffic.empty & traffic.tcp, traffic.timed)
    found = _follow(*stored, *arrivals, at.rows, at.slots, at.fresh, *times, traffic.sent + traffic.received, *flags)
    found[TEST] = np.minimum(found[TEST] / PASSED, 1)
    return Timing(*found)


@compiled
def _follow(
    states: Records,
    settled: Records,
    chains: Records,
    ring: Records,
    first: int,
    disorder: Records,
    rows: Ints,
    slots: Ints,
    fresh: Bools,
    starts: Floats,
    ends: Floats,
    now: Floats,
    sizes: Floats,
    failed: Bools,
    counted: Bools,
) -> Floats:
    found, capacity = np.zeros((ALL + 7, len(starts))), len(ring) - 1
    for i, row in enumerate(rows):
        slot, number, time, horizon = slots[i], first + i, starts[row], now[row] + AHEAD_SECONDS
        if fresh[i]:
            states[slot], chains[slot] = states[0], chains[0]
        state, chain = states[slot], chains[slot]
        kept_before = state["rhythms"][0, CHECK_INS], state["rhythms"][1, CHECK_INS]
        found[ALL + 5, row] = counted[row] and abs(time - state["last"]) >= QUIET_SECONDS[0]
        if chain["too_late"] >= MAX_TOO_LATE:
            state["last"], state["until"], chain["length"] = 0, 0, 0
        if not chain["length"] or chain["oldest"] <= number - capacity:
            if state["attempts"] or settled[slot]["attempts"]:  # A page that is never written takes no memory.
                settled[slot] = state
            chains[slot] = chains[0]
            chain["oldest"] = chain["newest"] = number
        if counted[row] and time < settled[slot]["last"]:
            chain["too_late"] += 1
            disorder[0]["too_late"] += 1
        elif counted[row]:
            arrival = ring[number % capacity + 1]
            arrival["time"], arrival["size"], arrival["seconds"] = time, sizes[row], ends[row] - time
            arrival["failed"], arrival["back"] = failed[row], number - chain["newest"]
            chain["newest"], chain["length"], chain["too_late"] = number, chain["length"] + 1, 0
            if state["last"] - QUIET_SECONDS[0] < time <= horizon:
                _take(state, arrival)
            else:
                chain["late"] += 1
            is_long = chain["length"] > MAX_CHAIN or chain["oldest"] <= number - 3 * capacity // 4
            if is_long or REPLAY_SHARE * chain["late"] >= chain["length"]:
                _replay(states, settled, slot, chain, ring, horizon, is_long)
        best = int(state["rhythms"][1, CHECK_INS] > state["rhythms"][0, CHECK_INS])
        for field in range(ALL + 1):
            found[field, row] = state["rhythms"][best, field]
        if state["rhythms"][best, CHECK_INS] >= kept_before[best] + 0.5:  # Also where it has since been broken.
            found[TEST, row] = max(found[TEST, row], PASSED)
        found[ALL + 6, row] = state["usual"][best, 0] or state["rhythms"][best, PERIOD]
        # A connection that is still open, or that is yet to be replayed, counts with its own length.
        found[ALL + 1, row] = max(state["present"], ends[row] - time)
        found[ALL + 2, row] = max(state["longest"], ends[row] - time)
        found[ALL + 3, row], found[ALL + 4, row] = state["attempts"], state["failures"] / max(state["attempts"], 1)
    return found


@compiled
def _replay(
    states: Records, settled: Records, slot: int, chain: Any, ring: Records, horizon: float, shorten: bool
) -> None:
    """Work the state out anew in order of time. To `shorten` the chain, its older arrivals are settled."""
    capacity, length, number = len(ring) - 1, int(chain["length"]), chain["newest"]
    places, times, cut = np.empty(length, np.int64), np.empty(length), -np.inf
    for age in range(length):
        place = places[length - 1 - age] = number % capacity + 1
        time = times[length - 1 - age] = ring[place]["time"]
        if not shorten or (age < MAX_CHAIN // 2 and number > chain["newest"] - capacity // 2):
            chain["oldest"], chain["length"] = number, age + 1
        elif time <= horizon:
            cut = max(cut, time)
        number -= ring[place]["back"]
    since, chain["late"], states[slot] = settled[slot]["last"], 0, settled[slot]
    for at in np.argsort(times, kind="mergesort"):
        if (since < times[at] or not since) and times[at] <= horizon:
            _take(states[slot], ring[places[at]])
            if times[at] <= cut:
                settled[slot] = states[slot]


@compiled
def _take(state: Any, arrival: Any) -> None:
    time, seconds = arrival["time"], arrival["seconds"]
    for scale, quiet in enumerate(QUIET_SECONDS):
        if not state["last"]:
            state["checked_in"][scale] = time
        elif time - state["last"] >= quiet:
            _check_in(
                state["rhythms"][scale],
                state["usual"][scale],
                time - state["checked_in"][scale],
                arrival["size"],
                quiet,
            )
            state["checked_in"][scale] = time
    state["last"] = max(state["last"], time)

    until = time + seconds + PRESENT_SECONDS
    if until > state["until"]:
        fading = exp((state["until"] - until) / MEMORY_SECONDS) if state["until"] else 1.0
        state["present"] = state["present"] * fading + until - max(time, state["until"])
        state["attempts"] *= fading
        state["failures"] *= fading
        state["until"] = until
    state["present"], state["longest"] = max(state["present"], seconds), max(state["longest"], seconds)
    state["attempts"] += 1
    state["failures"] += arrival["failed"]


@compiled
def _check_in(rhythm: Floats, usual: Floats, gap: float, size: float, quiet: float) -> None:
    period, fading = rhythm[PERIOD], exp(-gap / MEMORY_SECONDS)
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
            usual[1] += gained if abs(rhythm[PERIOD] - usual[0]) <= SAME_PERIOD * usual[0] else -gained
            if usual[1] <= 0:
                usual[0], usual[1] = rhythm[PERIOD], gained
            elif abs(rhythm[PERIOD] - usual[0]) <= SAME_PERIOD * usual[0]:
                usual[0] += (rhythm[PERIOD] - usual[0]) / min(usual[1], 10)
    else:
        rhythm[TEST] = max(rhythm[TEST] + MISS, 0)
        if rhythm[TEST] == 0:
            rhythm[PERIOD] = gap
    rhythm[SIZE], rhythm[GAP] = size, gap
