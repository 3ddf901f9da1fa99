import numpy as np
import pytest

from hullwatch import EllipsoidSVC
from hullwatch.svm.full_svc import FullSVC
from hullwatch.svm.kernels.kernel import NAMES
from hullwatch.svm.solver import kernel_cache

RNG = np.random.default_rng(0)
X = RNG.random((900, 5)) * (RNG.random((900, 5)) < 0.7)
Y = (X[:, :3] + RNG.normal(0, 0.1, (900, 3))).argmax(axis=1)


@pytest.mark.parametrize("steps", [50, 10**6], ids=["handed over to working sets", "solved in the cache"])
@pytest.mark.parametrize("kernel", NAMES)
def test_few_rows_give_svcs_optimum(monkeypatch, kernel, steps):
    monkeypatch.setattr(kernel_cache, "MAX_WORK", steps * len(X))
    options = {"C": 2, "kernel": kernel, "gamma": 1, "degree": 2, "coef0": 1, "tol": 1e-5}
    svc = EllipsoidSVC(**options, calibration=None).fit(X, Y)
    assert svc.certified_
    np.testing.assert_allclose(svc.decision_function(X), FullSVC(**options).fit(X, Y).decision_function(X), atol=0.01)


def test_the_order_in_which_threads_fill_the_cache_changes_nothing(monkeypatch):
    one = EllipsoidSVC(n_jobs=1).fit(X, Y)
    monkeypatch.setattr(kernel_cache, "FILL_VALUES", 3 * len(X))
    other = EllipsoidSVC(n_jobs=3).fit(X, Y)
    np.testing.assert_array_equal(one.dual_coef_, other.dual_coef_)
    np.testing.assert_array_equal(one.sigmoids_, other.sigmoids_)


def test_the_state_of_few_rows_starts_a_fit_on_many_and_back(monkeypatch):
    monkeypatch.setattr("hullwatch.svm.ellipsoid.ellipsoid_svc.MAX_CACHED_ROWS", 500)
    state = None
    for rows, labels in ((X[:400], Y[:400] % 2), (X, Y), (X[:450], Y[:450])):
        svc = EllipsoidSVC(gamma=1).fit(rows, labels, start=state)
        expected, state = FullSVC(gamma=1).fit(rows, labels).decision_function(X), svc.state_
        np.testing.assert_allclose(svc.decision_function(X), expected, atol=0.02)
