"""Where kernel blocks are computed."""

from typing import Any

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Array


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


def to_host(array: Array) -> Floats:
    """CuPy refuses to copy from the GPU unless it is asked to."""
    return np.asarray(array.get() if hasattr(array, "get") else array)
