"""The reference trainer: scikit-learn's `SVC` on all merged rows."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.svm import SVC

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.machines import Machines
from hullwatch.svm.one_vs_rest import ClassWeight, SupportVectorSVC
from hullwatch.svm.solver.merging import Merged

MAX_PRECOMPUTED_ROWS = 12_000
"""`SVC` has no chi2 kernel, and takes it as a whole matrix: a gigabyte at this size."""


class FullSVC(SupportVectorSVC):
    """One-vs-rest `SVC`, with equal rows merged into weights and a bound on each solve."""

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        tol: float = 1e-3,
        max_iter: int = 10_000_000,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _train(self, merged: Merged, kernel: Kernel) -> tuple[Machines, bool]:
        if kernel.name == "chi2" and len(merged) > MAX_PRECOMPUTED_ROWS:
            raise ValueError(
                f"X has {len(merged):,} distinct rows, and SVC takes the chi2 kernel on {MAX_PRECOMPUTED_ROWS:,} "
                "at most. Use the ellipsoid trainer."
            )
        solves = (delayed(self._solve)(kernel, merged.rows, *merged.sides(target)) for target in merged.targets)
        coefficients, intercepts, steps = zip(*Parallel(self.n_jobs, prefer="threads")(solves), strict=True)
        self.n_iter_ = np.array(steps)
        machines = self._machines(merged, kernel, np.column_stack(coefficients), np.array(intercepts))
        return machines, max(steps) < self.max_iter

    def _solve(self, kernel: Kernel, X: Floats, positive: Floats, negative: Floats) -> tuple[Floats, float, int]:
        sides = np.column_stack([negative, positive])
        rows, y = np.nonzero(sides)
        name = {"chi2": kernel, "mahalanobis": "rbf"}.get(kernel.name, kernel.name)
        svc = SVC(C=self.C, kernel=name, gamma=kernel.gamma, degree=kernel.degree, coef0=kernel.coef0)
        svc.set_params(tol=self.tol, max_iter=self.max_iter)
        svc.fit(X[rows] if kernel.metric is None else X[rows] @ np.linalg.cholesky(kernel.metric), y, sides[rows, y])
        coefficients = np.bincount(rows[svc.support_], svc.dual_coef_[0], len(X)).astype(float)
        return coefficients, svc.intercept_[0], int(svc.n_iter_[0])
