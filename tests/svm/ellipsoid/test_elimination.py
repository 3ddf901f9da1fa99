import numpy as np

from hullwatch.svm.ellipsoid.elimination import EnclosedCluster, certain_to_stay, stay_odds
from hullwatch.svm.ellipsoid.enclosing import enclose


def test_stay_odds_are_those_worked_by_hand():
    X = np.array([[0.0], [1.0], [2.0], [4.0]])
    clusters = [
        EnclosedCluster(0, np.arange(3), enclose(X[:3], tol=1e-9)),
        EnclosedCluster(1, np.array([3]), enclose(X[3:])),
    ]
    odds = [stay_odds(X[cluster.rows], cluster, clusters, [1])[0] for cluster in clusters]
    # v1 is 1, 0, 1. The forces are 1/4, 1/3, 1/2, so v2 is 1/2, 2/3, 1.
    np.testing.assert_allclose(odds[0], [10, -10 + 20 / 3, 30], atol=1e-5)
    assert certain_to_stay(clusters, odds).tolist() == [2, 3]
