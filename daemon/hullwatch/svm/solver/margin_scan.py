"""The margin scan: every row's decision values, kept up to date in float32 with a proven bound on their error."""

from concurrent.futures import Executor

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.kernel import SUMMED_VECTORS
from hullwatch.svm.kernels.points import Points

UNIT_ROUNDOFF = 1.02 * 2.0**-24
"""The relative error of one float32 operation, with room for errors of errors up to `MAX_ERROR`."""
MAX_ERROR = 2e-3
"""Where float32 would spoil a kernel value by more than this, the scan is in float64."""
PART_ROWS = 16_384


class MarginScan:
    """`sums` is Kβ for the coefficients last given, a row for each SVM, and is off by at most `errors`."""

    def __init__(self, points: Points, count: int, pool: Executor) -> None:
        self._points, self._pool = points, pool
        self._coefficients, self.sums, self.errors = np.zeros((3, count, len(points)))
        self._terms, self._norms = points.terms, np.sqrt(points.reach)
        self._single = self._relative_errors(self._norms.max()).max() < MAX_ERROR
        # An even number of equal parts, for the threads to share.
        edges = np.linspace(0, len(points), 1 + 2 * -(-len(points) // (2 * PART_ROWS))).astype(int)
        self._parts = [(rows, points[rows]) for rows in map(slice, edges, edges[1:])]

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
        ours, beta = self._points[vectors], np.hstack([beta, abs(beta)]) if self._single else beta
        relative = self._relative_errors(self._norms[vectors].max(initial=0), len(vectors))

        def add(rows: slice, part: Points) -> None:
            sums = part.sums(ours, beta, np.float32 if self._single else np.float64)
            self.sums[moved, rows] += sums[: len(moved)]
            if self._single:
                self.errors[moved, rows] += sums[len(moved) :] * relative[rows]

        list(self._pool.map(add, *zip(*self._parts, strict=True)))
        self._coefficients[:] = coefficients

    def recheck(self, svm: int, rows: Ints) -> None:
        """Compute one SVM's sums for these rows in float64."""
        vectors = np.flatnonzero(self._coefficients[svm])
        sums = self._points[rows].sums(self._points[vectors], self._coefficients[svm, vectors, None], np.float64)
        self.sums[svm, rows], self.errors[svm, rows] = sums[0], 0

    def _relative_errors(self, farthest: float, vectors: int = 0) -> Floats:
        """For each row, the error of Σβk as a share of Σ|β|k.

        The exponent is a dot product of rounded factors, whose terms' sizes add up to at most γ(‖x‖ + ‖v‖)². The
        exponential is within 4 ulps. The sum runs through a tile, and then through the tiles.
        """
        exponent = (self._terms + 2) * (self._norms + farthest) ** 2
        return np.asarray(UNIT_ROUNDOFF * (exponent + 10 + SUMMED_VECTORS + vectors / SUMMED_VECTORS))
