"""Σⱼ βⱼ k(x, vⱼ) for many x: the one computation behind scoring and the margin scan."""

from typing import Any

import numpy as np

from hullwatch.arrays import Floats
from hullwatch.learn.devices import namespace, to_host
from hullwatch.learn.kernels import Kernel

BLOCK_BYTES = {"cpu": 2**19, "cuda": 2**28}
"""On a CPU, a block and its exponential stay in the second-level cache."""


class Expansion:
    """Vectors and their coefficients, a column for each SVM, made ready on a device."""

    def __init__(
        self, kernel: Kernel, vectors: Floats, coefficients: Floats, dtype: Any = np.float64, device: str = "cpu"
    ) -> None:
        self._xp, self._dtype = namespace(device), dtype
        self._block = kernel.against(self._xp.asarray(vectors.astype(dtype, copy=False)))
        self._coefficients = self._xp.asarray(coefficients.astype(dtype, copy=False))
        self._rows = max(32, BLOCK_BYTES[device] // (np.dtype(dtype).itemsize * max(len(vectors), 1)))

    def __call__(self, X: Floats) -> Floats:
        sums = np.empty((len(X), *self._coefficients.shape[1:]), self._dtype)
        for first in range(0, len(X), self._rows):
            rows = slice(first, first + self._rows)
            block = self._block(self._xp.asarray(X[rows].astype(self._dtype, copy=False)))
            sums[rows] = to_host(block @ self._coefficients)
        return sums
