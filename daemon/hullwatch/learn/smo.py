"""Sequential minimal optimisation on a kernel matrix that fits in memory.

There is one variable for each distinct row: β = α₊ − α₋ in [−negative, positive], where the bounds are C times the
row's weight on either side. The dual's linear term then has slope +1 below positive − negative and −1 above.
"""

from typing import Any

import numpy as np
from numba import njit

FLAT = 1e-12
"""The curvature assumed between two rows that the kernel cannot tell apart."""
INDEX_BITS = (1 << 16) - 1
"""A matrix of 65,536 rows would take 32 GB, so an index fits."""
_NONE = np.iinfo(np.int64).min


@njit(cache=True, nogil=True, error_model="numpy")
def optimise(gram: Any, sums: Any, beta: Any, positive: Any, negative: Any, tol: float, max_iter: int) -> int:
    """Improve `beta` and `sums` = Kβ in place, by second-order choice of pairs (Fan, Chen and Lin 2005).

    Returns the number of steps taken.
    """
    n = len(beta)
    diagonal, least, greatest = np.empty(n), np.empty(n), np.empty(n)
    for t in range(n):
        diagonal[t] = gram[t, t]
        least[t], greatest[t] = _optimal_scores(beta[t], positive[t], negative[t])
    i, j, step = 0, 0, 0.0
    for iteration in range(max_iter + 1):
        rising, falling = _NONE, _NONE
        row_i, row_j = gram[i], gram[j]
        for t in range(n):
            sums[t] += step * (row_i[t] - row_j[t])
            rising = max(rising, _ranked(least[t] - sums[t], t))
            falling = max(falling, _ranked(sums[t] - greatest[t], t))
        i, j = rising & INDEX_BITS, falling & INDEX_BITS
        pull = least[i] - sums[i]
        if pull + sums[j] - greatest[j] <= tol or iteration == max_iter:
            return iteration
        best, row_i, own = _NONE, gram[i], diagonal[i]
        for t in range(n):
            gap = max(pull + sums[t] - greatest[t], 0.0)
            best = max(best, _ranked(gap * gap / max(own + diagonal[t] - 2 * row_i[t], FLAT), t))
        j = best & INDEX_BITS
        top = positive[i] - negative[i] if least[i] > 0 else positive[i]
        bottom = positive[j] - negative[j] if greatest[j] < 0 else -negative[j]
        step = (pull + sums[j] - greatest[j]) / max(own + diagonal[j] - 2 * row_i[j], FLAT)
        step = min(step, top - beta[i], beta[j] - bottom)
        beta[i] = top if step == top - beta[i] else beta[i] + step
        beta[j] = bottom if step == beta[j] - bottom else beta[j] - step
        least[i], greatest[i] = _optimal_scores(beta[i], positive[i], negative[i])
        least[j], greatest[j] = _optimal_scores(beta[j], positive[j], negative[j])
    return max_iter


@njit(cache=True, nogil=True, inline="always")
def _ranked(value: float, index: int) -> Any:
    """An integer that sorts as `value` does and ends in `index`. An integer maximum vectorises; an argmax does not."""
    bits = np.float64(value).view(np.int64)
    return (bits ^ ((bits >> 63) & ~_NONE)) & ~INDEX_BITS | index


@njit(cache=True, nogil=True)
def _optimal_scores(beta: float, positive: float, negative: float) -> tuple[float, float]:
    """The least and the greatest decision value at which this coefficient is optimal."""
    kink = positive - negative
    least = -np.inf if beta >= positive else 1.0 if beta < kink else -1.0
    greatest = np.inf if beta <= -negative else -1.0 if beta > kink else 1.0
    return least, greatest
