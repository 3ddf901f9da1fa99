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
    rows = np.arange(len(gram))
    whole = gram, gram.diagonal().copy(), rows, (gram, rows, rows)
    return optimise_cached(*whole, sums, beta, positive, negative, tol, max_iter)


@compiled
def sums_of(gram: Any, slots: Any, beta: Any) -> Any:
    """Kβ, without reading the rows whose coefficient is zero. Four rows at a time keep the memory busy."""
    sums, rows, count = np.zeros(len(beta)), np.empty(len(beta), np.intp), 0
    for row in range(len(beta)):
        rows[count] = row
        count += beta[row] != 0
    for at in range(0, count - 3, 4):
        i, j, k, m = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        a, b, c, d = gram[slots[i]], gram[slots[j]], gram[slots[k]], gram[slots[m]]
        w, x, y, z = beta[i], beta[j], beta[k], beta[m]
        for t in range(len(sums)):
            sums[t] += w * a[t] + x * b[t] + y * c[t] + z * d[t]
    for row in rows[count - count % 4 : count]:
        factor, values = beta[row], gram[slots[row]]
        for t in range(len(sums)):
            sums[t] += factor * values[t]
    return sums


@compiled
def optimise_cached(
    gram: Any,
    diagonal: Any,
    slots: Any,
    source: Any,
    sums: Any,
    beta: Any,
    positive: Any,
    negative: Any,
    tol: float,
    max_iter: int,
) -> int:
    """SMO with second-order choice of pairs (Fan, Chen and Lin 2005). Returns the number of steps taken.

    Row i of the kernel matrix is `gram[slots[i]]`. If that slot is −1, the row is gathered from `source` into the next
    free row of `gram`, and the solve ends when there is none.
    """
    least, greatest = np.empty(len(beta)), np.empty(len(beta))
    for t in range(len(beta)):
        least[t], greatest[t] = optimal_scores(beta[t], positive[t], negative[t])
    row_i, row_j, step, used = gram[0], gram[0], 0.0, 0
    for iteration in range(max_iter + 1):
        i = _advance(sums, step, row_i, row_j, least)
        if used + 2 > len(gram) < len(beta):
            return iteration
        if slots[i] < 0:
            slots[i], used = _gather(source, i, gram, used), used + 1
        row_i, pull = gram[slots[i]], least[i] - sums[i]
        j, widest = _partner(pull, sums, greatest, diagonal[i], diagonal, row_i)
        if widest <= tol or iteration == max_iter:
            return iteration
        if slots[j] < 0:
            slots[j], used = _gather(source, j, gram, used), used + 1
        row_j = gram[slots[j]]
        top = positive[i] - negative[i] if least[i] > 0 else positive[i]
        bottom = positive[j] - negative[j] if greatest[j] < 0 else -negative[j]
        step = (pull + sums[j] - greatest[j]) / max((row_i[i] - row_i[j]) + (row_j[j] - row_i[j]), FLAT)
        step = min(step, top - beta[i], beta[j] - bottom)
        beta[i] = top if step == top - beta[i] else beta[i] + step
        beta[j] = bottom if step == beta[j] - bottom else beta[j] - step
        least[i], greatest[i] = optimal_scores(beta[i], positive[i], negative[i])
        least[j], greatest[j] = optimal_scores(beta[j], positive[j], negative[j])
    return max_iter


@compiled
def _gather(source: Any, row: int, gram: Any, slot: int) -> int:
    """`source` is a larger kernel matrix, its slots, and the places of this problem's rows in it."""
    matrix, slots, rows = source
    values, gathered = matrix[slots[rows[row]]], gram[slot]
    for at in range(len(rows)):
        gathered[at] = values[np.uint64(rows[at])]
    return slot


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
