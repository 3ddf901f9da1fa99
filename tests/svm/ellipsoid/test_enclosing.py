import numpy as np
import pytest

from hullwatch.svm.ellipsoid.enclosing import MAX_AXES, SOLVERS, enclose

RNG = np.random.default_rng(0)
CLOUDS = {
    "skewed": RNG.exponential(size=(300, 4)) @ RNG.normal(size=(4, 4)),
    "flat": RNG.random((200, 2)) @ RNG.normal(size=(2, 6)) + 5,
    "one-hot": np.column_stack([RNG.random(150), np.eye(3)[RNG.integers(3, size=150)], np.ones(150)]),
    "repetitive": RNG.integers(3, size=(400, 3)).astype(float),
    "fewer points than dimensions": RNG.random((4, 9)),
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_fast_solver_finds_cvxpys_ellipsoid(cloud):
    X = CLOUDS[cloud]
    fast, exact = enclose(X, "fast", tol=1e-6), enclose(X, "cvxpy", tol=1e-6)
    assert fast.axes.shape[1] == np.linalg.matrix_rank(X - X.mean(axis=0), tol=1e-8)
    np.testing.assert_allclose(fast.centre, exact.centre, atol=2e-3)
    np.testing.assert_allclose(fast.norms(X), exact.norms(X), atol=2e-3)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_default_tolerance_holds_every_point_and_is_nearly_least(cloud):
    X = CLOUDS[cloud]
    loose, tight = enclose(X), enclose(X, tol=1e-6)
    ratios = np.linalg.svd(tight.axes, compute_uv=False) / np.linalg.svd(loose.axes, compute_uv=False)
    assert loose.norms(X).max() == pytest.approx(1)
    assert 0.999 < np.exp(np.log(ratios).mean()) < 1.1


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_rectangles_ellipse_passes_through_its_corners(solver):
    ellipse = enclose(np.array([[0, 0], [4, 0], [0, 2], [4, 2], [1, 1], [1, 0.5]]), solver, tol=1e-7)
    np.testing.assert_allclose(
        ellipse.norms(np.array([[2, 1], [2 + 8**0.5, 1], [2, 1 + 2**0.5]])), [0, 1, 1], atol=1e-3
    )


@pytest.mark.parametrize("count", [1, 7])
def test_equal_points_are_their_own_ellipsoid(count):
    X = np.full((count, 3), 0.1)
    np.testing.assert_allclose(enclose(X).centre, X[0])
    assert not enclose(X).norms(X).any()


@pytest.mark.parametrize("width", [80, 5000])
def test_a_wide_cluster_keeps_its_widest_axes(width):
    assert enclose(np.random.default_rng(0).random((100, width))).axes.shape == (width, MAX_AXES)
