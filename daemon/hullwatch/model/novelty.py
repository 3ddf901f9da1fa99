"""What the labelled traffic looked like, and how far from it a connection must lie to be novel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.model.geometry import centres, grouped, nearest, restricted

MAX_CLUSTERS = 160
ROWS_PER_CLUSTER = 16
FLOOR = 3e-3
"""Added to every variance. Real clusters are flat, and a flat ellipsoid gives no distance off its hull."""
BORROWED = 5
"""Each cluster's variances lean on the pooled ones, as if on this many more rows."""
ROUNDS = 2
SLACK = 3.0
"""One point says only roughly where the centre of its kind lies."""
BLOCK_ROWS = 512
FREEDOM = 24
"""Surprise has the tails of Student's t, so that many odd features count for more than a single very odd one."""
BREADTH = 0.75
"""Sensors' surprises add up in this power: new normal traffic tends to be odd to one sensor, and an attack to several.

A lower power does better on the public data sets, but misses slow scans, which only the traffic windows show.
"""


@dataclass(frozen=True, eq=False)
class Mixture:
    centres: Floats
    variances: Floats
    shares: Floats
    slack: Floats
    """How many times its variances each cluster tolerates, at no cost to its density."""
    sensors: Ints
    """Each column's sensor."""

    @classmethod
    def fit(cls, X: Floats, sensors: Ints, rng: np.random.Generator) -> Self:
        """Start from k-means, then give each row to its likeliest cluster a few times over."""
        mixture = cls._of(X, sensors, nearest(X, centres(X, min(MAX_CLUSTERS, 1 + len(X) // ROWS_PER_CLUSTER), rng))[0])
        for _ in range(ROUNDS):
            mixture = cls._of(X, sensors, np.concatenate([mixture._likeliest(rows) for rows in _blocks(X)]))
        return mixture

    def surprise(self, X: Floats) -> Floats:
        """Twice the negative log density under each row's likeliest cluster, up to a constant and to `BREADTH`."""
        return np.concatenate([self._surprise(rows) for rows in _blocks(X)])

    def marginal(self, columns: Ints) -> Self:
        return replace(
            self, centres=self.centres[:, columns], variances=self.variances[:, columns], sensors=self.sensors[columns]
        )

    def including(self, points: Floats) -> Self:
        """Add a cluster of the usual shape and size around each point."""
        variances = np.tile(np.average(self.variances, axis=0, weights=self.shares), (len(points), 1))
        shares = np.append(self.shares, np.full(len(points), self.shares.mean()))
        slack = np.append(self.slack, np.full(len(points), SLACK))
        centres, variances = np.vstack([self.centres, points]), np.vstack([self.variances, variances])
        return type(self)(centres, variances, shares, slack, self.sensors)

    @classmethod
    def _of(cls, X: Floats, sensors: Ints, clusters: Ints) -> Self:
        (sums, sizes), (squares, _) = grouped(X, clusters), grouped(X * X, clusters)
        scatter = (squares - sums**2 / sizes).clip(0)
        variances = (scatter + BORROWED * scatter.sum(axis=0) / len(X)) / (sizes + BORROWED) + FLOOR
        return cls((sums / sizes).astype(np.float32), variances, sizes[:, 0] / len(X), np.ones(len(sizes)), sensors)

    def _surprise(self, X: Floats) -> Floats:
        clusters = self._likeliest(X)
        squares = (X - self.centres[clusters]) ** 2 * self._precisions[clusters]
        by_sensor = (FREEDOM + 1) * np.log(1 + squares / FREEDOM) @ self._ownership
        scale = max(by_sensor.shape[1], 1) ** ((1 / BREADTH - 1) / 2)
        return np.asarray(np.einsum("ns->n", by_sensor**BREADTH) ** (1 / BREADTH) / scale + self._costs[clusters])

    def _likeliest(self, X: Floats) -> Ints:
        slopes, constants = self._quadratics
        return np.asarray((np.hstack([X * X, X]) @ slopes + constants).argmin(axis=1))

    @cached_property
    def _ownership(self) -> Floats:
        return np.equal.outer(self.sensors, np.unique(self.sensors)).astype(np.float32)

    @cached_property
    def _precisions(self) -> Floats:
        return (1 / (self.variances * self.slack[:, None])).astype(np.float32)

    @cached_property
    def _costs(self) -> Floats:
        return np.asarray(np.log(self.variances / FLOOR).sum(axis=1) - 2 * np.log(self.shares))

    @cached_property
    def _quadratics(self) -> tuple[Floats, Floats]:
        slopes = np.vstack([self._precisions.T, -2 * (self.centres * self._precisions).T])
        return slopes, (self._costs + np.vecdot(self.centres**2, self._precisions)).astype(np.float32)


def _blocks(X: Floats) -> Iterator[Floats]:
    """Pieces that stay in the cache. There is always one."""
    return (X[first : first + BLOCK_ROWS] for first in range(0, max(len(X), 1), BLOCK_ROWS))


LEEWAY = 9.0
"""However uniform normal traffic was, three standard deviations in one feature are not novel."""


@dataclass(frozen=True, eq=False)
class Usual:
    """How surprising held-out normal connections were in one view's columns."""

    columns: Ints
    surprises: Floats
    """In rising order."""

    def threshold(self, budget: float) -> float:
        """The surprise that this share of normal traffic exceeds."""
        count = len(self.surprises)
        if budget == 0 or count == 0:
            return np.inf
        rank = min(int((1 - budget) * (count + 1)), count - 1)
        return float(max(self.surprises[rank], self.surprises[count // 2] + LEEWAY))


@dataclass(frozen=True, eq=False)
class NoveltyModel:
    normal: Mixture
    usual: dict[str, Usual]
    """For each sensor, and for all jointly."""
    attacks: Floats
    """Centres of the attacks' clusters."""
    attack_classes: Ints
    reach: float
    """How far from the nearest of them a known attack may lie."""

    def surprise(self, view: str, X: Floats) -> Floats:
        return self._marginals[view].surprise(restricted(X, self.usual[view].columns))

    @cached_property
    def _marginals(self) -> dict[str, Mixture]:
        return {view: self.normal.marginal(usual.columns) for view, usual in self.usual.items()}
