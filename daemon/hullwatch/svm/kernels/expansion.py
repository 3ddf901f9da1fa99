"""Σⱼ βⱼ k(x, vⱼ) for many x: the one computation behind scoring and the margin scan."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.devices import exponential, namespace, to_host
from hullwatch.svm.kernels.kernel import Array, Kernel

TILE_ROWS = {"cpu": 512, "cuda": 32_768}
TILE_VECTORS = 512
"""On a CPU a tile fits the second-level cache. With smaller ones, threads queue for the interpreter's lock."""
BAND_ROWS = 32
"""A strip is a stack of bands. BLAS multiplies matrices this small as they lie, in half the time that packing takes."""


@dataclass(frozen=True, eq=False)
class Strip:
    """Rows on a device as the kernel's left side, without the columns that are zero in all of them."""

    rows: Ints
    """By band. The last band is filled up with repeats."""
    columns: Array
    left: Array


def strips(kernel: Kernel, X: Floats, dtype: Any, device: str = "cpu") -> Iterator[Strip]:
    """Rows with the same rare category go together, so that most one-hot columns drop out of the product."""
    xp, height = namespace(device), TILE_ROWS[device]
    order = _by_rarest_column(X) if len(X) > height else np.arange(len(X))
    for first in range(0, len(X), height):
        rows = order[first : first + height]
        band = min(BAND_ROWS, len(rows)) if device == "cpu" else len(rows)
        rows = np.resize(rows, (-(-len(rows) // band), band))
        columns, left = kernel.sparse_left(X.take(rows.ravel(), axis=0))
        left = left.astype(dtype, order="C", copy=False).reshape(*rows.shape, len(columns))
        yield Strip(rows, xp.asarray(columns), xp.asarray(left))


def _by_rarest_column(X: Floats) -> Ints:
    counts = np.count_nonzero(X[:: 1 + len(X) // 256], axis=0)
    if counts.min() > counts.max() // 8:
        return np.arange(len(X))
    rarest = (X != 0).take(np.argsort(counts), axis=1).argmax(axis=1)
    return np.argsort(rarest.astype(np.uint16), kind="stable")


def gram(kernel: Kernel, X: Floats, dtype: Any = np.float64) -> Floats:
    """The kernel matrix of a few rows."""
    matrix, right = np.empty((len(X), len(X)), dtype), kernel.right(X).astype(dtype, order="C")
    for strip in strips(kernel, X, dtype):
        matrix[strip.rows] = kernel.block(strip.left, right[strip.columns], exponential("cpu", compiled=True))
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
        self._kernel, self._dtype, self._device, self._xp = kernel, dtype, device, namespace(device)
        self._shape, self._exp = coefficients.shape[1:], exponential(device, compiled=compiled)
        tiles = max(1, -(-len(vectors) // TILE_VECTORS))
        right = np.array_split(kernel.right(vectors.astype(float, copy=False)), tiles, axis=1)
        self._tiles = [
            (self._xp.asarray(part.astype(dtype, order="C")), self._xp.asarray(beta.astype(dtype, order="F")))
            for part, beta in zip(right, np.array_split(coefficients, tiles), strict=True)
        ]

    def __call__(self, X: Floats) -> Floats:
        return self.over(strips(self._kernel, X, self._dtype, self._device), len(X))

    def over(self, strips: Iterable[Strip], count: int) -> Floats:
        """The sums for `count` rows that are already in strips."""
        sums = np.zeros((count, *self._shape), self._dtype)
        for strip in strips:
            sums[strip.rows] = to_host(sum(self._tile(strip, right) @ beta for right, beta in self._tiles))
        return sums

    def _tile(self, strip: Strip, right: Array) -> Array:
        if strip.columns.shape[0] < right.shape[0]:
            right = self._xp.take(right, strip.columns, axis=0)
        return self._kernel.block(strip.left, right, self._exp)
