import numpy as np

from hullwatch.svm.ellipsoid.mixture import mixture_clusters


def test_long_thin_clusters_are_not_mixed():
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 3
    clusters = mixture_clusters(rng.normal(0, [1, 0.05], (3000, 2)) + np.outer(truth, [0, 2]), rng)
    assert sum(np.bincount(truth[clusters == cluster]).max() for cluster in np.unique(clusters)) > 2950
