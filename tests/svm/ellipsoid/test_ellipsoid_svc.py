import io

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from hullwatch import EllipsoidSVC
from hullwatch.svm.full_svc import FullSVC
from hullwatch.svm.kernels.kernel import NAMES
from hullwatch.svm.solver import repair

OPTIONS = {"C": 8, "gamma": 2, "calibration": None}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """So that small data needs elimination and several repairs, as large data does."""
    monkeypatch.setattr(repair, "ADDED_ROWS", 100)
    monkeypatch.setattr("hullwatch.svm.solver.kernel_cache.MAX_CACHED_ROWS", 250)
    monkeypatch.setattr("hullwatch.svm.ellipsoid.elimination.FIRST_ROWS", 30)
    monkeypatch.setattr("hullwatch.svm.ellipsoid.elimination.CLUSTERED_ROWS", 350)


def blobs(count, seed=0, classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    return np.abs(np.array([[1, 1], [2, 1], [1, 2], [3, 3]])[y] + rng.normal(0, 0.25, (count, 2))), y


def flat(count, seed=0):
    """One-hot, constant and repeated columns."""
    X, y = blobs(count, seed)
    return np.column_stack([X, np.eye(3)[(X[:, 0] * 2).astype(int) % 3], np.ones(count), X[:, 0]]), y


def repetitive(count, seed=0):
    X, y = blobs(count, seed)
    return (X * 3).round() / 3, y


def reference(X, y, weights=None):
    fits = [SVC(C=8, gamma=2, tol=1e-5).fit(X, y == label, weights) for label in np.unique(y)]
    return np.column_stack([svc.decision_function(X) for svc in fits])


@parametrize_with_checks([EllipsoidSVC(), FullSVC()])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [blobs, flat, repetitive])
def test_equals_svc_on_all_rows(make):
    X, y = make(3000)
    svc = EllipsoidSVC(**OPTIONS).fit(X, y)
    assert svc.certified_
    assert svc.n_kept_ < 0.7 * len(X)
    np.testing.assert_allclose(svc.decision_function(X), reference(X, y), atol=0.02)


def test_weights_mean_what_they_mean_to_svc():
    X, y = blobs(1500)
    weights = np.random.default_rng(0).choice([0.2, 1, 30], len(y))
    scores = EllipsoidSVC(**OPTIONS).fit(X, y, weights).decision_function(X)
    np.testing.assert_allclose(scores, reference(X, y, weights), atol=0.02)
    assert np.abs(scores - reference(X, y)).max() > 0.5


@pytest.mark.parametrize("kernel", NAMES)
def test_every_kernel_gives_the_full_svm(kernel):
    X, y = blobs(800, classes=2)
    options = {"C": 2, "kernel": kernel, "gamma": 1, "degree": 2, "coef0": 1, "tol": 1e-5}
    svc = EllipsoidSVC(**options, calibration=None).fit(X, y)
    assert svc.certified_
    np.testing.assert_allclose(svc.decision_function(X), FullSVC(**options).fit(X, y).decision_function(X), atol=0.02)


def test_gamma_scale_is_svcs():
    X, y = repetitive(300)
    assert EllipsoidSVC(calibration=None).fit(X, y).machines_.kernel.gamma == pytest.approx(1 / (2 * X.var()))


def test_rows_far_from_zero_lose_no_precision():
    X, y = blobs(600)
    scores = EllipsoidSVC(**OPTIONS).fit(X + 1e9, y).machines_.scores(X + 1e9)
    np.testing.assert_allclose(scores, reference(X, y), atol=0.02)


def test_a_seed_gives_the_same_model_whatever_the_threads_and_the_order_of_rows():
    X, y = flat(1500)
    one = EllipsoidSVC(**OPTIONS, n_jobs=1, random_state=7).fit(X, y)
    other = EllipsoidSVC(**OPTIONS, n_jobs=3, random_state=7).fit(X[::-1], y[::-1])
    np.testing.assert_array_equal(one.machines_.coefficients, other.machines_.coefficients)


def stored(state):
    np.savez(file := io.BytesIO(), **state)
    return dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))


