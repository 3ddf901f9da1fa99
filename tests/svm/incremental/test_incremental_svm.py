import numpy as np
import pytest
from river import checks
from sklearn.svm import SVC

from hullwatch import IncrementalSVM


def stream(count, seed=0):
    """Two classes apart along a feature that is a thousand times smaller than the noise beside it."""
    rng = np.random.default_rng(seed)
    for label in rng.integers(2, size=count).tolist():
        yield {"signal": 3.0 * label + rng.normal(0, 0.7), "noise": rng.normal(0, 1000)}, label


@pytest.mark.slow
def test_passes_rivers_checks():
    checks.check_estimator(IncrementalSVM(max_size=12, gamma=0.05))


@pytest.mark.parametrize("kernel", ["mahalanobis", "rbf"])
def test_equals_svc_after_learning_forgetting_and_a_new_feature(kernel):
    svm, samples = IncrementalSVM(kernel=kernel), list(stream(80))
    samples[70:] = [(x | {"late": 0.5}, y) for x, y in samples[70:]]
    for x, y in samples:
        svm.learn_one(x, y)
    assert all(svm.forget_one(x, y) for x, y in samples[::4])
    del samples[::4]

    X = np.array([[x.get(name, 0) for name in svm.features_] for x, _ in samples])
    batch = SVC(C=svm.C, kernel=svm.kernel_, tol=1e-9).fit(X, [y for _, y in samples])
    assert [svm.decision_one(x)[1] for x, _ in samples] == pytest.approx(batch.decision_function(X), abs=1e-3)


def test_the_mahalanobis_kernel_sees_past_a_features_scale():
    def accuracy(svm):
        for x, y in stream(64):
            svm.learn_one(x, y)
        return np.mean([svm.predict_one(x) == y for x, y in stream(200, seed=1)])

    assert accuracy(IncrementalSVM()) > 0.9
    assert accuracy(IncrementalSVM(kernel="rbf")) < 0.7


def test_the_metric_is_the_inverse_of_alpha_plus_the_covariance():
    svm = IncrementalSVM(alpha=0.5)
    for x in [-2.0, 2.0] * 8:
        svm.learn_one({"x": x}, x > 0)

    assert svm.kernel_.metric == pytest.approx(np.array([[1 / 4.5]]))


def test_forgetting_a_sample_that_was_never_learned_says_so():
    svm = IncrementalSVM()
    svm.learn_one({"x": 1.0}, "a")

    assert not svm.forget_one({"x": 1.0}, "b")
    assert not svm.forget_one({"x": 1.0, "z": 2.0}, "a")
    assert len(svm.samples_) == 1


@pytest.mark.parametrize("value", ["tcp", None, float("nan"), float("inf")])
def test_a_feature_that_is_no_number_is_named(value):
    with pytest.raises(ValueError, match="'proto'"):
        IncrementalSVM().learn_one({"proto": value}, "a")


@pytest.mark.parametrize("setting", [{"C": 0}, {"gamma": "scale"}, {"kernel": "poly"}, {"max_size": 10**6}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        IncrementalSVM(**setting)
