"""One weighted binary SVM, solved from a warm start in bounded time and memory.

A row's `positive` and `negative` are C times its weight on each side; contradictory labels give it both.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.points import Points
from hullwatch.svm.solver import kkt, smo

TOL = 1e-3
MAX_ITER = 10_000_000
SPARE_ROWS = 256
"""The room in a working set beyond the free support vectors."""
MAX_GRAM_ROWS = 2000
SHRINK = 6
"""A working set is this many times smaller than the rows around it, if the free support vectors fit."""
FLOAT32_REACH = 500
"""Within this `Kernel.reach`, float32 gives kernel values to about three digits or better."""
FLOAT32_STEPS = 100
"""Steps a row after which a working set leaves float32, whose rounding can send SMO in circles."""
INNER_TOL = 0.9
"""An inner solve's share of the tolerance. The rest is room for rounding."""


@dataclass(frozen=True, eq=False)
class Solution:
    coefficients: Floats
    """yα for each row, so that f(x) = Σ coefficient · k(row, x) + intercept."""
    intercept: float
    sums: Floats
    """Kβ: each row's decision value without the intercept."""
    certified: bool
    """Whether every row given meets the KKT conditions within the tolerance."""
    iterations: int

    @classmethod
    def of(cls, sums: Floats, beta: Floats, positive: Floats, negative: Floats, tol: float, iterations: int) -> Self:
        least, greatest = kkt.intercept_range(sums, beta, positive, negative)
        return cls(beta, kkt.intercept(least, greatest), sums, bool(least.max() - greatest.min() <= tol), iterations)


def solve(
    points: Points,
    positive: Floats,
    negative: Floats,
    start: Floats | None = None,
    *,
    rough: bool = False,
    sums: Floats | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Solve by working sets, so that memory is linear in the rows.

    A `rough` solve may stay in float32. `start` need not be feasible, unless `sums` gives its Kβ.

    >>> from hullwatch.svm.kernels.points import Kernel, prepare
    >>> points = prepare(Kernel("linear", 1), np.array([[0.0], [2.0]]))
    >>> solution = solve(points, np.array([0.0, 9.0]), np.array([9.0, 0.0]))
    >>> solution.coefficients, solution.intercept
    (array([-0.5,  0.5]), -1.0)
    """
    beta = np.zeros(len(points)) if start is None else kkt.feasible(start, positive, negative)
    dual = _Dual(points, np.zeros(len(points)) if sums is None else sums.copy(), beta, positive, negative)
    coarse = np.float32 if points.reach.max() < FLOAT32_REACH else np.float64
    fine = coarse if rough else np.float64
    if sums is None and beta.any():
        dual.add(np.flatnonzero(beta), beta[beta != 0], fine)
    allowed = min(max_iter, FLOAT32_STEPS * len(points)) if fine is np.float32 else max_iter
    iterations = dual.descend(tol, allowed, fine, coarse)
    return Solution.of(dual.sums, beta, positive, negative, tol, iterations)


def solve_gram(
    gram: Floats,
    positive: Floats,
    negative: Floats,
    start: Floats | None = None,
    *,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Solve with the whole kernel matrix at hand."""
    gram = np.ascontiguousarray(gram, float)
    beta = np.zeros(len(gram)) if start is None else kkt.feasible(start, positive, negative)
    sums = smo.sums_of(gram, np.arange(len(gram)), beta)
    iterations = smo.optimise(gram, sums, beta, positive, negative, INNER_TOL * tol, max_iter)
    return Solution.of(sums, beta, positive, negative, tol, iterations)


@dataclass(eq=False)
class _Dual:
    """The dual problem on some rows, while the others' coefficients stand still."""

    points: Points
    sums: Floats
    beta: Floats
    positive: Floats
    negative: Floats

    def descend(self, tol: float, max_iter: int, dtype: type, inner: type) -> int:
        """Improve `beta` through ever smaller working sets, down to one whose matrix is at hand.

        `sums` is updated in `dtype`. Working sets may use a coarser one, since the next round mends its errors.
        """
        iterations = 0
        while iterations < max_iter:
            least, greatest = kkt.intercept_range(self.sums, self.beta, self.positive, self.negative)
            gap = least.max() - greatest.min()
            if not gap > tol:
                break
            if len(self.points) <= min(2 * SPARE_ROWS + 1.5 * (least == greatest).sum(), MAX_GRAM_ROWS):
                arrays = self.points.block(self.points, dtype), self.sums, self.beta, self.positive, self.negative
                return iterations + smo.optimise(*arrays, INNER_TOL * tol, max_iter - iterations)
            rows, inner_tol = _working_set(least, greatest), max(INNER_TOL * tol, gap / 10)
            part = self._part(rows)
            allowed = min(max_iter - iterations, FLOAT32_STEPS * len(rows) if inner is np.float32 else max_iter)
            iterations += max(steps := part.descend(inner_tol, allowed, inner, inner), 1)
            change, self.beta[rows] = part.beta - self.beta[rows], part.beta
            self.add(rows[change != 0], change[change != 0], dtype)
            if steps >= allowed or np.abs(part.sums - self.sums[rows]).max() > gap / 4:
                inner = np.float64
        return iterations

    def _part(self, rows: Ints) -> "_Dual":
        bounds = self.positive[rows], self.negative[rows]
        return _Dual(self.points[rows], self.sums[rows], self.beta[rows], *bounds)

    def add(self, vectors: Ints, coefficients: Floats, dtype: type) -> None:
        self.sums += self.points.sums(self.points[vectors], coefficients[:, None], dtype)[0]


def _working_set(least: Floats, greatest: Floats) -> Ints:
    """The free support vectors if there is room, and of the other rows the worst violators of the KKT conditions."""
    free = least == greatest
    intercept = np.median(least[free]) if free.any() else kkt.intercept(least, greatest)
    violation = np.maximum(least - intercept, intercept - greatest)
    size = max(len(least) // SHRINK, min(int(1.1 * free.sum()) + SPARE_ROWS, MAX_GRAM_ROWS - SPARE_ROWS))
    if free.sum() + SPARE_ROWS <= size:
        violation[free] = np.inf
    chosen = np.zeros(len(least), bool)
    for ranking, count in ((-violation, size), (-least, 32), (greatest, 32)):
        chosen[np.argpartition(ranking, count)[:count]] = True
    return np.flatnonzero(chosen)
