"""Where kernel blocks are computed."""

import operator
from typing import Any, NamedTuple

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Array, Exponential, Matmul, numpy_exp


class Backend(NamedTuple):
    """An array library, and the routines to use with it."""

    xp: Any
    exp: Exponential
    matmul: Matmul
    """Coefficients times a kernel block."""


def namespace(device: str) -> Any:
    """The array library for "cpu" or "cuda"."""
    if device == "cpu":
        return np
    if device != "cuda":
        raise ValueError(f"There is no device {device!r}. Choose cpu or cuda.")
    try:
        import cupy
    except ImportError:
        raise ValueError("The device cuda needs CuPy and a GPU. Install hullwatch[cuda], or choose cpu.") from None
    if not cupy.is_available():
        raise ValueError("The device cuda needs an NVIDIA GPU, and CuPy finds none. Choose cpu.")
    return cupy


def backend(device: str, *, compiled: bool) -> Backend:
    """On the CPU the compiled routines are twice as fast, but loading Numba takes half a second and 100 MB."""
    xp = namespace(device)
    if device != "cpu":
        return Backend(xp, xp.exp, operator.matmul)
    if not compiled:
        return Backend(xp, numpy_exp, operator.matmul)
    from hullwatch.svm.kernels.loops import compiled_exp, sparse_matmul

    return Backend(xp, compiled_exp, sparse_matmul)


def to_host(array: Array) -> Floats:
    """CuPy refuses to copy from the GPU unless it is asked to."""
    return np.asarray(array.get() if hasattr(array, "get") else array)
