"""Rows with one-hot columns, and each kernel on them by an independent implementation."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from hullwatch.svm.kernels.kernel import Kernel, mahalanobis_metric, origin_among
from hullwatch.svm.machines import Machines

RNG = np.random.default_rng(0)
A, B = (np.hstack([RNG.random((rows, 4)), np.eye(20)[RNG.integers(20, size=rows)]]) for rows in (700, 600))
METRIC = mahalanobis_metric(A, np.ones(len(A)), alpha=0.1)
EXPECTED = {
    "rbf": pairwise.rbf_kernel(A, B, 0.3),
    "linear": pairwise.linear_kernel(A, B),
    "poly": pairwise.polynomial_kernel(A, B, 3, 0.3, 1),
    "chi2": pairwise.chi2_kernel(A, B, 0.3),
    "mahalanobis": np.exp(-0.3 * cdist(A, B, "mahalanobis", VI=METRIC) ** 2),
}


def kernel(name):
    return Kernel(name, 0.3, 3, 1.0, METRIC if name == "mahalanobis" else None, origin_among(A))


def machines(name):
    return Machines(kernel(name), B, np.random.default_rng(1).normal(size=(len(B), 3)), np.array([1.0, 2.0, 3.0]))
