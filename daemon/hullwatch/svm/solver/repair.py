"""Repair: solve on a few rows, scan the others, bring back those inside the margin, until none is left.

What remains is the KKT certificate of the full problem, so the result is the SVM on all rows, whatever the start.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.kernels.points import Points, prepare
from hullwatch.svm.solver import kkt
from hullwatch.svm.solver.decomposition import MAX_ITER, TOL, Solution, solve
from hullwatch.svm.solver.kernel_cache import KernelCache
from hullwatch.svm.solver.margin_scan import MarginScan
from hullwatch.svm.solver.merging import Merged

ADDED_ROWS = 1000
"""How many more rows the solver gets after a scan, plus as many as there are support vectors."""
MAX_SCANS = 100
ROUGH = 0.2
"""The tolerance of a solve while many rows are still inside the margin."""
NEAR = 0.05
"""The tolerance of the float32 solve before an exact one, and the slack below which a row joins that."""


@dataclass(frozen=True, eq=False)
class Problem:
    """One-vs-rest SVMs on the same rows, and the bounds on the work."""

    merged: Merged
    kernel: Kernel
    points: Points
    """The merged rows, on the CPU."""
    C: float
    tol: float = TOL
    max_iter: int = MAX_ITER
    device: str = "cpu"


class BinarySVM:
    """One class against the rest, on its way to the optimum."""

    def __init__(self, problem: Problem, target: int, coefficients: Floats | None = None) -> None:
        self._problem = problem
        self.positive, self.negative = (problem.C * side for side in problem.merged.sides(target))
        self.coefficients = np.zeros(len(problem.merged)) if coefficients is None else coefficients.copy()
        self.intercept = 0.0
        self.kept: Ints = np.arange(0)
        """The rows that the solver sees."""
        self.checked: Ints = np.arange(0)
        """Those of them that it solves on in float64. They only grow, so that repair cannot go in circles."""
        self.rough = False
        """Whether so many rows are inside the margin that a rough solve will do for now."""
        self.solved = False
        """Whether the checked rows meet the KKT conditions."""
        self.certified = False
        """Whether all rows do."""
        self.iterations_left = problem.max_iter

    @property
    def settled(self) -> bool:
        return self.certified or self.iterations_left <= 0

    def solve(self, sums: Floats | None = None) -> None:
        """Solve on the kept rows. `sums` is the last scan's Kβ, which is accurate enough to start a float32 solve."""
        self.solved = False
        if self.rough:
            self.solve_on(self.kept, ROUGH, rough=True, sums=sums)
        else:
            self.checked = self.kept if sums is None else self._near_margin(sums)
            self.solved = self.solve_on(self.checked, self._problem.tol).certified

    def _near_margin(self, sums: Floats) -> Ints:
        """Float64 costs three times as much. Solve in float32 first, and choose the rows that still matter."""
        chosen = self.slack(sums + self.intercept) < 0
        solution = self.solve_on(self.kept, NEAR, rough=True, sums=sums)
        bounds = self.positive[self.kept], self.negative[self.kept]
        chosen[self.kept] |= kkt.slack(solution.sums + solution.intercept, solution.coefficients, *bounds) < NEAR
        chosen[self.checked] = True
        return self.kept.compress((chosen | (self.coefficients != 0))[self.kept])

    def solve_on(self, rows: Ints, tol: float, *, rough: bool = False, sums: Floats | None = None) -> Solution:
        problem, known = self._problem, None if sums is None else sums[rows]
        arrays = problem.points[rows], self.positive[rows], self.negative[rows], self.coefficients[rows]
        tol = max(tol, problem.tol)
        solution = solve(*arrays, rough=rough, sums=known, tol=tol, max_iter=self.iterations_left)
        self.adopt(rows, solution)
        return solution

    def adopt(self, rows: Ints | slice, solution: Solution) -> None:
        self.coefficients[rows], self.intercept = solution.coefficients, solution.intercept
        self.iterations_left -= solution.iterations

    def slack(self, scores: Floats) -> Floats:
        """How far each row's score may move before its coefficient has to: y·f − 1 for an eliminated row."""
        return kkt.slack(scores, self.coefficients, self.positive, self.negative)

    def keep(self, rows: Ints) -> None:
        """Give the solver these rows too. It always has the support vectors."""
        kept = self.coefficients != 0
        kept[self.kept] = kept[rows] = True
        self.kept = np.flatnonzero(kept)

    def begin(self, rows: Ints, *, rough: bool) -> None:
        """Start from these rows, and from those with contradictory labels, which are support vectors for certain."""
        self.keep(np.concatenate([rows, np.flatnonzero(np.minimum(self.positive, self.negative))]))
        self.rough = rough

    def keep_near_margin(self, scores: Floats) -> None:
        """Keep the rows nearest the margin. The worst violators are often alike, so a random sample comes too."""
        slack = np.where(self.coefficients == 0, self.slack(scores), np.inf)
        slack[self.kept] = np.inf
        count = ADDED_ROWS + np.count_nonzero(self.coefficients)
        inside = np.flatnonzero(slack < -ROUGH)
        self.rough = bool(len(inside) > count // 4)
        slack[inside[: count // 2]] = -np.inf
        self.keep(np.argpartition(slack, count)[:count] if count < len(slack) else np.arange(len(slack)))


def solve_cached(problem: Problem, svms: list[BinarySVM], cache: KernelCache) -> Floats:
    """Solve as far as the cache has room, and return all rows' scores. SVMs that are not settled then need `repair`."""
    positive, negative = np.array([svm.positive for svm in svms]), np.array([svm.negative for svm in svms])
    start = np.array([svm.coefficients for svm in svms])
    solutions = cache.solve(positive, negative, start, problem.tol, problem.max_iter)
    rows, scores = cache.rows, np.array([each.sums + each.intercept for each in solutions])
    for svm, solution in zip(svms, solutions, strict=True):
        svm.adopt(slice(None), solution)
        svm.kept, svm.certified = rows, solution.certified
    if not all(svm.settled for svm in svms):
        for svm, own in zip(svms, scores, strict=True):
            svm.kept = np.flatnonzero(svm.coefficients)
            svm.keep_near_margin(own)
    return scores


def repair(problem: Problem, svms: list[BinarySVM], pool: Executor, scans: int | None = None) -> Floats:
    """Take each SVM from its kept rows to the optimum. Returns all rows' approximate scores, a row for each SVM."""
    known: list[Floats | None] = [None] * len(svms)
    on_cpu = problem.device == "cpu"
    points = problem.points if on_cpu else prepare(problem.kernel, problem.merged.rows, device=problem.device)
    scan = MarginScan(points, len(svms), pool)
    unsettled = [k for k, svm in enumerate(svms) if not svm.settled]
    for scans_left in reversed(range(scans or MAX_SCANS)):
        unsettled.sort(key=lambda k: -np.count_nonzero(svms[k].coefficients))
        list(pool.map(lambda k: svms[k].solve(known[k]), unsettled))
        scan.update(np.array([svm.coefficients for svm in svms]))
        known[:] = scan.sums
        list(pool.map(lambda k: _certify(svms[k], scan, k, problem.tol), unsettled))
        unsettled = [k for k in unsettled if not svms[k].settled]
        if not (unsettled and scans_left):
            break
        list(pool.map(lambda k: svms[k].keep_near_margin(scan.sums[k] + svms[k].intercept), unsettled))
    return np.array([sums + svm.intercept for sums, svm in zip(scan.sums, svms, strict=True)])


def _certify(svm: BinarySVM, scan: MarginScan, k: int, tol: float) -> None:
    """Certify the SVM if no eliminated row is inside the margin. The solver has certified the checked rows."""

    def room() -> Floats:
        slack = svm.slack(scan.sums[k] + svm.intercept) + tol / 2
        slack[svm.checked] = np.inf
        return slack

    if svm.solved and not (room() < -scan.errors[k]).any():
        scan.recheck(k, np.flatnonzero(room() < scan.errors[k]))
        svm.certified = bool((room() >= scan.errors[k]).all())


def parameters(svms: list[BinarySVM]) -> tuple[Floats, Floats]:
    """The coefficients, with a column for each SVM, and the intercepts."""
    return np.array([svm.coefficients for svm in svms]).T, np.array([svm.intercept for svm in svms])