CHANGES = {
    "added": lambda X, y: (np.vstack([X, X[:40] + 0.4]), np.append(y, y[:40]), None),
    "removed": lambda X, y: (X[300:], y[300:], None),
    "reweighted": lambda X, y: (X, y, np.where(y == 1, 0.1, 3)),
    "relabelled": lambda X, y: (X, np.where(X[:, 0] < 0.6, 1, y), None),
    "new first class": lambda X, y: (np.vstack([X, X[:40] + 1]), np.append(y, [-1] * 40), None),
    "class gone": lambda X, y: (X[y > 0], y[y > 0], None),
    "new column": lambda X, y: (np.block([[X, 0 * X], [X[:40], X[:40]]]), np.append(y, [7] * 40), None),
    "fewer columns": lambda X, y: (X[:, :1], y, None),
    "all new": lambda X, y: (X[:700] * 1.5, y[:700], None),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("change", CHANGES)
def test_retraining_ends_where_training_from_nothing_does(change, classes):
    X, y = blobs(1200, classes=3 if change == "class gone" else classes)
    state = stored(EllipsoidSVC(**OPTIONS).fit(X, y).state_)
    X, y, weights = CHANGES[change](X, y)
    svc = EllipsoidSVC(**OPTIONS).fit(X, y, weights, start=state)
    assert svc.certified_
    np.testing.assert_allclose(svc.machines_.exact_scores(X), reference(X, y, weights), atol=0.02)


def test_retraining_on_the_same_rows_under_other_names_takes_no_step():
    X, y = blobs(1500)
    first = EllipsoidSVC(**OPTIONS).fit(X, y)
    again = EllipsoidSVC(**OPTIONS).fit(np.column_stack([X, np.zeros(len(X))]), -y, start=first.state_)
    assert first.n_iter_.all()
    assert again.n_iter_.tolist() == [0, 0, 0]


def test_a_new_class_or_gamma_leaves_the_other_classes_ellipsoids_alone():
    X, y = blobs(1500, classes=4)
    first = EllipsoidSVC(**OPTIONS).fit(X[y < 3], y[y < 3])
    again = EllipsoidSVC(C=8, gamma=1, calibration=None, random_state=1).fit(X, y, start=first.state_)
    old = again.state_["clusters"][:, 0] < 3
    assert again.certified_
    assert not old.all()
    np.testing.assert_array_equal(again.state_["centres"][old], first.state_["centres"])


def test_a_misleading_state_cannot_fake_the_certificate():
    X, y = blobs(1500)
    state = EllipsoidSVC(**OPTIONS).fit(X, y).state_
    state |= {"scores": -50 * state["scores"], "coefficients": state["coefficients"][:, ::-1]}
    np.testing.assert_allclose(
        EllipsoidSVC(**OPTIONS).fit(X, y, start=state).decision_function(X), reference(X, y), atol=0.02
    )


def test_the_thesis_as_printed_is_close_but_not_certified():
    X, y = blobs(600)
    printed = {"clustering": "gibbs", "ellipsoid_solver": "cvxpy", "repair": False, "calibration": "eliminated"}
    svc = EllipsoidSVC(C=8, gamma=2, **printed).fit(X, y)
    assert not svc.certified_
    assert svc.n_kept_ < len(X) / 2
    assert (svc.predict_proba(X).argmax(axis=1) == y).mean() > 0.85


def test_probabilities_are_nearly_as_good_as_the_true_ones():
    (X, y), (new, truth) = blobs(1500, classes=2), blobs(4000, seed=1, classes=2)
    true = 1 / (1 + np.exp(-(new[:, 0] - 1.5) / 0.25**2))
    assert log_loss(truth, EllipsoidSVC(C=8, gamma=2).fit(X, y).predict_proba(new)) < log_loss(truth, true) + 0.03


def test_memorised_noise_gives_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.random((400, 5)), rng.integers(2, size=400)
    svc = EllipsoidSVC(C=100, gamma=30).fit(X, y)
    assert svc.score(X, y) == 1
    assert svc.predict_proba(X).max() < 0.75


@pytest.mark.parametrize("estimator", [EllipsoidSVC, FullSVC])
class TestAwkwardInput:
    def test_a_class_of_one_row_is_learned(self, estimator):
        X, y = blobs(300)
        assert estimator(C=8, gamma=2).fit([*X, [4, 4]], [*y, 9]).predict([[4, 4]]) == [9]

    def test_equal_rows_with_contradictory_labels_go_to_the_heavier(self, estimator):
        svc = estimator(C=8, gamma=2).fit([[0]] * 3 + [[1]] * 3, list("aababb"))
        assert svc.certified_
        assert svc.predict([[0], [1]]).tolist() == ["a", "b"]

    def test_constant_features_give_the_commonest_class(self, estimator):
        svc = estimator().fit(np.ones((7, 3)), list("abbbbcc"))
        assert svc.certified_
        assert svc.predict(np.ones((1, 3))) == ["b"]

    def test_a_solve_that_hits_its_bound_says_so(self, estimator):
        with pytest.warns(ConvergenceWarning):
            assert not estimator(C=8, gamma=2, max_iter=5).fit(*blobs(500)).certified_

    @pytest.mark.parametrize(
        ("options", "X", "y", "weights", "message"),
        [
            ({}, [[0], [1]], "aa", None, "one class only"),
            ({}, [[0], [1]], "ab", [1, 0], "one class only"),
            ({}, [[0], [1]], "ab", [1, -1], "negative"),
            ({}, [[0], [np.nan]], "ab", None, "NaN"),
            ({"C": 0}, [[0], [1]], "ab", None, "C is 0"),
            ({"gamma": "wide"}, [[0], [1]], "ab", None, "gamma is 'wide'"),
            ({"kernel": "sigmoid"}, [[0], [1]], "ab", None, "no kernel 'sigmoid'"),
            ({"kernel": "poly", "degree": 1.5}, [[0], [1]], "ab", None, "degree is 1.5"),
            ({"kernel": "chi2"}, [[-1], [1]], "ab", None, "negative values"),
            ({"kernel": "poly", "gamma": 1}, [[0], [1e9]], "ab", None, "Scale X"),
            ({"gamma": 1}, [[0], [1e9]], "ab", None, "Scale X"),
        ],
    )
    def test_is_refused_with_the_cause(self, estimator, options, X, y, weights, message):
        with pytest.raises(ValueError, match=message):
            estimator(**options).fit(X, list(y), weights)
