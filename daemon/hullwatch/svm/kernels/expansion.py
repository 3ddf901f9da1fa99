"""Σⱼ βⱼ k(x, vⱼ) for many x: the one computation behind scoring and the margin scan."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.devices import backend, namespace, to_host
from hullwatch.svm.kernels.kernel import Array, Kernel

TILE_ROWS = {"cpu": 512, "cuda": 32_768}
TILE_VECTORS = 512
"""On a CPU a tile fits the second-level cache. With smaller ones, threads queue for the interpreter's lock."""


@dataclass(frozen=True, eq=False)
class Strip:
    """Rows on a device as the kernel's left side, without the columns that are zero in all of them."""

    rows: Ints
    columns: Array
    left: Array


def strips(kernel: Kernel, X: Floats, dtype: Any, device: str = "cpu") -> Iterator[Strip]:
    """Rows that are zero in the same columns go together, so that those columns drop out of the product."""
    xp, height = namespace(device), TILE_ROWS[device]
    order = _by_zero_pattern(X) if len(X) > height else np.arange(len(X))
    for first in range(0, len(X), height):
        rows = order[first : first + height]
        columns, left = kernel.sparse_left(X.take(rows, axis=0))
        yield Strip(rows, xp.asarray(columns), xp.asarray(left.astype(dtype, order="C", copy=False)))


def _by_zero_pattern(X: Floats) -> Ints:
    """Sort by which columns are zero, the rarest column first."""
    counts = np.count_nonzero(X[:: 1 + len(X) // 256], axis=0)
    patterns = np.packbits((X != 0).take(np.argsort(counts), axis=1), axis=1)
    return np.lexsort(patterns.T[::-1])


def gram(kernel: Kernel, X: Floats, dtype: Any = np.float64) -> Floats:
    """The kernel matrix of a few rows."""
    matrix, right = np.empty((len(X), len(X)), dtype), kernel.right(X).astype(dtype, order="C")
    for strip in strips(kernel, X, dtype):
        matrix[strip.rows] = kernel.block(strip.left, right[strip.columns], backend("cpu", compiled=True).exp)
    return matrix


class Expansion:
    """Vectors and their coefficients, a column for each SVM, made ready on a device."""

    def __init__(
        self,
        kernel: Kernel,
        vectors: Floats,
        coefficients: Floats,
        dtype: Any = np.float64,
        device: str = "cpu",
        *,
        compiled: bool = True,
    ) -> None:
        self._kernel, self._dtype, self._device, self._shape = kernel, dtype, device, coefficients.shape[1:]
        self._xp, self._exp, self._matmul = backend(device, compiled=compiled)
        right = kernel.right(vectors.astype(float, copy=False))
        beta = coefficients.reshape(len(vectors), math.prod(self._shape)).T
        self._tiles = [
            [self._xp.asarray(each[:, first : first + TILE_VECTORS].astype(dtype, order="C")) for each in (right, beta)]
            for first in range(0, len(vectors) or 1, TILE_VECTORS)
        ]

    def __call__(self, X: Floats) -> Floats:
        return self.over(strips(self._kernel, X, self._dtype, self._device), len(X))

    def over(self, strips: Iterable[Strip], count: int) -> Floats:
        """The sums for `count` rows that are already in strips."""
        sums = np.zeros((count, math.prod(self._shape)), self._dtype)
        for strip in strips:
            sums[strip.rows] = to_host(sum(self._tile(strip, *tile) for tile in self._tiles)).T
        return sums.reshape(count, *self._shape)

    def _tile(self, strip: Strip, right: Array, beta: Array) -> Array:
        """The block is transposed, a row for each vector, so that the sum runs over whole rows."""
        if strip.columns.shape[0] < right.shape[0]:
            right = self._xp.take(right, strip.columns, axis=0)
        return self._matmul(beta, self._kernel.block(right.T, strip.left.T, self._exp))
