import numpy as np
import pytest

from hullwatch.svm.kernels.kernel import NAMES, Kernel, lowest_exponent
from hullwatch.svm.kernels.points import prepare
from hullwatch.svm.kernels.sparse_points import LN2
from tests.svm.samples import EXPECTED, A, B, kernel


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("name", NAMES)
def test_blocks_and_sums_of_any_subset_equal_the_definition(name, dtype, tol):
    points, vectors = prepare(kernel(name), A), prepare(kernel(name), B)
    beta = np.random.default_rng(0).random((len(B), 3)) * (np.arange(len(B))[:, None] % [1, 2, 7] == 0)
    for rows in (slice(None), slice(5, 134), np.array([699, 3, 3]), np.arange(0)):
        expected = EXPECTED[name][rows].T
        np.testing.assert_allclose(points[rows].block(vectors, dtype), expected, rtol=tol)
        np.testing.assert_allclose(points[rows].sums(vectors, beta, dtype), beta.T @ expected, rtol=tol)
    assert not points.sums(vectors[:0], beta[:0], dtype).any()


@pytest.mark.parametrize("origin", [None, B[0]])
def test_rows_of_another_width_are_refused(origin):
    rbf = Kernel("rbf", 1, origin=origin)
    with pytest.raises(ValueError, match=r"columns|shape"):
        prepare(rbf, A[:, :5]).block(prepare(rbf, B), np.float32)


def test_a_compiled_sum_does_not_depend_on_the_other_rows():
    points, vectors, beta = prepare(kernel("rbf"), A), prepare(kernel("rbf"), B), np.cos(99 * B[:, :2])
    among_all = points.sums(vectors, beta, np.float32)
    np.testing.assert_array_equal(points[333:340].sums(vectors, beta, np.float32), among_all[:, 333:340])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_compiled_exponential_is_as_close_as_the_margin_scan_assumes(dtype):
    lowest, rbf = lowest_exponent(dtype), Kernel("rbf", 1)
    squares = np.concatenate([np.linspace(0, -lowest, 200_000), np.geomspace(1e-20, 1, 1000), [1e30, np.inf]])
    points = prepare(rbf, np.sqrt(squares)[:, None])
    values = points.block(prepare(rbf, np.zeros((1, 1))), dtype)[0]
    exponents = points.offsets.clip(lowest / LN2).astype(dtype)
    np.testing.assert_array_max_ulp(values, np.exp2(exponents.astype(np.longdouble)).astype(dtype), 2)
    assert values[0] == 1
