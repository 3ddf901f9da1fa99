from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hullwatch.svm.kernels.kernel import Kernel, origin_among
from hullwatch.svm.kernels.points import prepare
from hullwatch.svm.solver.margin_scan import MarginScan


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("width", "single"), [(1, True), (1000, False)])
def test_the_scan_is_within_its_error_bound_after_many_updates(width, single, compiled):
    rng = np.random.default_rng(0)
    X, beta = width * rng.random((1500, 6)), rng.normal(0, 1e4, (2, 1500))
    gram = np.exp(-2 * ((X[:, None] - X) ** 2).sum(axis=2))
    with ThreadPoolExecutor(1) as pool:
        margins = MarginScan(prepare(Kernel("rbf", 2, origin=origin_among(X)), X, compiled=compiled), 2, pool)
        for _ in range(4):
            beta[:, :100] = rng.normal(size=(2, 100))
            margins.update(beta)
            assert (np.abs(margins.sums - beta @ gram) <= margins.errors + 1e-4).all()
    assert margins.errors.any() == single
    margins.recheck(1, np.arange(50))
    np.testing.assert_allclose(margins.sums[1, :50], beta[1] @ gram[:, :50], atol=1e-4)
