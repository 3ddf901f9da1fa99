"""Persistent channels: connected for hours, or back again and again, with or without a rhythm."""

from dataclasses import dataclass
from math import exp

import numpy as np

from hullwatch.behaviours.fading import CHANNEL_MEMORY_SECONDS, LATE_SECONDS
from hullwatch.behaviours.profiles import Records
from hullwatch.behaviours.traffic import Profiled, Traffic
from hullwatch.behaviours.weights import SLOPE_ABOVE, log_ratio
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints

PRESENT_SECONDS = 120.0
"""A source counts as in touch for so long after each connection."""
SECONDS_THRESHOLD, PRESENCE_ALONE = 86_400, -0.1
"""However long a channel stays connected, it needs one more sign to reach medium."""
ATTEMPTS_THRESHOLD, ATTEMPTS_SLOPE, MOST_FOR_ATTEMPTS = 300, 0.8, 2.4
PERSISTENT = np.dtype([("until", "f8"), *((name, "f4") for name in ("present", "longest", "attempts", "failures"))])


@dataclass(frozen=True)
class Presence:
    seconds: Floats
    """How long the source has been in touch, with old days fading."""
    longest: Floats
    """The longest connection, in seconds."""
    attempts: Floats
    unanswered: Floats
    """The share of attempts that got no answer."""


def presence_of(traffic: Traffic, channels: Profiled) -> Presence:
    failed = traffic.empty & traffic.tcp
    return Presence(*channels.run(_follow, "persistent", traffic.starts, traffic.ends, failed, traffic.counted))


def persistent_evidence(presence: Presence) -> Floats:
    """Push and chat services stay connected all day too. They answer, and seldom need to connect again."""
    lasting = np.minimum(SLOPE_ABOVE * log_ratio(presence.seconds, SECONDS_THRESHOLD), 0) + PRESENCE_ALONE
    returning = (ATTEMPTS_SLOPE * log_ratio(presence.attempts, ATTEMPTS_THRESHOLD)).clip(0, MOST_FOR_ATTEMPTS)
    return np.asarray(lasting + returning + presence.unanswered)


@compiled
def _follow(
    profiles: Records, slots: Ints, fresh: Bools, starts: Floats, ends: Floats, failed: Bools, counted: Bools
) -> Floats:
    found = np.empty((4, len(slots)))
    for i, slot in enumerate(slots):
        if fresh[i]:
            profiles[slot] = profiles[0]
            profiles[slot]["until"] = starts[i]
        profile, until, seconds = profiles[slot], ends[i] + PRESENT_SECONDS, ends[i] - starts[i]
        if until > profile["until"]:
            fading = exp((profile["until"] - until) / CHANNEL_MEMORY_SECONDS)
            profile["present"] = profile["present"] * fading + until - max(starts[i], profile["until"])
            profile["attempts"] *= fading
            profile["failures"] *= fading
            profile["until"] = until
        elif until < profile["until"] - LATE_SECONDS:
            profile["until"] = until
        # A long connection is logged when it ends, after the short ones that it spans.
        profile["present"], profile["longest"] = max(profile["present"], seconds), max(profile["longest"], seconds)
        profile["attempts"] += counted[i]
        profile["failures"] += counted[i] and failed[i]
        found[0, i], found[1, i], found[2, i] = profile["present"], profile["longest"], profile["attempts"]
        found[3, i] = profile["failures"] / max(profile["attempts"], 1)
    return found
