"""Rows made ready for a kernel. Scoring, the solver and the margin scan get all their kernel values here."""

from typing import Protocol, Self

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.dense_points import DensePoints
from hullwatch.svm.kernels.kernel import Kernel


class Points(Protocol):
    """`dtype` is the precision of a kernel value."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Ints | slice) -> Self: ...

    @property
    def reach(self) -> Floats:
        """`Kernel.reach`, or infinity where float32's error has no known bound."""

    @property
    def terms(self) -> Ints:
        """How many terms of a row's exponent can differ from zero."""

    @property
    def diagonal(self) -> Floats:
        """k(x, x)."""

    def block(self, vectors: Self, dtype: type, out: Floats | None = None) -> Floats:
        """k(v, x), with a row for each vector."""

    def sums(self, vectors: Self, coefficients: Floats, dtype: type) -> Floats:
        """Σⱼ βⱼ k(vⱼ, x), with a row for each column of `coefficients`."""


def prepare(
    kernel: Kernel, X: Floats, rows: Ints | None = None, *, device: str = "cpu", compiled: bool = True
) -> Points:
    """All rows of X, or those given. The compiled loops are faster, but Numba takes half a second and 100 MB to load.

    >>> points = prepare(Kernel("linear", 1), np.array([[1.0], [2.0], [3.0]]))
    >>> points.sums(points[:2], np.array([[10.0], [-1.0]]), np.float64)
    array([[ 8., 16., 24.]])
    """
    if not (compiled and kernel.gaussian and device == "cpu"):
        return DensePoints(kernel, X if rows is None else X[rows], device)
    from hullwatch.svm.kernels.sparse_points import SparsePoints

    return SparsePoints.of(kernel, X, np.arange(len(X)) if rows is None else rows)
