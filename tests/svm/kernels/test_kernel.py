import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from hullwatch import EllipsoidSVC
from hullwatch.svm.kernels import devices
from hullwatch.svm.kernels.exponential import exp
from hullwatch.svm.kernels.kernel import NAMES, Kernel, mahalanobis_metric, origin_among
from hullwatch.svm.machines import COMPILED_VECTORS, Machines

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


@pytest.fixture
def strict_gpu(monkeypatch):
    """array-api-strict in CuPy's place: it refuses whatever is not in the standard."""
    used = []

    def asarray(array):
        used.append(array.shape)
        return strict.asarray(array)

    monkeypatch.setitem(
        sys.modules, "cupy", SimpleNamespace(is_available=lambda: True, asarray=asarray, take=strict.take)
    )
    yield
    assert used


@pytest.mark.parametrize("xp", [np, strict])
@pytest.mark.parametrize("name", NAMES)
def test_kernels_equal_their_definitions_in_any_array_library(name, xp):
    block = kernel(name)(xp.asarray(A), xp.asarray(B))
    np.testing.assert_allclose(np.from_dlpack(block), EXPECTED[name], rtol=1e-10)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -80.0), (np.float64, -700.0)])
def test_the_compiled_exponential_is_as_close_as_the_margin_scan_assumes(dtype, lowest):
    x = np.concatenate([np.linspace(lowest, 0, 200_000), -np.geomspace(1e-20, 1, 1000)]).astype(dtype).reshape(2, -1).T
    expected = np.exp(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_array_max_ulp(exp(x.copy(order="K"), lowest), expected, 2)
    ends = exp(np.array([-np.inf, -1e30, lowest, 0, 5], dtype), lowest)
    assert ends.tolist() == [ends[2]] * 3 + [1, 1]


@pytest.mark.parametrize("count", [COMPILED_VECTORS - 1, COMPILED_VECTORS])
def test_a_fresh_process_scores_bit_for_bit_as_one_that_has_trained(count):
    vectors = np.vstack([A, B])[:count]
    EllipsoidSVC(calibration=None).fit(A, A[:, 0] > 0.5)
    model = Machines(kernel("rbf"), vectors, np.cos(vectors[:, :2] * 99), np.zeros(2))
    code = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump((model.scores(X), list(sys.modules)), sys.stdout.buffer)"
    )
    run = subprocess.run([sys.executable, "-c", code], input=pickle.dumps((model, A)), capture_output=True, check=True)
    scores, modules = pickle.loads(run.stdout)
    np.testing.assert_array_equal(scores, model.scores(A))
    assert not {"sklearn", "cvxpy", "river", "hullwatch.svm.solver"} & set(modules)
    assert ("numba" in modules) == (count == COMPILED_VECTORS)


def test_far_rows_score_as_the_intercepts():
    np.testing.assert_array_equal(machines("rbf").scores(A + 50), np.tile([1, 2, 3], (len(A), 1)))


def test_the_metric_inverts_alpha_plus_the_covariance():
    np.testing.assert_allclose(mahalanobis_metric(np.array([[0.0], [4.0]]), np.array([3, 1]), alpha=1), [[1 / 4]])


@pytest.mark.parametrize("name", NAMES)
def test_stored_machines_score_as_the_formula_says(name):
    original = machines(name)
    loaded = Machines.from_arrays(original.to_arrays())
    expected = EXPECTED[name] @ original.coefficients + original.intercepts
    assert loaded.scores(A).dtype == np.float32
    assert loaded.scores(A[:0]).shape == (0, 3)
    np.testing.assert_allclose(loaded.scores(A), expected, atol=2e-3)
    np.testing.assert_allclose(loaded.exact_scores(A), expected, atol=1e-9)


@pytest.mark.usefixtures("strict_gpu")
@pytest.mark.parametrize("name", NAMES)
def test_scoring_needs_only_the_array_api(name):
    np.testing.assert_allclose(replace(machines(name), device="cuda").scores(A), machines(name).scores(A), atol=2e-3)


@pytest.mark.usefixtures("strict_gpu")
def test_the_margin_scan_needs_only_the_array_api():
    X = np.random.default_rng(0).random((5000, 2))
    there, here = (EllipsoidSVC(device=d, calibration=None).fit(X, X[:, 0] > X[:, 1] ** 2) for d in ("cuda", "cpu"))
    assert there.certified_
    np.testing.assert_allclose(there.decision_function(X), here.decision_function(X), atol=0.01)


@pytest.mark.parametrize(
    ("cupy", "cure"), [(None, "Install"), (SimpleNamespace(is_available=lambda: False), "finds none")]
)
def test_cuda_without_a_gpu_is_a_clear_error(monkeypatch, cupy, cure):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(ValueError, match=cure):
        devices.namespace("cuda")
