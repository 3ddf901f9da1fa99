import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC, SVR

from hullwatch.svm.incremental.online import OnlineSVM, OnlineSVR
from hullwatch.svm.kernels.kernel import Kernel

KERNELS = [
    Kernel("rbf", 0.7),
    Kernel("linear", 1.0),
    Kernel("poly", 0.5, degree=2, coef0=1.0),
    Kernel("mahalanobis", 0.5, metric=np.array([[2.0, 0.5], [0.5, 1.0]])),
]
PROBES = np.random.default_rng(0).uniform(-1, 3, (40, 2))


def batch_scores(kernel, C, samples, classes):
    X, y, weights = (np.array(column) for column in zip(*samples, strict=True))
    machines = (SVC(C=C, kernel=kernel, tol=1e-9).fit(X, y == name, weights) for name in classes)
    return np.column_stack([machine.decision_function(PROBES) for machine in machines])


def held(svm):
    return [svm.sample(key) for key in svm.keys]


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=count)
    return rng.normal(size=(count, 2)) * 0.7 + np.array([[0, 0], [2, 0], [1, 2]])[y], y


# A small grid, so that equal samples, contradictory labels and ties are the rule.
coordinate = st.sampled_from([0.0, 1.0, 2.0, 1.0 + 1e-9])
adds = st.tuples(st.tuples(coordinate, coordinate), st.sampled_from("abc"), st.sampled_from([1.0, 1.0, 2.5]))


@settings(max_examples=150)
@given(
    steps=st.lists(st.tuples(st.integers(0, 14), st.one_of(adds, adds, st.none())), min_size=5, max_size=50),
    kernel=st.sampled_from(KERNELS),
    C=st.sampled_from([0.1, 1.0, 30.0]),
)
def test_any_sequence_of_adds_and_forgets_gives_the_batch_solution(steps, kernel, C):
    svm, expected = OnlineSVM(kernel, C, max_size=15), {}
    for key, sample in steps:
        expected.pop(key, None)
        if sample:
            expected[key] = sample
            svm.add(key, np.array(sample[0]), *sample[1:])
        else:
            svm.forget(key)

    assert set(svm.classes) == {label for _, label, _ in expected.values()}
    if len(svm.classes) > 1:
        assert svm.scores(PROBES) == pytest.approx(batch_scores(kernel, C, expected.values(), svm.classes), abs=2e-3)
    assert svm.stabilise() == 0


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_long_stream_stays_within_its_size_and_exact(kernel):
    svm = OnlineSVM(kernel, C=10, max_size=60)
    for key, (x, label) in enumerate(zip(*noisy(400), strict=True)):
        svm.add(key, x, label)

    assert len(svm) == 60
    assert svm.scores(PROBES) == pytest.approx(batch_scores(kernel, 10, held(svm), svm.classes), abs=2e-3)


def test_room_is_made_by_dropping_a_sample_that_the_solution_does_not_need():
    svm = OnlineSVM(Kernel("linear", 1.0), C=10, max_size=3)
    for key, x, label in [("near a", 0.0, "a"), ("near b", 2.0, "b"), ("far a", -5.0, "a"), ("far b", 9.0, "b")]:
        svm.add(key, np.array([x]), label)

    assert list(svm.keys) == ["near a", "near b", "far b"]


def test_a_flood_of_one_record_does_not_push_out_the_others():
    svm = OnlineSVM(Kernel("rbf", 1.0), C=10, max_size=5)
    svm.add("rare", np.array([0.0]), "a")
    for key in range(50):
        svm.add(key, np.array([1.0]), "b")

    assert "rare" in svm.keys


def test_stabilise_repairs_a_solution_that_has_drifted():
    svm = OnlineSVM(KERNELS[0], C=10, max_size=60)
    for key, (x, label) in enumerate(zip(*noisy(60), strict=True)):
        svm.add(key, x, label)
    exact = svm.scores(PROBES)
    svm._duals[0].bias += 0.05

    assert svm.stabilise() > 0
    assert svm.scores(PROBES) == pytest.approx(exact, abs=1e-5)


def test_forgetting_everything_leaves_no_class():
    svm = OnlineSVM(KERNELS[0], C=1, max_size=10)
    svm.add("a", np.zeros(2), "a")
    assert svm.scores(PROBES) == pytest.approx(np.ones((40, 1)))
    svm.forget("a")
    assert svm.scores(PROBES).shape == (40, 0)


def test_a_bad_sample_is_refused_and_replaces_nothing():
    svm = OnlineSVM(KERNELS[0], C=1, max_size=10)
    svm.add("a", np.zeros(2), "a")
    with pytest.raises(ValueError, match="finite"):
        svm.add("a", np.array([np.nan, 0]), "a")
    assert list(svm.keys) == ["a"]


def test_regression_equals_svr_with_repeated_samples():
    X, y = noisy(80)
    X, y = np.vstack([X, X[:30]]), np.concatenate([y, y[:20], y[20:30] + 1]).astype(float)
    svr = OnlineSVR(KERNELS[0], C=10, epsilon=0.1, max_size=90)
    for x, target in zip(X, y, strict=True):
        svr.add(x, target)

    expected = SVR(C=10, epsilon=0.1, gamma=0.7, tol=1e-9).fit(X, y).predict(PROBES)
    assert svr.predict(PROBES) == pytest.approx(expected, abs=1e-3)
