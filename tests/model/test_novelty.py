import numpy as np

from hullwatch.model.novelty import Mixture


def test_the_bound_loses_no_row_that_a_cluster_alone_would_clear():
    rng = np.random.default_rng(0)
    centres, X = rng.random((30, 12), np.float32), rng.random((700, 12), np.float32)
    mixture = Mixture(centres, rng.uniform(0.003, 0.1, (30, 12)), np.full(30, 1 / 30), np.ones(30), np.arange(12) % 3)
    scores = np.array([mixture.take(np.array([cluster])).anomaly_score(X) for cluster in range(30)])
    for threshold in np.quantile(scores, [0.001, 0.05, 0.5], method="midpoint"):
        assert mixture.count_within(X, threshold).tolist() == (scores <= threshold).sum(axis=1).tolist()
