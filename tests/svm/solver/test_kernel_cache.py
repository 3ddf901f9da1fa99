import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from hullwatch import EllipsoidSVC
from hullwatch.svm.full_svc import FullSVC
from hullwatch.svm.kernels.kernel import NAMES
from hullwatch.svm.solver import kernel_cache
from hullwatch.svm.solver.decomposition import MAX_GRAM_ROWS

RNG = np.random.default_rng(0)
X = RNG.random((900, 5)) * (RNG.random((900, 5)) < 0.7)
Y = (X[:, :3] + RNG.normal(0, 0.1, (900, 3))).argmax(axis=1)


def megabytes(rows):
    return (rows * len(X) + 1) * 8 / 1e6


@pytest.mark.parametrize(
    "room", [0.1, 1, 80, 900], ids=["no cache", "no room", "handed over to repair", "solved in the cache"]
)
@pytest.mark.parametrize("kernel", NAMES)
def test_few_rows_give_svcs_optimum(kernel, room):
    options = {"C": 2, "kernel": kernel, "gamma": 1, "degree": 2, "coef0": 1, "tol": 1e-5}
    svc = EllipsoidSVC(**options, calibration=None, cache_size=megabytes(room)).fit(X, Y)
    assert svc.certified_
    np.testing.assert_allclose(svc.decision_function(X), FullSVC(**options).fit(X, Y).decision_function(X), atol=0.01)


def test_probabilities_barely_depend_on_when_the_cache_is_full():
    roomy = EllipsoidSVC(C=8, gamma=1).fit(X, Y)
    for room in (len(roomy.support_) // 2, roomy.n_kept_):
        cramped = EllipsoidSVC(C=8, gamma=1, cache_size=megabytes(room)).fit(X, Y)
        np.testing.assert_allclose(cramped.predict_proba(X), roomy.predict_proba(X), atol=0.03)


@pytest.mark.parametrize("size", [np.uint8(200), np.float16(200), np.int32(20_000), 1e308])
def test_any_number_with_room_for_all_rows_gives_the_same_machines(size):
    np.testing.assert_array_equal(
        EllipsoidSVC(cache_size=size).fit(X, Y).dual_coef_, EllipsoidSVC().fit(X, Y).dual_coef_
    )


def test_many_classes_need_few_kernel_rows_beyond_their_support_vectors():
    rows, labels = make_blobs(6000, 10, centers=16, cluster_std=2, random_state=0)
    svc = EllipsoidSVC(C=32, calibration=None).fit(rows, labels)
    assert svc.certified_
    assert svc.n_kept_ < 3 * len(svc.support_) < len(rows) / 2


def test_a_solve_whose_own_matrix_fills_up_goes_on_to_the_optimum():
    rng = np.random.default_rng(0)
    rows, labels = rng.random((2600, 8)), rng.integers(2, size=2600)
    svc, full = (kind(C=10, gamma=20).fit(rows, labels) for kind in (EllipsoidSVC, SVC))
    assert svc.certified_
    assert len(svc.support_) > MAX_GRAM_ROWS
    np.testing.assert_allclose(svc.decision_function(rows), full.decision_function(rows), atol=0.01)


def test_the_order_in_which_threads_fill_the_cache_changes_nothing(monkeypatch):
    one = EllipsoidSVC(n_jobs=1).fit(X, Y)
    monkeypatch.setattr(kernel_cache, "FILL_ROWS", 3)
    monkeypatch.setattr(kernel_cache, "MIN_THREADED_ROWS", 0)
    monkeypatch.setattr(kernel_cache, "MIN_THREADED_VALUES", 0)
    other = EllipsoidSVC(n_jobs=3).fit(X, Y)
    np.testing.assert_array_equal(one.dual_coef_, other.dual_coef_)
    np.testing.assert_array_equal(one.sigmoids_, other.sigmoids_)


def test_the_state_of_few_rows_starts_a_fit_on_many_and_back(monkeypatch):
    monkeypatch.setattr(kernel_cache, "MAX_CACHED_ROWS", 500)
    state = None
    for rows, labels in ((X[:400], Y[:400] % 2), (X, Y), (X[:450], Y[:450])):
        svc = EllipsoidSVC(gamma=1).fit(rows, labels, start=state)
        expected, state = FullSVC(gamma=1).fit(rows, labels).decision_function(X), svc.state_
        np.testing.assert_allclose(svc.decision_function(X), expected, atol=0.02)
