import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from hullwatch import CascadeSVC

X, y = make_classification(600, 6, n_informative=4, n_classes=3, weights=[0.6, 0.38], flip_y=0.02, random_state=0)


def svc_scores(X, y, weights=None, **settings):
    machines = (SVC(tol=1e-4, **settings).fit(X, y == name, weights) for name in np.unique(y))
    return np.column_stack([machine.decision_function(X) for machine in machines])


def test_passes_scikit_learns_checks():
    check_estimator(CascadeSVC(), on_skip=None)


@pytest.mark.parametrize(("kernel", "n_parts"), [("rbf", 1), ("rbf", 8), ("rbf", 64), ("linear", 4), ("poly", 4)])
def test_equals_svc_with_weights_and_a_rare_class(kernel, n_parts):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    cascade = CascadeSVC(C=3, kernel=kernel, gamma=0.2, n_parts=n_parts).fit(X, y, weights)

    assert cascade.certified_
    assert cascade.decision_function(X) == pytest.approx(
        svc_scores(X, y, weights, C=3, kernel=kernel, gamma=0.2), rel=0.01, abs=0.02
    )


def test_equals_svc_when_every_part_holds_one_class():
    cascade = CascadeSVC(gamma=0.2, n_parts=256).fit(X[:40], y[:40] == 0)

    assert cascade.decision_function(X[:40]) == pytest.approx(
        svc_scores(X[:40], y[:40] == 0, gamma=0.2)[:, 1], abs=0.01
    )


@pytest.mark.parametrize("bound", [{"max_passes": 1}, {"epsilon": 1000}])
def test_a_cascade_that_stops_early_is_not_certified(bound):
    with pytest.warns(ConvergenceWarning):
        cascade = CascadeSVC(C=10, n_parts=16, **bound).fit(X, y)

    assert not cascade.certified_
    assert cascade.n_passes_.tolist() == [1, 1, 1]
    assert cascade.score(X, y) > 0.85


def test_contradictory_labels_on_constant_features_go_to_the_heavier_class():
    cascade = CascadeSVC().fit(np.ones((5, 2)), ["a", "a", "a", "b", "b"], [1, 1, 1, 2, 2])

    assert cascade.predict([[1, 1]]) == ["b"]


@pytest.mark.parametrize("n_parts", [0, 6, 2.0])
def test_parts_must_be_a_power_of_two(n_parts):
    with pytest.raises(ValueError, match="power of two"):
        CascadeSVC(n_parts=n_parts).fit(X, y)


@pytest.mark.slow
def test_runs_unchanged_on_a_dask_cluster():
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, get_task_stream(client) as tasks, joblib.parallel_config("dask"):
        remote = CascadeSVC(n_parts=4).fit(X, y == 0)

    assert any("solve" in str(task["key"]) for task in tasks.data)
    assert remote.decision_function(X) == pytest.approx(
        CascadeSVC(n_parts=4).fit(X, y == 0).decision_function(X), abs=2e-3
    )
