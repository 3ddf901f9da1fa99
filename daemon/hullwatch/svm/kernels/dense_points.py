"""Kernel values by array operations: any kernel, in NumPy or CuPy, without Numba."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.devices import namespace, to_host
from hullwatch.svm.kernels.kernel import SUMMED_VECTORS, Array, Kernel, numpy_exp

TILE_ROWS = {"cpu": 512, "cuda": 32_768}
"""On a CPU a tile fits the second-level cache. With smaller ones, threads queue for the interpreter's lock."""
BLOCK_VECTORS = 32
"""Rows of a kernel matrix computed at a time, so that the intermediate arrays stay in the cache."""


@dataclass(frozen=True, eq=False)
class Strip:
    """Rows on a device as the kernel's left side, without the columns that are zero in all of them."""

    rows: Ints
    columns: Array
    left: Array


class DensePoints:
    """It keeps what it has put on the device, by precision."""

    def __init__(self, kernel: Kernel, X: Floats, device: str = "cpu") -> None:
        self._kernel, self._X, self._device, self._xp = kernel, X, device, namespace(device)
        self._strips: dict[type, list[Strip]] = {}
        self._tiles: dict[type, list[Array]] = {}

    def __len__(self) -> int:
        return len(self._X)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return type(self)(self._kernel, self._X[rows], self._device)

    @property
    def reach(self) -> Floats:
        return self._kernel.reach(self._X.astype(float)) if self._kernel.gaussian else np.full(len(self), np.inf)

    @property
    def terms(self) -> Ints:
        return np.asarray(np.count_nonzero(self._right, axis=0))

    @property
    def diagonal(self) -> Floats:
        return self._kernel.diagonal(self._X.astype(float))

    def block(self, vectors: Self, dtype: type, out: Floats | None = None) -> Floats:
        """One product for each vector, so that its values do not depend on which others come with it."""
        left = self._kernel.left(vectors._X.astype(float))
        block: Floats = np.empty((len(vectors), len(self)), dtype) if out is None else out
        for rows in (slice(first, first + BLOCK_VECTORS) for first in range(0, len(vectors), BLOCK_VECTORS)):
            block[rows] = self._kernel.block(left[rows, None], self._right)[:, 0]
        return block

    def sums(self, vectors: Self, coefficients: Floats, dtype: type) -> Floats:
        if dtype not in self._strips:
            self._strips[dtype] = list(self._cut(dtype))
        if dtype not in vectors._tiles:
            vectors._tiles[dtype] = self._tiled(vectors._right, dtype)
        tiles = list(zip(vectors._tiles[dtype], self._tiled(coefficients.T, dtype), strict=True))
        sums = np.zeros((coefficients.shape[1], len(self)))
        for strip in self._strips[dtype]:
            sums[:, strip.rows] = to_host(sum(self._tile(strip, *tile) for tile in tiles))
        return sums

    @cached_property
    def _right(self) -> Floats:
        return np.ascontiguousarray(self._kernel.right(self._X.astype(float, copy=False)))

    def _tiled(self, array: Floats, dtype: type) -> list[Array]:
        firsts = range(0, array.shape[1] or 1, SUMMED_VECTORS)
        return [self._xp.asarray(array[:, at : at + SUMMED_VECTORS].astype(dtype, order="C")) for at in firsts]

    def _cut(self, dtype: type) -> Iterator[Strip]:
        """Rows that are zero in the same columns go together, so that those columns drop out of the product."""
        X, xp, height = self._X, self._xp, TILE_ROWS[self._device]
        order = _by_zero_pattern(X) if len(X) > height else np.arange(len(X))
        for first in range(0, len(X), height):
            rows = order[first : first + height]
            columns, left = self._kernel.sparse_left(X.take(rows, axis=0))
            yield Strip(rows, xp.asarray(columns), xp.asarray(left.astype(dtype, order="C", copy=False)))

    def _tile(self, strip: Strip, right: Array, beta: Array) -> Array:
        """The block is transposed, a row for each vector, so that the sum runs over whole rows."""
        if strip.columns.shape[0] < right.shape[0]:
            right = self._xp.take(right, strip.columns, axis=0)
        return beta @ self._kernel.block(right.T, strip.left.T, numpy_exp if self._xp is np else self._xp.exp)


def _by_zero_pattern(X: Floats) -> Ints:
    """Sort by which columns are zero, the rarest column first."""
    counts = np.count_nonzero(X[:: 1 + len(X) // 256], axis=0)
    patterns = np.packbits((X != 0).take(np.argsort(counts), axis=1), axis=1)
    return np.lexsort(patterns.T[::-1])
