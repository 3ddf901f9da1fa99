import sys
from dataclasses import replace
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pytest

from hullwatch import EllipsoidSVC
from hullwatch.svm.kernels import devices
from hullwatch.svm.kernels.kernel import NAMES
from tests.svm.samples import A, machines


@pytest.fixture
def strict_gpu(monkeypatch):
    """array-api-strict in CuPy's place: it refuses whatever is not in the standard."""
    used = []

    def asarray(array):
        used.append(array.shape)
        return strict.asarray(array)

    monkeypatch.setitem(
        sys.modules,
        "cupy",
        SimpleNamespace(is_available=lambda: True, asarray=asarray, take=strict.take, exp=strict.exp),
    )
    yield
    assert used


@pytest.mark.usefixtures("strict_gpu")
@pytest.mark.parametrize("name", NAMES)
def test_scoring_needs_only_the_array_api(name):
    np.testing.assert_allclose(replace(machines(name), device="cuda").scores(A), machines(name).scores(A), atol=2e-3)


@pytest.mark.usefixtures("strict_gpu")
def test_the_margin_scan_needs_only_the_array_api():
    X = np.random.default_rng(0).random((5500, 2))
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
