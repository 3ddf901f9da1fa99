from dataclasses import replace

import numpy as np
from sklearn.svm import SVC

from hullwatch import EllipsoidSVC
from hullwatch.svm.solver import repair


def test_repair_ends_even_if_the_float32_solve_misses_rows_that_matter(monkeypatch):
    solve = repair.solve

    def misleading(*arguments, rough, **options):
        solution = solve(*arguments, rough=rough, **options)
        return replace(solution, sums=100 * solution.sums) if rough else solution

    monkeypatch.setattr(repair, "solve", misleading)
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = X[:, 0] + rng.normal(0, 0.02, len(X)) > X[:, 1] ** 2
    svc = EllipsoidSVC(C=8, gamma=5, calibration=None).fit(X, y)
    assert svc.certified_
    np.testing.assert_allclose(svc.decision_function(X), SVC(C=8, gamma=5).fit(X, y).decision_function(X), atol=0.02)
