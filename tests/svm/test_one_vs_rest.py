import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from hullwatch import CascadeSVC, EllipsoidSVC, MeasureSVC
from hullwatch.svm.full_svc import FullSVC
from hullwatch.svm.platt import probabilities

OPTIONS = {"C": 2, "gamma": 0.5, "tol": 1e-6}
exact = pytest.mark.parametrize("estimator", [EllipsoidSVC, CascadeSVC, FullSVC])


def blobs(*sizes):
    X, y = make_blobs(list(sizes), centers=[[0, 0], [2, 0], [0, 2]][: len(sizes)], random_state=0)
    return X, np.array(["normal", "flood", "scan"])[y]


@exact
@pytest.mark.parametrize("class_weight", [None, "balanced", {"flood": 5}])
def test_two_classes_have_svcs_attributes(estimator, class_weight):
    X, y = blobs(120, 30)
    ours, svc = (each(**OPTIONS, class_weight=class_weight).fit(X, y) for each in (estimator, SVC))
    for name in ("support_", "support_vectors_", "n_support_", "class_weight_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(svc, name))
    np.testing.assert_allclose(ours.dual_coef_, svc.dual_coef_, atol=0.01, strict=True)
    np.testing.assert_allclose(ours.intercept_, svc.intercept_, atol=1e-3, strict=True)


@exact
def test_more_classes_have_a_row_for_each_against_the_rest(estimator):
    X, y = blobs(80, 30, 40)
    ours = estimator(**OPTIONS, class_weight={"scan": 3}).fit(X, y)
    for label, coefficients, intercept in zip(ours.classes_, ours.dual_coef_, ours.intercept_, strict=True):
        svc = SVC(**OPTIONS).fit(X, y == label, np.where(y == "scan", 3, 1))
        by_row = np.bincount(svc.support_, svc.dual_coef_[0], len(X))
        np.testing.assert_allclose(np.bincount(ours.support_, coefficients, len(X)), by_row, atol=0.01)
        assert intercept == pytest.approx(svc.intercept_[0], abs=1e-3)


@exact
def test_one_row_stands_for_its_equals_and_rows_without_weight_keep_their_place(estimator):
    X, y = blobs(150, 150)
    X, weights = X.round(), np.arange(len(X)) % 3
    ours = estimator(**OPTIONS).fit(X, y, weights)
    assert weights[ours.support_].all()
    np.testing.assert_array_equal(X[ours.support_], ours.support_vectors_)
    np.testing.assert_array_equal(y[ours.support_] == ours.classes_[1], ours.dual_coef_[0] > 0)
    by_formula = rbf_kernel(X, ours.support_vectors_, 0.5) @ ours.dual_coef_[0] + ours.intercept_
    np.testing.assert_allclose(by_formula, SVC(**OPTIONS).fit(X, y, weights).decision_function(X), atol=1e-3)


@exact
def test_only_a_linear_kernel_has_feature_weights(estimator):
    X, y = blobs(60, 40)
    ours, svc = (each(**OPTIONS, kernel="linear").fit(X, y) for each in (estimator, SVC))
    np.testing.assert_allclose(ours.coef_, svc.coef_, atol=1e-3, strict=True)
    assert not hasattr(estimator().fit(X, y), "coef_")


def test_class_weights_leave_gamma_and_the_probabilities_to_the_rows():
    X, y = blobs(900, 100)
    ours = EllipsoidSVC(class_weight="balanced").fit(X, y)
    assert ours.machines_.kernel.gamma == pytest.approx(1 / (2 * X.var()))
    assert probabilities(ours.machines_.exact_scores(X), ours.sigmoids_)[:, 0].mean() == pytest.approx(0.1, abs=0.03)


def test_a_measure_for_each_row_is_weighted_as_svc_weights_the_row():
    X, y = blobs(40, 15)
    ours, svc = (each(C=2, gamma=0.5, class_weight="balanced").fit(X, y) for each in (MeasureSVC, SVC))
    np.testing.assert_allclose(ours.decision_function(X), svc.decision_function(X), atol=0.01)
    np.testing.assert_allclose(ours.intercept_, svc.intercept_, atol=0.01, strict=True)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [({"flood": 0}, r"class_weight\['flood'\] is 0"), ("even", "class_weight"), ({"flod": 2}, "not in class_weight")],
)
def test_a_bad_class_weight_is_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        EllipsoidSVC(class_weight=class_weight).fit(*blobs(10, 10))
