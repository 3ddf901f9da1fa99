"""Exact one-vs-rest SVMs."""

import numpy as np

from hullwatch.learn.machines import Machines
from hullwatch.learn.one_vs_rest import OneVsRestSVC
from hullwatch.learn.solver import solve


class EllipsoidSVC(OneVsRestSVC):
    def __init__(
        self,
        *,
        C=1.0,
        kernel="rbf",
        gamma="scale",
        degree=3,
        coef0=0.0,
        calibration="held_out",
        device="cpu",
        n_jobs=None,
        random_state=0,
    ):
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.calibration, self.device, self.n_jobs, self.random_state = calibration, device, n_jobs, random_state

    def fit(self, X, y, sample_weight=None, *, start=None):
        merged = self._merge(X, y, sample_weight)
        kernel = self._kernel(merged)
        solutions = [solve(kernel, merged.rows, *(self.C * side for side in merged.sides(k))) for k in merged.targets]
        coefficients = np.column_stack([s.coefficients for s in solutions])
        machines = Machines.from_rows(kernel, merged.rows, coefficients, np.array([s.intercept for s in solutions]))
        self.timings_, self.n_kept_, self.state_ = {}, len(merged), {}
        return self._adopt(machines, all(s.certified for s in solutions))
