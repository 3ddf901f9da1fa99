"""Sequential minimal optimisation on a kernel matrix that fits in memory.

There is one variable for each distinct row: β = α₊ − α₋ in [−negative, positive], where the bounds are C times the
row's weight on either side. The dual's linear term then has slope +1 below positive − negative and −1 above.
"""

from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats
from hullwatch.svm.solver.kkt import optimal_scores

FLAT = 1e-12
"""The curvature assumed between two rows that the kernel cannot tell apart."""
INDEX_BITS = (1 << 16) - 1
"""A matrix of 65,536 rows would take 32 GB, so an index fits."""
_NONE = np.iinfo(np.int64).min


def optimise(
    gram: Floats, sums: Floats, beta: Floats, positive: Floats, negative: Floats, tol: float, max_iter: int
) -> int:
    """Improve `beta` and `sums` = Kβ in place, and return the number of steps taken."""
    whole = gram, gram.diagonal().copy(), np.arange(len(gram))
    return optimise_cached(*whole, sums, beta, positive, negative, tol, max_iter)[0]


@compiled
def sums_of(gram: Any, slots: Any, beta: Any) -> Any:
    """Kβ, without reading the rows whose coefficient is zero."""
    sums = np.zeros(len(beta))
    for row in range(len(beta)):
        factor, values = beta[row], gram[slots[row]]
        if factor:
            for t in range(len(sums)):
                sums[t] += factor * values[t]
    return sums


@compiled
def optimise_cached(
    gram: Any, diagonal: Any, slots: Any, sums: Any, beta: Any, positive: Any, negative: Any, tol: float, max_iter: int
) -> tuple[int, int]:
    """SMO with second-order choice of pairs (Fan, Chen and Lin 2005), until it needs a row that it lacks.

    Row i of the kernel matrix is `gram[slots[i]]`, or missing if that slot is −1.
    Returns the number of steps taken, and that row or −1.
    """
    least, greatest = np.empty(len(beta)), np.empty(len(beta))
    for t in range(len(beta)):
        least[t], greatest[t] = optimal_scores(beta[t], positive[t], negative[t])
    row_i, row_j, step = gram[0], gram[0], 0.0
    for iteration in range(max_iter + 1):
        i = _advance(sums, step, row_i, row_j, least)
        if slots[i] < 0:
            return iteration, i
        row_i, pull = gram[slots[i]], least[i] - sums[i]
        j, widest = _partner(pull, sums, greatest, diagonal[i], diagonal, row_i)
        if widest <= tol or iteration == max_iter:
            return iteration, -1
        if slots[j] < 0:
            return iteration, j
        row_j = gram[slots[j]]
        top = positive[i] - negative[i] if least[i] > 0 else positive[i]
        bottom = positive[j] - negative[j] if greatest[j] < 0 else -negative[j]
        step = (pull + sums[j] - greatest[j]) / max((row_i[i] - row_i[j]) + (row_j[j] - row_i[j]), FLAT)
        step = min(step, top - beta[i], beta[j] - bottom)
        beta[i] = top if step == top - beta[i] else beta[i] + step
        beta[j] = bottom if step == beta[j] - bottom else beta[j] - step
        least[i], greatest[i] = optimal_scores(beta[i], positive[i], negative[i])
        least[j], greatest[j] = optimal_scores(beta[j], positive[j], negative[j])
    return max_iter, -1


@compiled
def _advance(sums: Any, step: float, row_i: Any, row_j: Any, least: Any) -> Any:
    """Take the step, and find the row whose score most needs to rise.

    An argmax does not vectorise. The maximum of integers that sort as the floats do, and end in the index, does.
    """
    best: Any = _NONE
    for t in range(len(sums)):
        sums[t] += step * (np.float64(row_i[t]) - row_j[t])
        bits = np.float64(least[t] - sums[t]).view(np.int64)
        best = max(best, (bits ^ ((bits >> 63) & ~_NONE)) & ~INDEX_BITS | t)
    return best & INDEX_BITS


@compiled
def _partner(pull: float, sums: Any, greatest: Any, own: float, diagonal: Any, row: Any) -> tuple[Any, Any]:
    """The row that gains most from a step with the first, and the widest gap. Float32 is enough to choose by."""
    best, widest = np.int32(0), np.int32(0)
    for t in range(len(sums)):
        gap = max(np.float32(pull + sums[t] - greatest[t]), np.float32(0))
        curvature = max(np.float32((own - row[t]) + (diagonal[t] - row[t])), np.float32(FLAT))
        gain = gap * gap / curvature + min(gap, np.float32(1e-30))  # No gap may round to no gain.
        best = max(best, np.int32(np.float32(gain).view(np.int32) & ~INDEX_BITS | t))
        widest = max(widest, np.float32(gap).view(np.int32))
    return best & INDEX_BITS, np.int32(widest).view(np.float32)
