"""SVMs on up to 30,000 rows, which share each kernel row and compute it only if one of them asks for it.

In a round each SVM is solved on the cached rows, and then asks for those that violate its margin most. They are
computed together, so what the cache holds does not depend on the threads.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.points import Points
from hullwatch.svm.solver import kkt, smo
from hullwatch.svm.solver.decomposition import INNER_TOL, MAX_GRAM_ROWS, Solution

Result = TypeVar("Result")

MAX_CACHED_ROWS = 30_000
VALUES_PER_MEGABYTE = 125_000
MIN_THREADED_ROWS, MIN_THREADED_VALUES = 1500, 400_000
"""On fewer rows, or with fewer values in the cache, threads would only queue for the interpreter's lock."""
FILL_ROWS = 128
"""The most rows that one thread computes at a time."""
MIN_WANTED, WANTED_SHARE = 10, 0.1
"""An SVM asks for so many rows of either side, and for this share of its support vectors more."""
INNER_GAP = 0.1
"""The share of the KKT gap that a solve on the cached rows leaves."""


class KernelCache:
    def __init__(self, points: Points, pool: Executor, megabytes: float) -> None:
        """Memory is taken only as rows are computed."""
        self._points, self._diagonal, self._pool = points, points.diagonal, pool
        self._matrix = np.empty((int(min(megabytes * VALUES_PER_MEGABYTE / len(points), len(points))), len(points)))
        self._slots, self._used = np.full(len(points), -1), 0

    @staticmethod
    def suits(rows: int, support: int, megabytes: float) -> bool:
        """Whether to try a cache on so many rows, with so many support vectors to start from."""
        return rows <= MAX_CACHED_ROWS and rows * max(support, 1) <= megabytes * VALUES_PER_MEGABYTE

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(self._slots >= 0)

    def solve(self, positive: Floats, negative: Floats, start: Floats, tol: float, max_iter: int) -> list[Solution]:
        """Like `decomposition.solve`, with a row of each array for each SVM. It gives up when the cache is full."""
        beta = np.array(list(map(kkt.feasible, start, positive, negative)))
        self._fill(np.flatnonzero(beta.any(axis=0) & (self._slots < 0)))
        cached = self._matrix, self._diagonal, self._slots
        sums = self._map(lambda own: smo.sums_of(self._matrix, self._slots, own), beta)
        duals = list(zip(sums, beta, positive, negative, strict=True))
        steps, wanted, waiting = [0] * len(beta), np.zeros(len(self._points), bool), list(range(len(beta)))

        def descend(k: int) -> bool:
            taken, is_waiting = _descend(cached, duals[k], tol, max_iter - steps[k], wanted)
            steps[k] += taken
            return is_waiting

        while waiting := list(compress(waiting, self._map(descend, waiting))):
            if self._used + len(rows := np.flatnonzero(wanted)) > len(self._matrix):
                break
            self._fill(rows)
            wanted[:] = False
        return [Solution.of(*dual, tol, taken) for dual, taken in zip(duals, steps, strict=True)]

    def _map(self, work: Callable[[Any], Result], items: Sequence[Any] | Floats) -> list[Result]:
        large = len(self._points) >= MIN_THREADED_ROWS and self._used * len(self._points) >= MIN_THREADED_VALUES
        return list(self._pool.map(work, items) if large and len(items) > 1 else map(work, items))

    def _fill(self, rows: Ints) -> None:
        def fill(part: Ints) -> None:
            first = self._slots[part[0]]
            self._points.block(self._points[part], np.float64, out=self._matrix[first : first + len(part)])

        if len(rows):
            self._slots[rows], self._used = np.arange(len(rows)) + self._used, self._used + len(rows)
            size = math.ceil(len(rows) / math.ceil(len(rows) / FILL_ROWS))
            self._map(fill, [rows[first : first + size] for first in range(0, len(rows), size)])


@compiled
def _descend(cached: Any, dual: Any, tol: float, max_iter: int, wanted: Any) -> tuple[int, bool]:
    """Improve the dual while the cached rows hold over half of the KKT gap. Then mark the rows that are `wanted`.

    Returns the number of steps taken, and whether it waits for those rows.
    """
    (_, _, slots), (sums, beta, positive, negative) = cached, dual
    steps, rows = 0, np.empty(len(beta), np.intp)
    while steps < max_iter:
        least, greatest = kkt.intercept_range(sums, beta, positive, negative)
        gap, count, support = _highest(least, 1.0) + _highest(greatest, -1.0), 0, 0
        if not gap > tol:
            break
        for t in range(len(beta)):
            rows[count] = t
            count += slots[t] >= 0
        high, low = -np.inf, np.inf
        for t in rows[:count]:
            high, low = max(high, least[t]), min(low, greatest[t])
            support += beta[t] != 0
        if not high - low > max(tol, gap / 2):
            _mark_worst(least, 1.0, high, MIN_WANTED + int(WANTED_SHARE * support), wanted)
            _mark_worst(greatest, -1.0, low, MIN_WANTED + int(WANTED_SHARE * support), wanted)
            return steps, True
        size, middle, room = 0, (high + low) / 2, INNER_GAP * (high - low)
        for t in rows[:count]:
            rows[size] = t
            size += (least[t] >= middle - room) | (greatest[t] <= middle + room)
        inner_tol = max(INNER_TOL * tol, INNER_GAP * gap)
        steps += max(_optimise_on(rows[:size], cached, dual, inner_tol, max_iter - steps), 1)
    return steps, False


@compiled
def _highest(values: Any, sign: float) -> float:
    highest = -np.inf
    for value in values:
        highest = max(highest, sign * value)
    return highest


@compiled
def _mark_worst(values: Any, sign: float, limit: float, count: int, wanted: Any) -> None:
    """In each of `count` runs of rows, the one farthest beyond the limit. The worst of all rows are often alike."""
    for run in range(count):
        worst, farthest = -1, sign * limit
        for t in range(run * len(values) // count, (run + 1) * len(values) // count):
            if sign * values[t] > farthest:
                worst, farthest = t, sign * values[t]
        if worst >= 0:
            wanted[worst] = True


@compiled
def _optimise_on(rows: Any, cached: Any, dual: Any, tol: float, max_iter: int) -> int:
    """SMO on some of the cached rows. It updates all rows' sums, and returns the number of steps taken."""
    (matrix, diagonal, slots), (sums, beta, positive, negative) = cached, dual
    own = np.empty((5, len(rows)))
    for place, column in enumerate((diagonal, sums, beta, positive, negative)):
        for at, t in enumerate(rows):
            own[place, at] = column[t]
    gram = np.empty((min(len(rows), MAX_GRAM_ROWS**2 // len(rows)), len(rows)))
    gram[0] = 0  # SMO begins with a step of zero along this row, so it must hold no NaN.
    missing, source, change = np.full(len(rows), -1), (matrix, slots, rows), np.zeros(len(beta))
    steps = smo.optimise_cached(gram, own[0], missing, source, own[1], own[2], own[3], own[4], tol, max_iter)
    for at, t in enumerate(rows):
        change[t], beta[t] = own[2, at] - beta[t], own[2, at]
    for t, added in enumerate(smo.sums_of(matrix, slots, change)):
        sums[t] += added
    return steps
