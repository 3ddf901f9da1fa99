"""SMO on all of a few thousand rows, with each kernel row computed once for all SVMs and only if one needs it."""

from threading import Lock

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.points import Points
from hullwatch.svm.solver import kkt, smo
from hullwatch.svm.solver.decomposition import INNER_TOL, Solution

MAX_CACHED_ROWS = 5000
"""If every row were needed, the matrix would take 200 MB, as `SVC`'s cache does."""
FILL_VALUES = 50_000
"""How many kernel values a miss computes. One product for several rows costs little more than for one."""
MAX_WORK = 20_000_000
"""Steps times rows, about 20 ms. A longer solve is better left to working sets, whose steps are cheaper."""


class KernelCache:
    """Threads may share it: a row's values do not depend on which of them computes it, or with which other rows."""

    def __init__(self, points: Points) -> None:
        self._points, self._diagonal = points, points.diagonal
        self._matrix = np.zeros((len(points), len(points)))  # Filled from the top. The rest takes no memory.
        self._slots, self._used, self._lock = np.full(len(points), -1), 0, Lock()

    def solve(self, positive: Floats, negative: Floats, start: Floats, tol: float, max_iter: int) -> Solution:
        """Like `decomposition.solve`, but it gives up after a bounded amount of `MAX_WORK`."""
        beta = kkt.feasible(start, positive, negative)
        self._fill(np.flatnonzero(beta))
        dual = smo.sums_of(self._matrix, self._slots, beta), beta, positive, negative
        steps, allowed = 0, min(max_iter, MAX_WORK // len(beta))
        while True:
            taken, missing = smo.optimise_cached(
                self._matrix, self._diagonal, self._slots, *dual, INNER_TOL * tol, allowed - steps
            )
            steps += taken
            if missing < 0:
                return Solution.of(*dual, tol, steps)
            self._fill(self._likeliest(missing, *kkt.intercept_range(*dual)))

    def _likeliest(self, missing: int, least: Floats, greatest: Floats) -> Ints:
        """The missing row, and the others that violate the KKT conditions most."""
        middle = kkt.intercept(least, greatest)
        violation = np.where(self._slots >= 0, -np.inf, np.maximum(least - middle, middle - greatest))
        violation[missing], count = np.inf, min(FILL_VALUES // len(least), len(least))
        return np.argpartition(violation, -count)[-count:]

    def _fill(self, rows: Ints) -> None:
        rows = rows[self._slots[rows] < 0]
        if len(rows):
            block = self._points.block(self._points[rows], np.float64)
            with self._lock:
                new = self._slots[rows] < 0
                first, self._used = self._used, self._used + int(new.sum())
                self._matrix[first : self._used] = block if new.all() else block[new]
                self._slots[rows[new]] = np.arange(first, self._used)
