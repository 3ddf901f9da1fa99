"""The kernels, written once for training and scoring, on the CPU or a GPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from hullwatch.data.arrays import Floats, Ints

Array: TypeAlias = Any
"""An array of NumPy or CuPy."""
Exponential: TypeAlias = Callable[[Array], Array]
NAMES = ("rbf", "linear", "poly", "chi2", "mahalanobis")
ORIGIN_ROWS = 2048
SUMMED_VECTORS = 512
"""An expansion adds up so many terms at a time, and then those sums. That bounds its rounding error."""


def lowest_exponent(dtype: Any) -> float:
    """Exponents are clipped here: underflow is twenty times slower, so a flood of far-off rows would stall scoring."""
    return 0.8 * math.log(np.finfo(dtype).smallest_normal)


def numpy_exp(exponents: Floats) -> Floats:
    """eˣ for x ≤ 0, in place. A sample shows whether clipping is worth its pass."""
    lowest = lowest_exponent(exponents.dtype)
    if exponents.ravel()[:: exponents.size // 400 | 1].min(initial=0) < lowest:
        np.maximum(exponents, lowest, out=exponents)
    return np.exp(exponents, out=exponents)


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

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """The block k(aᵢ, bⱼ), in the arrays' own precision."""
        return np.asarray(self.block(self.left(a), self.right(b)))

    @property
    def gaussian(self) -> bool:
        return self.name in ("rbf", "mahalanobis")

    def left(self, a: Floats) -> Floats:
        """A row for each point. A Gaussian's is (z, ‖z‖², 1), with z = √γ·a: the whole exponent is then one product."""
        if not self.gaussian:
            return a
        z = a - (0.0 if self.origin is None else self.origin.astype(a.dtype, copy=False))
        if self.metric is not None:
            z = z @ self._root.astype(a.dtype, copy=False)
        z *= math.sqrt(self.gamma)
        square = np.vecdot(z, z)[:, None]
        return np.concatenate([z, square, np.ones_like(square)], axis=1)

    def sparse_left(self, a: Floats) -> tuple[Ints, Floats]:
        """The columns of `left(a)` that can add to a block, and their values in float64."""
        used = a.any(axis=0) | (self.name in ("chi2", "mahalanobis")) | (self.origin is not None and self.origin != 0)
        narrow = self if self.origin is None or used.all() else replace(self, origin=self.origin[used])
        left = narrow.left(a.compress(used, axis=1).astype(float, copy=False))
        return np.flatnonzero(np.append(used, [True, True]) if self.gaussian else used), left

    def right(self, b: Floats) -> Floats:
        """A column for each point. A Gaussian's is (2z, −1, −‖z‖²)."""
        b = self.left(b).T
        if not self.gaussian:
            return b
        return np.concatenate([2 * b[:-2], -b[-1:], -b[-2:-1]])

    def diagonal(self, X: Floats) -> Floats:
        """k(x, x) for each row."""
        if self.name not in ("linear", "poly"):
            return np.ones(len(X))
        return np.asarray(self.block(X[:, None, :], X[:, :, None]).ravel())

    def reach(self, X: Floats) -> Floats:
        """γ‖x − origin‖² for a Gaussian: the size of the terms that cancel in its exponent."""
        return np.asarray(self.left(X)[:, -2])

    def block(self, left: Array, right: Array, exp: Exponential = numpy_exp) -> Array:
        """The kernel values. It uses only operators and `exp`, so the arrays may be on any device."""
        match self.name:
            case "linear":
                return left @ right
            case "poly":
                # In place: each new array of this size costs its page faults.
                base = left @ right
                base *= self.gamma
                base += self.coef0
                power = base**0
                for _ in range(self.degree):
                    power *= base
                return power
            case "chi2":
                return exp(-self.gamma * _chi2_distances(left, right))
        return exp(left @ right)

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
    sample = X[:: 1 + len(X) // ORIGIN_ROWS]
    shares, means = np.ones(len(sample)) @ (sample != 0) / len(sample), np.einsum("ij->j", sample) / len(sample)
    return np.where(shares > 0.75, means, 0.0)


def _chi2_distances(left: Array, right: Array) -> Array:
    """Σ (a − b)² / (a + b), a feature at a time, so that memory is one block."""
    tiny = float(np.finfo(np.float32).smallest_normal)
    features = ((left[..., feature : feature + 1], right[feature, :]) for feature in range(left.shape[-1]))
    return sum((a - b) ** 2 / (abs(a) + (abs(b) + tiny)) for a, b in features)
