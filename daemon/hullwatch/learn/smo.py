"""Sequential minimal optimisation on a kernel matrix that fits in memory.

There is one variable for each distinct row: β = α₊ − α₋ in [−negative, positive], where the bounds are C times the
row's weight on either side. The dual's linear term then has slope +1 below positive − negative and −1 above.
"""

from typing import Any

import numpy as np
from numba import njit

FLAT = 1e-12
"""The curvature assumed between two rows that the kernel cannot tell apart."""


@njit(cache=True, nogil=True)
def slopes(beta: float, positive: float, negative: float) -> tuple[float, float]:
    """The least and the greatest decision value at which this coefficient is optimal."""
    kink = positive - negative
    least = -np.inf if beta >= positive else 1.0 if beta < kink else -1.0
    greatest = np.inf if beta <= -negative else -1.0 if beta > kink else 1.0
    return least, greatest


@njit(cache=True, nogil=True)
def optimise(gram: Any, sums: Any, beta: Any, positive: Any, negative: Any, tol: float, max_iter: int) -> int:
    """Improve `beta` and `sums` = Kβ in place, by second-order choice of pairs (Fan, Chen and Lin 2005).

    Returns the number of steps taken.
    """
    n = len(beta)
    diagonal = np.diag(gram).copy()
    least, greatest = np.empty(n), np.empty(n)
    for t in range(n):
        least[t], greatest[t] = slopes(beta[t], positive[t], negative[t])
    for iteration in range(max_iter):
        i, pull = 0, -np.inf
        for t in range(n):
            if least[t] - sums[t] > pull:
                i, pull = t, least[t] - sums[t]
        j, best, widest = 0, 0.0, 0.0
        for t in range(n):
            gap = pull - (greatest[t] - sums[t])
            if gap > 0:
                widest = max(widest, gap)
                gain = gap * gap / max(diagonal[i] + diagonal[t] - 2 * gram[i, t], FLAT)
                if gain > best:
                    j, best = t, gain
        if widest <= tol:
            return iteration
        top = positive[i] - negative[i] if least[i] > 0 else positive[i]
        bottom = positive[j] - negative[j] if greatest[j] < 0 else -negative[j]
        step = (pull - greatest[j] + sums[j]) / max(diagonal[i] + diagonal[j] - 2 * gram[i, j], FLAT)
        step = min(step, top - beta[i], beta[j] - bottom)
        beta[i] = top if step == top - beta[i] else beta[i] + step
        beta[j] = bottom if step == beta[j] - bottom else beta[j] - step
        least[i], greatest[i] = slopes(beta[i], positive[i], negative[i])
        least[j], greatest[j] = slopes(beta[j], positive[j], negative[j])
        for t in range(n):
            sums[t] += step * (gram[i, t] - gram[j, t])
    return max_iter
