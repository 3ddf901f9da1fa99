import pickle
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from hullwatch import EllipsoidSVC
from hullwatch.svm.kernels.kernel import NAMES
from hullwatch.svm.machines import COMPILED_VECTORS, Machines
from tests.svm.samples import EXPECTED, A, B, kernel, machines


@pytest.mark.parametrize("count", [COMPILED_VECTORS - 1, COMPILED_VECTORS])
def test_a_fresh_process_scores_bit_for_bit_as_one_that_has_trained(count):
    vectors = np.vstack([A, B])[:count]
    EllipsoidSVC(calibration=None).fit(A, A[:, 0] > 0.5)
    model = Machines(kernel("rbf"), vectors, np.cos(vectors[:, :2] * 99), np.zeros(2))
    with threadpool_limits(1):  # As in every process that scores.
        expected = model.scores(A)
    code = (
        "import pickle, sys, numpy, threadpoolctl; threadpoolctl.threadpool_limits(1);"
        "model, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump((model.scores(X), list(sys.modules)), sys.stdout.buffer)"
    )
    run = subprocess.run([sys.executable, "-c", code], input=pickle.dumps((model, A)), capture_output=True, check=True)
    scores, modules = pickle.loads(run.stdout)
    np.testing.assert_array_equal(scores, expected)
    assert not {"sklearn", "cvxpy", "river", "hullwatch.svm.solver"} & set(modules)
    assert ("numba" in modules) == (count == COMPILED_VECTORS)
    assert "numba" in modules or "scipy.linalg" not in modules  # Numba imports it.


def test_far_rows_score_as_the_intercepts():
    np.testing.assert_array_equal(machines("rbf").scores(A + 50), np.tile([1, 2, 3], (len(A), 1)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("threshold", [1, 10**6], ids=["compiled", "numpy"])
def test_stored_machines_score_as_the_formula_says(monkeypatch, name, threshold):
    monkeypatch.setattr("hullwatch.svm.machines.COMPILED_VECTORS", threshold)
    monkeypatch.setattr("hullwatch.svm.machines.SCORED_ROWS", 600)
    original = machines(name)
    loaded = Machines.from_arrays(original.to_arrays())
    expected = EXPECTED[name] @ original.coefficients + original.intercepts
    assert loaded.scores(A).dtype == np.float32
    assert loaded.scores(A[:0]).shape == (0, 3)
    np.testing.assert_allclose(loaded.scores(A), expected, atol=2e-3)
    np.testing.assert_allclose(loaded.exact_scores(A), expected, atol=1e-9)
