"""Trained one-vs-rest SVMs, as a value that scores without scikit-learn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Array, Kernel
from hullwatch.svm.kernels.points import Points, prepare

COMPILED_VECTORS = 500
"""From this many support vectors on, the compiled routines save a microsecond a row, which repays loading Numba.

The model alone decides, so every process rounds its scores alike.
"""
SCORED_ROWS = 32_768
"""Prepared at a time, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Machines:
    """SVMs that share their support vectors, so that each kernel value is computed once.

    >>> machines = Machines(Kernel("linear", 1), np.array([[2.0]]), np.array([[1.0, -1.0]]), np.array([0.5, 0.0]))
    >>> machines.scores(np.array([[3.0]]))
    array([[ 6.5, -6. ]], dtype=float32)
    """

    kernel: Kernel
    vectors: Floats
    coefficients: Floats
    """yα, with a row for each vector and a column for each class."""
    intercepts: Floats
    device: str = "cpu"

    @classmethod
    def from_rows(cls, kernel: Kernel, rows: Floats, coefficients: Floats, intercepts: Floats) -> "Machines":
        """Keep the rows that support some SVM. A single SVM separates the second of two classes from the first."""
        if len(intercepts) == 1:
            coefficients, intercepts = np.hstack([-coefficients, coefficients]), np.hstack([-intercepts, intercepts])
        support = coefficients.any(axis=1)
        return cls(kernel, rows[support], coefficients[support], intercepts)

    def scores(self, X: Floats) -> Floats:
        """Each SVM's decision value for each row, in float32."""
        return self._scores(X, np.float32).astype(np.float32)

    def exact_scores(self, X: Floats) -> Floats:
        """The same in float64, at about half the speed."""
        return self._scores(X, np.float64)

    def _scores(self, X: Floats, dtype: type) -> Floats:
        sums = np.empty((len(X), len(self.intercepts)))
        for rows in (slice(first, first + SCORED_ROWS) for first in range(0, len(X), SCORED_ROWS)):
            sums[rows] = self._prepare(X[rows]).sums(self._points, self.coefficients, dtype).T
        return sums + self.intercepts

    @cached_property
    def _points(self) -> Points:
        return self._prepare(self.vectors)

    def _prepare(self, X: Floats) -> Points:
        return prepare(self.kernel, X, device=self.device, compiled=len(self.vectors) >= COMPILED_VECTORS)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_points"}

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"vectors": self.vectors, "coefficients": self.coefficients, "intercepts": self.intercepts}
        return arrays | self.kernel.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Machines":
        return cls(Kernel.from_arrays(arrays), arrays["vectors"], arrays["coefficients"], arrays["intercepts"])
