"""Probability measures, and the inner products of their mean embeddings: E k(x, z) (Fang and Jia, eq. 4)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import RandomState

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Kernel

MAX_RANK = 12
"""A Gaussian keeps this many principal axes, so that its cost grows with the width and not with its cube."""
MAX_POINTS = 16


@dataclass(frozen=True, eq=False)
class Gaussians:
    means: Floats
    axes: Floats
    """(measure, axis, feature). A measure's axes are orthogonal, and its covariance is axes.T @ axes."""

    @staticmethod
    def suit(kernel: Kernel) -> bool:
        """Whether the embedding has a closed form here."""
        return kernel.name in ("rbf", "linear") or (kernel.name == "poly" and kernel.degree in (1, 2, 3))

    @classmethod
    def of(cls, clusters: list[tuple[Floats, Floats]]) -> Self:
        """Each cluster is its rows and their weights."""
        means = np.array([np.average(rows, axis=0, weights=weights) for rows, weights in clusters])
        axes = np.zeros((len(means), min(MAX_RANK, means.shape[1]), means.shape[1]))
        for own, mean, (rows, weights) in zip(axes, means, clusters, strict=True):
            centred = (rows - mean) * np.sqrt(weights / weights.sum())[:, None]
            _, spreads, directions = np.linalg.svd(centred, full_matrices=False)
            own[: len(spreads)] = (spreads[:, None] * directions)[:MAX_RANK]
        return cls(means, axes)

    def against(self, kernel: Kernel, X: Floats) -> Floats:
        """The products with point masses: a row for each point and a column for each measure."""
        along = np.tensordot(X, self.axes, (1, 2))
        if kernel.name != "rbf":
            return _polynomial(kernel, X @ self.means.T, np.vecdot(along, along), 0.0)
        along -= np.vecdot(self.axes, self.means[:, None])
        widened = 1 + 2 * kernel.gamma * np.vecdot(self.axes, self.axes)
        distances = np.vecdot(X, X)[:, None] - 2 * X @ self.means.T + np.vecdot(self.means, self.means)
        distances -= 2 * kernel.gamma * np.vecdot(along, along / widened)
        return np.asarray(np.exp(-kernel.gamma * distances.clip(0) - np.log(widened).sum(axis=1) / 2))

    def gram(self, kernel: Kernel) -> Floats:
        gram = np.zeros((len(self.means), len(self.means)))
        for i in range(len(gram)):
            gram[i, : i + 1] = gram[: i + 1, i] = self._with_earlier(kernel, i)
        return gram

    def _with_earlier(self, kernel: Kernel, i: int) -> Floats:
        mean, own, means, axes = self.means[i], self.axes[i], self.means[: i + 1], self.axes[: i + 1]
        if kernel.name != "rbf":
            theirs, ours, cross = axes @ mean, means @ own.T, axes @ own.T
            variance = np.vecdot(theirs, theirs) + np.vecdot(ours, ours) + (cross**2).sum(axis=(1, 2))
            return _polynomial(kernel, means @ mean, variance, 6 * np.einsum("ja,jab,jb->j", theirs, cross, ours))
        # exp(−γ δᵀW⁻¹δ) / √|W| with W = I + 2γ(Σᵢ + Σⱼ), by Woodbury's identity in the span of both sets of axes.
        both, delta = np.concatenate([axes, np.broadcast_to(own, axes.shape)], axis=1), means - mean
        widened, along = np.eye(both.shape[1]) + 2 * kernel.gamma * both @ both.mT, both @ delta[..., None]
        distances = np.vecdot(delta, delta) - 2 * kernel.gamma * (along.mT @ np.linalg.solve(widened, along)).ravel()
        return np.asarray(np.exp(-kernel.gamma * distances.clip(0) - np.linalg.slogdet(widened).logabsdet / 2))


@dataclass(frozen=True, eq=False)
class Empiricals:
    points: Floats
    """(measure, point, feature)."""
    masses: Floats

    @classmethod
    def of(cls, clusters: list[tuple[Floats, Floats]], rng: RandomState) -> Self:
        """A small cluster is kept whole, and a large one is sampled by weight."""
        points = np.zeros((len(clusters), MAX_POINTS, clusters[0][0].shape[1]))
        masses = np.zeros((len(clusters), MAX_POINTS))
        for measure, (rows, weights) in enumerate(clusters):
            if len(rows) > MAX_POINTS:
                rows, weights = rows[rng.choice(len(rows), MAX_POINTS, p=weights / weights.sum())], np.ones(MAX_POINTS)
            points[measure, : len(rows)], masses[measure, : len(rows)] = rows, weights / weights.sum()
        return cls(points, masses)

    def against(self, kernel: Kernel, X: Floats) -> Floats:
        """The products with point masses: a row for each point and a column for each measure."""
        block = kernel(X, self.points.reshape(-1, X.shape[1]))
        return np.asarray(np.vecdot(block.reshape(len(X), *self.masses.shape), self.masses))

    def gram(self, kernel: Kernel) -> Floats:
        measures = zip(self.points, self.masses, strict=True)
        return np.array([masses @ self.against(kernel, points) for points, masses in measures])


def _polynomial(kernel: Kernel, mean: Floats, variance: Floats, skew: Floats | float) -> Floats:
    """E (γ x·z + coef0)ᵈ, from the mean and the second and third central moments of x·z."""
    if kernel.name == "linear":
        return mean
    mean, variance, skew = kernel.gamma * mean + kernel.coef0, kernel.gamma**2 * variance, kernel.gamma**3 * skew
    return (mean, mean**2 + variance, mean**3 + 3 * mean * variance + skew)[kernel.degree - 1]
