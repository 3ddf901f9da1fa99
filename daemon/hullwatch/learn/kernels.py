"""The kernels, written once against the array API for both training and scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

from hullwatch.arrays import Floats

Array: TypeAlias = Any
"""An array of any library that follows the array API."""
NAMES = ("rbf", "linear", "poly", "chi2", "mahalanobis")


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel with its parameters. `metric` is the M of the Mahalanobis distance (x − y)ᵀM(x − y).

    >>> Kernel("poly", gamma=1, degree=2, coef0=1)(np.array([[1.0, 2.0]]), np.array([[3.0, 0.0], [0.0, 0.0]]))
    array([[16.,  1.]])
    """

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0
    metric: Floats | None = None

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise ValueError(f"There is no kernel {self.name!r}. Choose one of {', '.join(NAMES)}.")
        if (self.name == "mahalanobis") != (self.metric is not None):
            raise ValueError("The mahalanobis kernel needs a metric, and no other kernel takes one.")

    def __call__(self, a: Array, b: Array) -> Array:
        """The block k(aᵢ, bⱼ), in the arrays' own library and precision."""
        return self.against(b)(a)

    def against(self, b: Array) -> Callable[[Array], Array]:
        """Do the work that depends on `b` alone, for many blocks of `a`."""
        xp, gamma = array_namespace(b), float(self.gamma)
        match self.name:
            case "linear":
                return lambda a: a @ b.T
            case "poly":
                return lambda a: (gamma * (a @ b.T) + float(self.coef0)) ** int(self.degree)
            case "chi2":
                return lambda a: xp.exp(-gamma * _chi2_distances(a, b))
            case "mahalanobis":
                root = xp.asarray(self._root, dtype=b.dtype, device=b.device)
                whitened = _gaussian(b @ root, gamma)
                return lambda a: whitened(a @ root)
        return _gaussian(b, gamma)

    @cached_property
    def _root(self) -> Floats:
        values, vectors = np.linalg.eigh(np.asarray(self.metric))
        return np.asarray(vectors * np.sqrt(values.clip(0)))

    def to_arrays(self) -> dict[str, Array]:
        numbers = {"kernel": np.array(self.name), "parameters": np.array([self.gamma, self.degree, self.coef0])}
        return numbers if self.metric is None else numbers | {"metric": self.metric}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Kernel":
        gamma, degree, coef0 = arrays["parameters"].tolist()
        return cls(str(arrays["kernel"]), gamma, int(degree), coef0, arrays.get("metric"))


def mahalanobis_metric(X: Floats, weights: Floats, alpha: float = 1.0) -> Floats:
    """The inverse of αI plus the sample covariance (Myint and Meesad 2009)."""
    covariance = np.atleast_2d(np.cov(X, rowvar=False, aweights=weights, ddof=0))
    return np.linalg.inv(alpha * np.eye(X.shape[1]) + covariance)


def _gaussian(b: Array, gamma: float) -> Callable[[Array], Array]:
    """exp(−γ‖a − b‖²), with the whole exponent as one matrix product."""
    xp = array_namespace(b)
    # The expanded square cancels badly far from the origin, so the origin moves among the points.
    origin = xp.sum(b, axis=0) / max(b.shape[0], 1)

    def lifted(x: Array) -> tuple[Array, Array, Array]:
        x = x - origin
        square = xp.vecdot(x, x)[:, None]
        return x, square, xp.ones_like(square)

    b, square, one = lifted(b)
    right = xp.concat([2 * gamma * b.T, -gamma * one.T, -gamma * square.T])
    return lambda a: xp.exp(xp.concat(lifted(a), axis=1) @ right)


def _chi2_distances(a: Array, b: Array) -> Array:
    """Σ (a − b)² / (a + b), for features that are not negative. A column at a time, so that memory is one block."""
    xp = array_namespace(a)
    distances = xp.zeros((a.shape[0], b.shape[0]), dtype=a.dtype, device=a.device)
    for column in range(a.shape[1]):
        left, right = a[:, column : column + 1], b[:, column]
        distances += (left - right) ** 2 / (xp.abs(left) + xp.abs(right) + xp.finfo(a.dtype).smallest_normal)
    return distances
