import numpy as np
import pytest

from hullwatch.svm.ellipsoid.gibbs import Component, _posterior, gibbs_clusters


def blobs():
    truth = np.repeat([0, 1, 2], 150)
    return np.random.default_rng(1).normal(size=(450, 2)) * 0.5 + np.array([[0, 0], [9, 0], [0, 9]])[truth], truth


def test_distant_blobs_never_share_a_large_cluster():
    X, truth = blobs()
    clusters = gibbs_clusters(X, np.random.default_rng(0))
    table = np.array([np.bincount(truth[clusters == k], minlength=3) for k in range(clusters.max() + 1)])

    assert table.sum(axis=1).min() > 0
    assert table.max(axis=1).sum() > 0.97 * len(X)
    assert len(table) < 30


def test_the_same_seed_gives_the_same_clusters():
    first, second = (gibbs_clusters(blobs()[0], np.random.default_rng(5)) for _ in range(2))

    assert first.tolist() == second.tolist()


@pytest.mark.parametrize("X", [np.ones((1, 3)), np.full((9, 3), 0.1), np.eye(4, 50), np.outer(range(20), [1, 0, 2])])
def test_flat_rows_are_clustered(X):
    clusters = gibbs_clusters(X.astype(float), np.random.default_rng(0))

    assert len(clusters) == len(X)
    assert set(clusters) == set(range(clusters.max() + 1))


def test_a_large_clusters_posterior_is_its_own_mean_and_precision():
    rng, covariance = np.random.default_rng(0), np.array([[0.5, 0.2], [0.2, 0.3]])
    members = rng.multivariate_normal([1, -2], covariance, 20_000)
    mean, root = _posterior(members, Component(np.zeros(2), np.eye(2)), np.eye(2), rng)

    assert mean == pytest.approx([1, -2], abs=0.03)
    assert np.linalg.inv(root @ root.T) == pytest.approx(covariance, abs=0.02)
