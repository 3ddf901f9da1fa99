"""The margin scan: every row's decision values, kept up to date in float32 with a proven bound on their error."""

from concurrent.futures import Executor

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.devices import to_host
from hullwatch.svm.kernels.expansion import TILE_VECTORS, Expansion, Strip, strips
from hullwatch.svm.kernels.kernel import Kernel

UNIT_ROUNDOFF = 1.02 * 2.0**-24
"""The relative error of one float32 operation, with room for errors of errors up to `MAX_ERROR`."""
MAX_ERROR = 2e-3
"""Where float32 would spoil a kernel value by more than this, the scan is in float64."""
PART_ROWS = 16_384


class MarginScan:
    """`sums` is Kβ for the coefficients last given, a row for each SVM, and is off by at most `errors`."""

    def __init__(self, kernel: Kernel, X: Floats, count: int, device: str, pool: Executor) -> None:
        self._kernel, self._X, self._device, self._pool = kernel, X, device, pool
        self._coefficients, self.sums, self.errors = np.zeros((3, count, len(X)))
        self._prepare(np.float32 if kernel.gaussian else np.float64)
        if kernel.gaussian:
            self._terms, self._norms = np.hstack([_measure(*part) for part in self._parts])
            if not self._relative_errors(self._norms.max()).max() < MAX_ERROR:
                self._prepare(np.float64)

    def update(self, coefficients: Floats) -> None:
        """Add what changed since the last call. All SVMs share each kernel block."""
        change = coefficients - self._coefficients
        moved = np.flatnonzero(change.any(axis=1))
        if not len(moved):
            return
        for svm in moved:
            # Starting afresh costs little more here, and clears the error that earlier changes left.
            if np.count_nonzero(change[svm]) > 0.8 * np.count_nonzero(coefficients[svm]):
                change[svm], self.sums[svm], self.errors[svm] = coefficients[svm], 0, 0
        vectors = np.flatnonzero(change.any(axis=0))
        beta = change[np.ix_(moved, vectors)].T
        expansion = Expansion(self._kernel, self._X[vectors], np.hstack([beta, abs(beta)]), self._dtype, self._device)
        sums, masses = np.split(np.vstack(list(self._pool.map(lambda part: expansion.over(*part), self._parts))).T, 2)
        self.sums[moved] += sums
        if self._dtype == np.float32:
            self.errors[moved] += masses * self._relative_errors(self._norms[vectors].max(initial=0), len(vectors))
        self._coefficients[:] = coefficients

    def recheck(self, svm: int, rows: Ints) -> None:
        """Compute one SVM's sums for these rows in float64."""
        vectors = np.flatnonzero(self._coefficients[svm])
        expansion = Expansion(self._kernel, self._X[vectors], self._coefficients[svm, vectors], device=self._device)
        self.sums[svm, rows], self.errors[svm, rows] = expansion(self._X[rows]), 0

    def _prepare(self, dtype: type) -> None:
        """Cut the rows into an even number of equal parts, for the threads to share."""
        parts = np.array_split(self._X, 2 * -(-len(self._X) // (2 * PART_ROWS)))
        prepared = self._pool.map(lambda rows: list(strips(self._kernel, rows, dtype, self._device)), parts)
        self._dtype, self._parts = dtype, list(zip(prepared, map(len, parts), strict=True))

    def _relative_errors(self, farthest: float, vectors: int = 0) -> Floats:
        """For each row, the error of Σβk as a share of Σ|β|k.

        The exponent is a dot product of rounded factors, whose terms' sizes add up to at most γ(‖x‖ + ‖v‖)². The
        exponential is within 4 ulps. The sum runs through a tile, and then through the tiles.
        """
        exponent = (self._terms + 2) * (self._norms + farthest) ** 2
        return np.asarray(UNIT_ROUNDOFF * (exponent + 10 + TILE_VECTORS + vectors / TILE_VECTORS))


def _measure(part: list[Strip], count: int) -> Floats:
    """For each row, how many terms of an exponent are not zero, and √γ times its distance from the origin."""
    measures = np.empty((2, count))
    for strip in part:
        left = to_host(strip.left)
        measures[:, strip.rows] = np.count_nonzero(left, axis=-1), np.sqrt(left[..., -2])
    return measures
