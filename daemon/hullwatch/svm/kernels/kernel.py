"""The kernels, written once against the array API for both training and scoring."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

from hullwatch.data.arrays import Floats, Ints

Array: TypeAlias = Any
"""An array of any library that follows the array API."""
NAMES = ("rbf", "linear", "poly", "chi2", "mahalanobis")


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel with its parameters. A block is `block(left(a), right(b))`, so that either side can be kept.

    >>> Kernel("poly", gamma=1, degree=2, coef0=1)(np.array([[1.0, 2.0]]), np.array([[3.0, 0.0], [0.0, 0.0]]))
    array([[16.,  1.]])
    """

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0
    metric: Floats | None = None
    """The M of the Mahalanobis distance (x − y)ᵀM(x − y)."""
    origin: Floats | None = None
    """A point among the rows. It changes no distance, but the expanded square cancels less around it."""

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise ValueError(f"There is no kernel {self.name!r}. Choose one of {', '.join(NAMES)}.")
        if not (isinstance(self.degree, Integral) and self.degree >= 0):
            raise ValueError(f"degree is {self.degree!r}. It must be a whole number, not negative.")
        if (self.name == "mahalanobis") != (self.metric is not None):
            raise ValueError("The mahalanobis kernel needs a metric, and no other kernel takes one.")

    def __call__(self, a: Array, b: Array) -> Array:
        """The block k(aᵢ, bⱼ), in the arrays' own library and precision."""
        return self.block(self.left(a), self.right(b))

    @property
    def gaussian(self) -> bool:
        return self.name in ("rbf", "mahalanobis")

    def left(self, a: Array) -> Array:
        """A row for each point. A Gaussian's is (z, ‖z‖², 1), with z = √γ·a: the whole exponent is then one product."""
        if not self.gaussian:
            return a
        xp = array_namespace(a)
        z = a - (0.0 if self.origin is None else xp.asarray(self.origin, dtype=a.dtype, device=a.device))
        if self.metric is not None:
            z = z @ xp.asarray(self._root, dtype=a.dtype, device=a.device)
        z *= math.sqrt(self.gamma)
        square = xp.vecdot(z, z)[:, None]
        return xp.concat([z, square, xp.ones_like(square)], axis=1)

    def sparse_left(self, a: Floats) -> tuple[Ints, Floats]:
        """The columns of `left(a)` that can add to a block, and their values in float64."""
        used = a.any(axis=0) | (self.name in ("chi2", "mahalanobis")) | (self.origin is not None and self.origin != 0)
        narrow = self if self.origin is None or used.all() else replace(self, origin=self.origin[used])
        left = narrow.left(a.compress(used, axis=1).astype(float, copy=False))
        return np.flatnonzero(np.append(used, [True, True]) if self.gaussian else used), left

    def right(self, b: Array) -> Array:
        """A column for each point. A Gaussian's is (2z, −1, −‖z‖²)."""
        b = self.left(b).T
        if not self.gaussian:
            return b
        return array_namespace(b).concat([2 * b[:-2, :], -b[-1:, :], -b[-2:-1, :]])

    def reach(self, X: Floats) -> Floats:
        """γ‖x − origin‖² for a Gaussian: the size of the terms that cancel in its exponent."""
        return np.asarray(self.left(X)[:, -2])

    def block(self, left: Array, right: Array, *, compiled: bool = False) -> Array:
        """`compiled` takes the exponential from Numba, which is faster but costs half a second to load."""
        match self.name:
            case "linear":
                return left @ right
            case "poly":
                base = self.gamma * (left @ right) + self.coef0
                return math.prod([base] * self.degree, start=array_namespace(base).ones_like(base))
            case "chi2":
                return _exp(-self.gamma * _chi2_distances(left, right), compiled)
        return _exp(left @ right, compiled)

    @cached_property
    def _root(self) -> Floats:
        values, vectors = np.linalg.eigh(np.asarray(self.metric))
        return np.asarray(vectors * np.sqrt(values.clip(0)))

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"kernel": np.array(self.name), "parameters": np.array([self.gamma, self.degree, self.coef0])}
        return arrays | {name: value for name in ("metric", "origin") if (value := getattr(self, name)) is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Kernel":
        gamma, degree, coef0 = arrays["parameters"].tolist()
        return cls(str(arrays["kernel"]), gamma, int(degree), coef0, arrays.get("metric"), arrays.get("origin"))


def mahalanobis_metric(X: Floats, weights: Floats, alpha: float = 1.0) -> Floats:
    """The inverse of αI plus the sample covariance (Myint and Meesad 2009)."""
    covariance = np.atleast_2d(np.cov(X, rowvar=False, aweights=weights, ddof=0))
    return np.linalg.inv(alpha * np.eye(X.shape[1]) + covariance)


def origin_among(X: Floats) -> Floats:
    """The mean of a sample, but zero in the columns that are often zero, so that they stay sparse."""
    sample = X[:: 1 + len(X) // 2048]
    return np.where((sample != 0).mean(axis=0) > 0.75, sample.mean(axis=0), 0.0)


def _exp(exponents: Array, compiled: bool) -> Array:
    if not isinstance(exponents, np.ndarray):
        return array_namespace(exponents).exp(exponents)
    # Underflow is twenty times slower, so a flood of far-off rows would stall scoring. Exponents stop short of it.
    lowest = 0.8 * math.log(np.finfo(exponents.dtype).smallest_normal)
    if compiled:
        from hullwatch.svm.kernels.exponential import exp

        return exp(exponents, lowest)
    if exponents.ravel()[:: exponents.size // 400 | 1].min(initial=0) < lowest:  # A sample shows whether to clip.
        exponents.clip(lowest, 0, out=exponents)
    return np.exp(exponents, out=exponents)


def _chi2_distances(left: Array, right: Array) -> Array:
    """Σ (a − b)² / (a + b), a feature at a time, so that memory is one block."""
    xp = array_namespace(left)
    distances = xp.zeros((*left.shape[:-1], right.shape[1]), dtype=left.dtype, device=left.device)
    for feature in range(left.shape[-1]):
        a, b = left[..., feature : feature + 1], right[feature, :]
        distances += (a - b) ** 2 / (xp.abs(a) + (xp.abs(b) + float(xp.finfo(a.dtype).smallest_normal)))
    return distances
