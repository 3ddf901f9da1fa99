"""Repair: solve on a few rows, scan the others, bring back those inside the margin, until none is left.

What remains is the KKT certificate of the full problem, so the result is the SVM on all rows, whatever the start.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.machines import Machines
from hullwatch.svm.solver import kkt
from hullwatch.svm.solver.decomposition import MAX_ITER, ROUGH, TOL, solve
from hullwatch.svm.solver.margin_scan import MarginScan
from hullwatch.svm.solver.merging import Merged

WATCHED_ROWS = 3000
"""How many more rows the solver gets after a scan, plus half as many as there are support vectors."""
MAX_SCANS = 100


@dataclass(frozen=True, eq=False)
class Problem:
    """One-vs-rest SVMs on the same rows, and the bounds on the work."""

    merged: Merged
    kernel: Kernel
    C: float
    tol: float = TOL
    max_iter: int = MAX_ITER
    device: str = "cpu"


class Svm:
    """One class against the rest, on its way to the optimum."""

    def __init__(self, problem: Problem, target: int, coefficients: Floats | None = None) -> None:
        self._problem = problem
        self.positive, self.negative = (problem.C * side for side in problem.merged.sides(target))
        self.coefficients = np.zeros(len(problem.merged)) if coefficients is None else coefficients.copy()
        self.intercept = 0.0
        self.kept: Ints = np.arange(0)
        """The rows that the solver sees."""
        self.rough = False
        """Whether so many rows are inside the margin that a rough solve will do for now."""
        self.solved = False
        """Whether the kept rows meet the KKT conditions."""
        self.certified = False
        """Whether all rows do."""
        self.iterations_left = problem.max_iter

    def solve(self) -> None:
        rows, problem = self.kept, self._problem
        tol = max(problem.tol, ROUGH) if self.rough else problem.tol
        bounds, start = (self.positive[rows], self.negative[rows]), self.coefficients[rows]
        X = problem.merged.rows[rows]
        solution = solve(problem.kernel, X, *bounds, start, tol=tol, max_iter=self.iterations_left)
        self.coefficients[rows], self.intercept = solution.coefficients, solution.intercept
        self.solved = solution.certified and not self.rough
        self.iterations_left -= solution.iterations

    def slack(self, scores: Floats) -> Floats:
        """How far each row's score may move before its coefficient has to: y·f − 1 for an eliminated row."""
        least, greatest = kkt.intercept_range(scores, self.coefficients, self.positive, self.negative)
        return np.minimum(-least, greatest)

    def keep(self, rows: Ints) -> None:
        """Give the solver these rows too. It always has the support vectors."""
        kept = self.coefficients != 0
        kept[self.kept] = kept[rows] = True
        self.kept = np.flatnonzero(kept)

    def begin(self, rows: Ints, *, rough: bool) -> None:
        """Start from these rows, and from those with contradictory labels, which are support vectors for certain."""
        self.keep(np.concatenate([rows, np.flatnonzero(np.minimum(self.positive, self.negative))]))
        self.rough = rough

    def watch(self, scores: Floats) -> None:
        """Keep the rows nearest the margin. The worst offenders are often alike, so a fair sample of them comes too."""
        slack = np.where(self.coefficients == 0, self.slack(scores), np.inf)
        slack[self.kept] = np.inf
        count = WATCHED_ROWS + np.count_nonzero(self.coefficients) // 2
        inside = np.flatnonzero(slack < -ROUGH)
        self.rough = bool(len(inside) > count // 4)
        slack[inside[: count // 2]] = -np.inf
        self.keep(np.argpartition(slack, count)[:count] if count < len(slack) else np.arange(len(slack)))


def repair(problem: Problem, svms: list[Svm], pool: Executor, scans: int | None = None) -> Floats:
    """Take each SVM from its kept rows to the optimum. Returns all rows' approximate scores, a row for each SVM."""
    margins = MarginScan(problem.kernel, problem.merged.rows, len(svms), problem.device, pool)
    unsettled = list(range(len(svms)))
    for scans_left in reversed(range(scans or MAX_SCANS)):
        unsettled.sort(key=lambda k: -np.count_nonzero(svms[k].coefficients))
        list(pool.map(lambda k: svms[k].solve(), unsettled))
        margins.update(np.array([svm.coefficients for svm in svms]))
        list(pool.map(lambda k: _check(svms[k], margins, k, problem.tol), unsettled))
        unsettled = [k for k in unsettled if not svms[k].certified and svms[k].iterations_left > 0]
        if not (unsettled and scans_left):
            break
        list(pool.map(lambda k: svms[k].watch(margins.sums[k] + svms[k].intercept), unsettled))
    return np.array([sums + svm.intercept for sums, svm in zip(margins.sums, svms, strict=True)])


def _check(svm: Svm, margins: MarginScan, k: int, tol: float) -> None:
    """Certify the SVM if no eliminated row is inside the margin. The solver has checked the kept rows in float64."""

    def room() -> Floats:
        slack = svm.slack(margins.sums[k] + svm.intercept) + tol / 2
        slack[svm.kept] = np.inf
        return slack

    if svm.solved and not (room() < -margins.errors[k]).any():
        margins.recheck(k, np.flatnonzero(room() < margins.errors[k]))
        svm.certified = bool((room() >= margins.errors[k]).all())


def machines_of(problem: Problem, svms: list[Svm]) -> Machines:
    coefficients, intercepts = np.array([svm.coefficients for svm in svms]), np.array([svm.intercept for svm in svms])
    return Machines.from_rows(problem.kernel, problem.merged.rows, coefficients.T, intercepts)
