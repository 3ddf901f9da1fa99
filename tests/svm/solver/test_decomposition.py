import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.kernels.points import prepare
from hullwatch.svm.solver import decomposition, smo
from hullwatch.svm.solver.decomposition import solve, solve_gram


def noisy(count):
    rng = np.random.default_rng(0)
    X = rng.random((count, 4))
    return X, X[:, 0] + rng.normal(0, 0.1, count) > X[:, 1], rng.uniform(1, 9, count)


@pytest.mark.parametrize("gamma", [1, 100])
@pytest.mark.parametrize("start", [None, np.linspace(-20, 30, 1500)], ids=["cold", "infeasible"])
def test_equals_svc_even_when_the_free_vectors_outgrow_the_matrix(monkeypatch, gamma, start):
    monkeypatch.setattr(decomposition, "SPARE_ROWS", 100)
    monkeypatch.setattr(decomposition, "MAX_GRAM_ROWS", 400)
    X, y, weights = noisy(1500)
    solution = solve(prepare(Kernel("rbf", gamma), X), weights * y, weights * ~y, start)
    expected = SVC(gamma=gamma, tol=1e-5).fit(X, y, weights).decision_function(X)
    assert solution.certified
    np.testing.assert_allclose(
        rbf_kernel(X, X, gamma) @ solution.coefficients + solution.intercept, expected, atol=0.01
    )


def test_contradictory_rows_reach_the_optimum_of_the_dual_with_two_variables_a_row():
    rng = np.random.default_rng(0)
    gram, (positive, negative) = rbf_kernel(rng.random((30, 2)), gamma=5), rng.integers(0, 4, (2, 30)).astype(float)
    up, down = cp.Variable(30, bounds=[0, positive]), cp.Variable(30, bounds=[0, negative])
    dual = cp.sum(up + down) - cp.quad_form(up - down, cp.psd_wrap(gram)) / 2
    optimum = cp.Problem(cp.Maximize(dual), [cp.sum(up - down) == 0]).solve(cp.CLARABEL)
    solution = solve_gram(gram, positive, negative, tol=1e-8)
    beta = solution.coefficients
    f = gram @ beta + solution.intercept
    primal = beta @ gram @ beta / 2 + positive @ (1 - f).clip(0) + negative @ (1 + f).clip(0)
    assert primal == pytest.approx(optimum, rel=1e-6)


def test_the_bound_on_steps_holds_and_is_not_called_optimal():
    X, y, weights = noisy(3000)
    solution = solve(prepare(Kernel("rbf", 1), X), weights * y, weights * ~y, max_iter=700)
    assert (solution.iterations, solution.certified) == (700, False)


def test_a_working_set_that_goes_in_circles_in_float32_is_solved_in_float64(monkeypatch):
    optimise = smo.optimise

    def circling(gram, *arguments):
        return arguments[-1] if gram.dtype == np.float32 else optimise(gram, *arguments)

    monkeypatch.setattr(smo, "optimise", circling)
    X, y, caps = noisy(3000)
    assert solve(prepare(Kernel("rbf", 1), X), caps * y, caps * ~y).certified
