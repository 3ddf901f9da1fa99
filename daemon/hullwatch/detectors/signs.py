"""A sign is one named fact about a subject. Its evidence, in nats, is its weight times its strength."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Floats

OPENS = -2.0
"""The evidence at which a profile becomes a finding, of low severity. At zero it is medium."""
BACKGROUND = 0.3
"""The most evidence for what is real but often harmless, such as the Internet's scanning, so that it ranks last."""
WEAK = 0.5
"""For a trait that intruders have somewhat more often than harmless software, such as an unusual port."""
HARMLESS = -1.5
"""For a trait that intruders mostly avoid, such as a slow timer with no jitter."""
ROUTINE = -4.5
"""For channels that repeat by design: polling at home, a resolver's, and retries from outside."""
SLOPE_BELOW, SLOPE_ABOVE = 4.0, 2.0
"""The evidence in each factor of e by which a quantity falls short of its threshold, or exceeds it."""
COUNT_BASE_RATE = -4.0
"""The evidence before a count is known, for a behaviour that `count_strength` measures."""


@dataclass(frozen=True, eq=False)
class Sign:
    name: str
    weight: float
    """The prior. A model holds its own copy."""
    reason: str = ""
    doubt: str = ""
    """Its sentences for when it speaks for an intrusion, and against. `{0}` is its value and `{note}` its text. Other
    names are its finding's measures. A number may be formatted as `duration`, `period` or `bytes`."""
    is_ceiling: bool = False
    """Where it has a value, its weight is the most that all the signs can add up to."""

    def __call__(self, value: NDArray[Any], strength: NDArray[Any] | None = None) -> "Observed":
        """The sign on a batch's records. Its strength is its value unless given."""
        return Observed(self, value, value if strength is None else strength)


@dataclass(frozen=True)
class Observed:
    sign: Sign
    value: NDArray[Any]
    strength: NDArray[Any]


def log_ratio(value: Floats, threshold: Floats | float) -> Floats:
    return np.asarray(np.log(np.maximum(value / threshold, 1e-9)))


def count_strength(value: Floats, threshold: Floats | float) -> Floats:
    """At the threshold it makes up for `COUNT_BASE_RATE`. It falls steeply below, so that few findings open.

    >>> count_strength(np.array([10 / np.e, 10, 10 * np.e]), 10).round(1)
    array([0., 4., 6.])
    """
    size = log_ratio(value, threshold)
    return np.asarray(np.minimum(SLOPE_BELOW * size, SLOPE_ABOVE * size) - COUNT_BASE_RATE)


def shortfall(value: Floats, threshold: Floats | float) -> Floats:
    """For a precondition: the factors of e by which it is missed."""
    return np.asarray(-np.minimum(log_ratio(value, threshold), 0))
