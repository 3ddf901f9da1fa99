"""Normal traffic as a mixture of Gaussians: an ellipsoid along the axes for each cluster."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.arrays import Floats, Ints
from hullwatch.detect.geometry import BLOCK, centres, grouped, nearest

MAX_CLUSTERS = 160
ROWS_PER_CLUSTER = 16
FLOOR = 3e-3
"""Added to every variance. Real clusters are flat, and a flat ellipsoid gives no distance off its hull."""
BORROWED = 5
"""Each cluster's variances lean on the pooled ones, as if on this many more rows."""
ROUNDS = 2
FREEDOM = 24
"""Surprise has the tails of Student's t, so that many odd features count for more than a single very odd one."""


@dataclass(frozen=True, eq=False)
class Mixture:
    centres: Floats
    variances: Floats
    shares: Floats

    @classmethod
    def fit(cls, X: Floats, rng: np.random.Generator) -> Self:
        """Start from k-means, then give each row to its likeliest cluster a few times over."""
        mixture = cls._of(X, nearest(X, centres(X, min(MAX_CLUSTERS, 1 + len(X) // ROWS_PER_CLUSTER), rng))[0])
        for _ in range(ROUNDS):
            mixture = cls._of(X, mixture._likeliest(X))
        return mixture

    def surprise(self, X: Floats) -> Floats:
        """Twice the negative log density under each row's likeliest cluster, up to a constant."""
        clusters = self._likeliest(X)
        squares = (X - self.centres[clusters]) ** 2 * self._precisions[clusters]
        return np.asarray((FREEDOM + 1) * np.log(1 + squares / FREEDOM).sum(axis=1) + self._costs[clusters])

    def marginal(self, columns: Ints) -> Self:
        return type(self)(self.centres[:, columns], self.variances[:, columns], self.shares)

    def including(self, points: Floats) -> Self:
        """Add a cluster of the usual shape and size around each point."""
        variances = np.tile(np.average(self.variances, axis=0, weights=self.shares), (len(points), 1))
        shares = np.append(self.shares, np.full(len(points), self.shares.mean()))
        return type(self)(np.vstack([self.centres, points]), np.vstack([self.variances, variances]), shares)

    @classmethod
    def _of(cls, X: Floats, clusters: Ints) -> Self:
        (sums, sizes), (squares, _) = grouped(X, clusters), grouped(X * X, clusters)
        scatter = (squares - sums**2 / sizes).clip(0)
        variances = (scatter + BORROWED * scatter.sum(axis=0) / len(X)) / (sizes + BORROWED) + FLOOR
        return cls((sums / sizes).astype(np.float32), variances, sizes[:, 0] / len(X))

    def _likeliest(self, X: Floats) -> Ints:
        (slopes, constants), step = self._quadratics, BLOCK // len(self.shares)
        clusters = np.empty(len(X), np.intp)
        for first in range(0, len(X), step):
            rows = X[first : first + step]
            clusters[first : first + step] = (np.hstack([rows * rows, rows]) @ slopes + constants).argmin(axis=1)
        return clusters

    @cached_property
    def _precisions(self) -> Floats:
        return (1 / self.variances).astype(np.float32)

    @cached_property
    def _costs(self) -> Floats:
        return np.asarray(np.log(self.variances / FLOOR).sum(axis=1) - 2 * np.log(self.shares))

    @cached_property
    def _quadratics(self) -> tuple[Floats, Floats]:
        slopes = np.vstack([self._precisions.T, -2 * (self.centres * self._precisions).T])
        return slopes, (self._costs + (self.centres**2 / self.variances).sum(axis=1)).astype(np.float32)
