"""One weighted binary SVM, solved from a warm start in bounded time and memory.

A row's `positive` and `negative` are C times its weight on each side; contradictory labels give it both.
"""

from dataclasses import dataclass

import numpy as np

from hullwatch.arrays import Floats
from hullwatch.learn import kkt, smo
from hullwatch.learn.expansion import Expansion
from hullwatch.learn.kernels import Kernel

TOL = 1e-3
MAX_ITER = 10_000_000
WORKING_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Solution:
    coefficients: Floats
    """yα for each row, so that f(x) = Σ coefficient · k(row, x) + intercept."""
    intercept: float
    certified: bool
    """Whether every row given meets the KKT conditions within the tolerance."""
    iterations: int


def solve(
    kernel: Kernel,
    X: Floats,
    positive: Floats,
    negative: Floats,
    start: Floats | None = None,
    *,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Solve by working sets, so that memory is linear in the rows. `start` need not be feasible.

    >>> solution = solve(Kernel("linear", 1), np.array([[0.0], [2.0]]), np.array([0.0, 9.0]), np.array([9.0, 0.0]))
    >>> solution.coefficients, solution.intercept
    (array([-0.5,  0.5]), -1.0)
    """
    beta = np.zeros(len(X)) if start is None else kkt.feasible(start, positive, negative)
    sums = Expansion(kernel, X[beta != 0], beta[beta != 0])(X)
    iterations = 0
    while True:
        least, greatest = kkt.intercept_range(sums, beta, positive, negative)
        gap = least.max() - greatest.min()
        if gap <= tol or iterations >= max_iter:
            return Solution(beta, kkt.intercept(least, greatest), bool(gap <= tol), iterations)
        rows = np.union1d(np.argsort(-least)[: WORKING_ROWS // 2], np.argsort(greatest)[: WORKING_ROWS // 2])
        moved, aim = beta[rows], max(0.9 * tol, gap / 10)
        gram = kernel(X[rows], X[rows])
        steps = smo.optimise(gram, sums[rows], moved, positive[rows], negative[rows], aim, max_iter - iterations)
        iterations += max(steps, 1)
        change = moved - beta[rows]
        sums += Expansion(kernel, X[rows[change != 0]], change[change != 0])(X)
        beta[rows] = moved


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
    iterations = smo.optimise(gram, gram @ beta, beta, positive, negative, 0.9 * tol, max_iter)
    least, greatest = kkt.intercept_range(gram @ beta, beta, positive, negative)
    return Solution(beta, kkt.intercept(least, greatest), bool(least.max() - greatest.min() <= tol), iterations)
