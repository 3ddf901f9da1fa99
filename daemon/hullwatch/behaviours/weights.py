"""The scale that all behaviours share, in nats. An incident reaches medium severity at zero."""

import numpy as np

from hullwatch.data.arrays import Floats

NO_EVIDENCE = -20.0
OPENS = -2.0
"""The evidence at which a profile becomes a finding, of low severity."""
BACKGROUND = 0.3
"""The most evidence for what is real but often harmless, such as the Internet's scanning, so that it ranks last."""

WEAK_SIGN = 0.5
"""Added for a trait that intruders have somewhat more often than harmless software, such as an unusual port."""
HARMLESS_SIGN = -1.5
"""Added for a trait that intruders mostly avoid, such as a slow timer with no jitter."""
ROUTINE = -4.5
"""Added for channels that repeat by design: polling at home, a resolver's, and retries from outside."""

SLOPE_BELOW, SLOPE_ABOVE = 4.0, 2.0
"""The evidence in each factor of e by which a quantity falls short of its threshold, or exceeds it."""


def log_ratio(value: Floats, threshold: Floats | float) -> Floats:
    return np.asarray(np.log(np.maximum(value / threshold, 1e-9)))


def count_evidence(value: Floats, threshold: Floats | float) -> Floats:
    """Zero at the threshold. It falls steeply below, so that ordinary traffic opens few findings.

    >>> count_evidence(np.array([10 / np.e, 10, 10 * np.e]), 10).round(1)
    array([-4.,  0.,  2.])
    """
    size = log_ratio(value, threshold)
    return np.asarray(np.minimum(SLOPE_BELOW * size, SLOPE_ABOVE * size))


def shortfall(value: Floats, threshold: Floats | float) -> Floats:
    """The same for a precondition: meeting it adds nothing."""
    return np.asarray(SLOPE_BELOW * np.minimum(log_ratio(value, threshold), 0))
