"""The cascade of Hiray and Tarapore: train parts apart, merge their support vectors up a tree, and feed back."""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.random import RandomState
from sklearn.utils import check_random_state

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.kernels.points import prepare
from hullwatch.svm.machines import Machines
from hullwatch.svm.one_vs_rest import ClassWeight, SupportVectorSVC, require_positive
from hullwatch.svm.solver import kkt
from hullwatch.svm.solver.decomposition import Solution, solve
from hullwatch.svm.solver.merging import Merged

FIRST_TOL = 0.05
"""The first pass only filters the rows, so its solves may be rough."""
SLACK = 0.02
"""Rows this far outside the margin are fed back too, since the next solution often needs them."""


class CascadeSVC(SupportVectorSVC):
    """One-vs-rest SVMs, each trained as a cascade over `n_parts` random parts of the rows.

    Passes repeat until every row meets the KKT conditions, so the result is that of `SVC`. With `epsilon` they also
    stop, as in the paper, once a pass changes at most that many support vectors. The solves of a layer run through
    joblib: on threads, or wherever `joblib.parallel_config` says, such as a Dask cluster.

    >>> CascadeSVC(n_parts=2).fit([[0], [1], [8], [9]], ["normal", "normal", "dos", "dos"]).predict([[7]])
    array(['dos'], dtype='<U6')

    Hiray and Tarapore, "GPU Implementation of Parallel SVM as Applied to Intrusion Detection System".
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        n_parts: int = 8,
        epsilon: int | None = None,
        max_passes: int = 30,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.n_parts = n_parts
        self.epsilon = epsilon
        self.max_passes = max_passes
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _train(self, merged: Merged, kernel: Kernel) -> tuple[Machines, bool]:
        if not (isinstance(self.n_parts, Integral) and self.n_parts > 0 and int(self.n_parts).bit_count() == 1):
            raise ValueError(f"n_parts is {self.n_parts!r}. It must be a power of two, such as 8.")
        require_positive("max_passes", self.max_passes)
        require_positive("tol", self.tol)
        order = check_random_state(self.random_state).permutation(len(merged))
        parts = np.array_split(order, min(self.n_parts, len(merged)))
        with Parallel(self.n_jobs, prefer="threads") as parallel:
            sides = (merged.sides(target) for target in merged.targets)
            cascades = (Cascade(kernel, merged.rows, self.C * p, self.C * n, self.tol, parallel) for p, n in sides)
            results = [cascade.run(parts, self.max_passes, self.epsilon) for cascade in cascades]
        coefficients, intercepts, certified, self.n_passes_ = (np.array(part) for part in zip(*results, strict=True))
        return self._machines(merged, kernel, coefficients.T, intercepts), bool(certified.all())


class CascadeNode(NamedTuple):
    """Some rows, with coefficients to start from."""

    rows: Ints
    coefficients: Floats


@dataclass(frozen=True)
class Cascade:
    """One binary SVM. `positive` and `negative` bound each row's coefficient."""

    kernel: Kernel
    X: Floats
    positive: Floats
    negative: Floats
    tol: float
    parallel: Parallel

    def run(self, parts: list[Ints], max_passes: int, epsilon: int | None) -> tuple[Floats, float, bool, int]:
        """The coefficients, the intercept, whether they are certified, and the number of passes."""
        beta, leaves, passes = np.zeros(len(self.X)), parts, 0
        while True:
            root = self._climb(
                [CascadeNode(rows, beta[rows]) for rows in leaves], self.tol / 4 if passes else FIRST_TOL
            )
            before, beta, passes = beta, np.zeros(len(beta)), passes + 1
            beta[root.rows] = root.coefficients
            least, greatest = kkt.intercept_range(self._sums(root, parts), beta, self.positive, self.negative)
            if least.max() - greatest.min() <= self.tol:
                return beta, kkt.intercept(least, greatest), True, passes
            intercept = kkt.intercept(least[root.rows], greatest[root.rows])
            if passes >= max_passes or (epsilon is not None and np.sum((before != 0) != (beta != 0)) <= epsilon):
                return beta, intercept, False, passes
            # Only rows at the margin can change the solution, so they alone meet the support vectors again.
            near = np.flatnonzero((np.maximum(least - intercept, intercept - greatest) > -SLACK) & (beta == 0))
            # With the worst pair in each, every leaf makes progress, however the violators are spread.
            feedback = np.append(root.rows, [least.argmax(), greatest.argmin()])
            shares = np.array_split(near, min(len(parts), 1 + len(near) // (2 * len(feedback))))
            leaves = [np.union1d(share, feedback) for share in shares]

    def _climb(self, leaves: list[CascadeNode], tol: float) -> CascadeNode:
        layer = self._solved(leaves, tol)
        while len(layer) > 1:
            layer = self._solved([_united(layer[first : first + 2]) for first in range(0, len(layer), 2)], tol)
        return layer[0]

    def _solved(self, layer: list[CascadeNode], tol: float) -> list[CascadeNode]:
        solutions = self.parallel(
            delayed(_solve)(self.kernel, self.X[rows], self.positive[rows], self.negative[rows], start, tol)
            for rows, start in layer
        )
        return [_support(node.rows, solution.coefficients) for node, solution in zip(layer, solutions, strict=True)]

    def _sums(self, root: CascadeNode, parts: list[Ints]) -> Floats:
        """Each part scores its own rows by the root's support vectors."""
        vectors, sums = self.X[root.rows], np.empty(len(self.X))
        scans = (delayed(_scan)(self.kernel, vectors, root.coefficients, self.X[part]) for part in parts)
        sums[np.concatenate(parts)] = np.concatenate(self.parallel(scans))
        return sums


def _solve(kernel: Kernel, X: Floats, positive: Floats, negative: Floats, start: Floats, tol: float) -> Solution:
    return solve(prepare(kernel, X), positive, negative, start, tol=tol)


def _scan(kernel: Kernel, vectors: Floats, coefficients: Floats, X: Floats) -> Floats:
    return np.asarray(prepare(kernel, X).sums(prepare(kernel, vectors), coefficients[:, None], np.float64)[0])


def _support(rows: Ints, coefficients: Floats) -> CascadeNode:
    """The support vectors. A part of one class has none, and sends a row up in their place."""
    kept = np.flatnonzero(coefficients) if coefficients.any() else [0]
    return CascadeNode(rows[kept], coefficients[kept])


def _united(nodes: list[CascadeNode]) -> CascadeNode:
    """Disjoint solutions add up to a feasible start. Those that share the fed-back vectors average to one."""
    rows, places = np.unique(np.concatenate([node.rows for node in nodes]), return_inverse=True)
    total = np.bincount(places, np.concatenate([node.coefficients for node in nodes])).astype(float)
    return CascadeNode(rows, total if len(rows) == len(places) else total / len(nodes))
