import numpy as np
import pytest

from hullwatch.svm.kernels.kernel import NAMES, mahalanobis_metric
from tests.svm.samples import EXPECTED, A, B, kernel


@pytest.mark.parametrize("name", NAMES)
def test_kernels_equal_their_definitions(name):
    np.testing.assert_allclose(kernel(name)(A, B), EXPECTED[name], rtol=1e-10)


def test_the_metric_inverts_alpha_plus_the_covariance():
    np.testing.assert_allclose(mahalanobis_metric(np.array([[0.0], [4.0]]), np.array([3, 1]), alpha=1), [[1 / 4]])
