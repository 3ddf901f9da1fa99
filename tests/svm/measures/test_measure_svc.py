import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from hullwatch import MeasureSVC
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.measures.embeddings import Gaussians
from hullwatch.svm.measures.measure_machines import MeasureMachines

X, y = make_moons(2000, noise=0.15, random_state=0)
X += 2
VARIANTS = [
    {},
    {"outer_gamma": 1.0},
    {"embedding": "empirical"},
    {"embedding": "empirical", "outer_gamma": 1.0},
    {"kernel": "poly", "coef0": 1.0, "gamma": 0.5},
    {"kernel": "chi2", "gamma": 10.0},
    {"kernel": "mahalanobis", "gamma": 3.0},
]


def test_passes_scikit_learns_checks():
    check_estimator(MeasureSVC(n_measures=16), on_skip=None)


@pytest.mark.parametrize(
    "kernel", [Kernel("rbf", 0.3), Kernel("linear", 1), *(Kernel("poly", 0.7, degree, 1.0) for degree in (1, 2, 3))]
)
def test_closed_forms_equal_the_mean_over_samples(kernel):
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=(400_000, 3)) @ rng.uniform(-0.3, 1, (3, 3)) + rng.uniform(0.5, 1.5, 3) for _ in "pq"]
    gaussians = Gaussians.of([(rows, np.ones(len(rows))) for rows in samples])
    p, q = (rows.reshape(-1, 200, 3) for rows in samples)
    point = np.array([[1.0, 0.5, 2.0]])

    sampled = np.mean([kernel(a, b).mean() for a, b in zip(p[:500], q[:500], strict=True)])
    assert gaussians.gram(kernel)[0, 1] == pytest.approx(sampled, rel=0.02)
    assert gaussians.against(kernel, point)[0] == pytest.approx([kernel(point, s).mean() for s in samples], rel=0.01)


@pytest.mark.parametrize("embedding", ["gaussian", "empirical"])
def test_with_a_measure_for_each_row_it_is_svc(embedding):
    weights = np.linspace(0.5, 3, 60)
    measures = MeasureSVC(C=2, gamma=1.5, embedding=embedding).fit(X[:60], y[:60], weights)

    expected = SVC(C=2, gamma=1.5, tol=1e-6).fit(X[:60], y[:60], weights).decision_function(X)
    assert measures.decision_function(X) == pytest.approx(expected, abs=0.01)


def test_the_second_level_on_a_linear_embedding_of_points_is_the_rbf_kernel():
    measures = MeasureSVC(kernel="linear", outer_gamma=1.5).fit(X[:60], y[:60])

    expected = SVC(gamma=1.5, tol=1e-6).fit(X[:60], y[:60]).decision_function(X)
    assert measures.decision_function(X) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_few_measures_learn_two_moons_and_survive_storage(variant):
    fitted = MeasureSVC(n_measures=8, **variant).fit(X[:1500], y[:1500])
    stored = MeasureMachines.from_arrays(fitted.machines_.to_arrays())

    assert fitted.score(X[1500:], y[1500:]) > 0.92
    assert len(stored.coefficients) <= 16
    assert stored.scores(X)[:, 1] == pytest.approx(fitted.decision_function(X), abs=1e-4)


def test_the_seed_decides_the_measures():
    first, again, other = (MeasureSVC(n_measures=8, random_state=s).fit(X, y).decision_function(X) for s in (1, 1, 2))

    assert first == pytest.approx(again, abs=1e-9)
    assert first != pytest.approx(other, abs=1e-9)


def test_a_class_of_one_row_and_contradictory_labels_train():
    fitted = MeasureSVC(C=10, gamma=1).fit([[0, 7], [0, 7], [0, 7], [5, 7]], ["a", "a", "b", "c"])

    assert fitted.predict([[0, 7], [5, 7]]).tolist() == ["a", "c"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"embedding": "exact"}, "embedding"),
        ({"embedding": "gaussian", "kernel": "chi2"}, "no closed form"),
        ({"outer_gamma": -1}, "outer_gamma"),
        ({"n_measures": 0}, "n_measures"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        MeasureSVC(**settings).fit(X, y)
