"""Clusters of one class, from a Dirichlet-process Gaussian mixture (Gutta 2011, §4.2.1)."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.mixture import BayesianGaussianMixture

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.ellipsoid.gibbs import gibbs_clusters

SAMPLE_ROWS = 500
GIBBS_ROWS = 2000
MAX_CLUSTERS = 10
ROWS_PER_CLUSTER = 10
MAX_AXES = 10


def mixture_clusters(X: Floats, rng: np.random.Generator) -> Ints:
    """Each distinct row's cluster, numbered from zero, by variational inference on a sample's principal axes.

    >>> rng = np.random.default_rng(0)
    >>> np.bincount(mixture_clusters(rng.normal(size=(200, 2)) + [[0], [50]] * 100, rng))
    array([100, 100])
    """
    sample = X[rng.permutation(len(X))[:SAMPLE_ROWS]]
    components = min(MAX_CLUSTERS, len(sample) // ROWS_PER_CLUSTER)
    if components < 2:
        return np.zeros(len(X), np.intp)
    mean = sample.mean(axis=0)
    _, spreads, axes = np.linalg.svd(sample - mean, full_matrices=False)
    projection = axes[:MAX_AXES].T * np.sqrt(len(sample)) / spreads[0]
    mixture = BayesianGaussianMixture(
        n_components=components,
        weight_concentration_prior_type="dirichlet_process",
        covariance_prior=0.1 * np.eye(projection.shape[1]),
        init_params="k-means++",
        tol=1.0,
        max_iter=10,
        random_state=rng.integers(2**32),
    )
    # The clusters only rank rows, so a mixture that is still moving a little serves as well.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit((sample - mean) @ projection)
    return np.unique(mixture.predict(X @ projection - mean @ projection), return_inverse=True)[1]


def sampled_gibbs_clusters(X: Floats, rng: np.random.Generator) -> Ints:
    """The thesis's Gibbs sampler on a sample. The other rows join the cluster with the nearest mean."""
    sample = rng.permutation(len(X))[:GIBBS_ROWS]
    drawn = gibbs_clusters(X[sample], rng)
    means = [X[sample[drawn == cluster]].mean(axis=0) for cluster in range(drawn.max() + 1)]
    clusters: Ints = pairwise_distances_argmin(X, means)
    clusters[sample] = drawn
    return clusters


CLUSTERINGS = {"variational": mixture_clusters, "gibbs": sampled_gibbs_clusters}
