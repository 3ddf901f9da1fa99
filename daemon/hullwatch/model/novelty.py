"""What normal traffic looks like, and how far from it a connection must lie to be novel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.model.encoder import JOINT
from hullwatch.model.geometry import restricted

BLOCK_ROWS = 512


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussian clusters with diagonal covariance. A cluster ignores the columns in which its variance is infinite."""

    centres: Floats
    variances: Floats
    shares: Floats
    slack: Floats
    """How many times its variances each cluster tolerates, at no cost to its density."""
    sensors: Ints
    """Each column's sensor."""
    floor: float = 3e-3
    """The least variance. Real clusters are flat, and a flat ellipsoid gives no distance off its hull."""
    freedom: float = 24.0
    """Scores have the tails of Student's t, so that many odd features count for more than a single very odd one."""
    power: float = 0.75
    """Sensors' scores add up in this power: new normal traffic tends to be odd to one sensor, an attack to several."""

    def anomaly_score(self, X: Floats) -> Floats:
        """Twice the negative log density under each row's likeliest cluster, up to a constant and to `power`."""
        return np.concatenate([self._score(rows, self.likeliest(rows)) for rows in _blocks(X)])

    def likeliest(self, X: Floats) -> Ints:
        return np.concatenate([self._gaussian_scores(rows).argmin(1) for rows in _blocks(X)])

    def count_within(self, X: Floats, threshold: float) -> Ints:
        """For each cluster, how many rows it alone would score no higher than `threshold`.

        The logarithm is subadditive, so the squared distances in each sensor's columns bound a score from below. That
        leaves few pairs of a row and a cluster to be scored.
        """
        counts = np.zeros(len(self.shares), np.intp)
        sensors = [(columns, self.marginal(columns)) for columns in map(np.flatnonzero, self._ownership.T)]
        for block in _blocks(X):
            squares = np.stack([own._gaussian_scores(block[:, at]) - own._costs for at, own in sensors], dtype="f4")
            least = self._heavy_tailed((0.9 * squares - 1).clip(0))  # With room for rounding.
            rows, clusters = np.nonzero(self._combined(least) + self._costs <= threshold)
            within = self._score(block[rows], clusters) <= threshold
            counts += np.bincount(clusters[within], minlength=len(counts))
        return counts

    def marginal(self, columns: Ints) -> Self:
        return replace(
            self, centres=self.centres[:, columns], variances=self.variances[:, columns], sensors=self.sensors[columns]
        )

    def take(self, clusters: Ints) -> Self:
        centres, variances = self.centres[clusters], self.variances[clusters]
        return replace(
            self, centres=centres, variances=variances, shares=self.shares[clusters], slack=self.slack[clusters]
        )

    def including(self, centres: Floats, variances: Floats, shares: Floats, slack: Floats) -> Self:
        """More clusters, which leave the density of the others as it is."""
        return replace(
            self,
            centres=np.vstack([self.centres, centres]),
            variances=np.vstack([self.variances, variances]),
            shares=np.append(self.shares, shares),
            slack=np.append(self.slack, slack),
        )

    def _gaussian_scores(self, X: Floats) -> Floats:
        """Of each row under each cluster."""
        (slopes, constants), used = self._quadratics, X.any(axis=0)  # Most categories' columns are all zero.
        X = X.compress(used, axis=1)
        scores: Floats = np.hstack([X * X, X]) @ slopes.compress(np.tile(used, 2), axis=0)
        scores += constants
        return scores

    def _score(self, X: Floats, clusters: Ints) -> Floats:
        squares = (X - self.centres[clusters]) ** 2 * self._precisions[clusters]
        return np.asarray(self._combined((self._heavy_tailed(squares) @ self._ownership).T) + self._costs[clusters])

    def _combined(self, by_sensor: Floats) -> Floats:
        total = np.einsum("s...->...", by_sensor**self.power) ** (1 / self.power)
        return np.asarray(total / self._scale)

    def _heavy_tailed(self, squares: Floats) -> Floats:
        return np.asarray((self.freedom + 1) * np.log(1 + squares / self.freedom))

    @property
    def _scale(self) -> float:
        return float(max(self._ownership.shape[1], 1) ** ((1 / self.power - 1) / 2))

    @cached_property
    def _ownership(self) -> Floats:
        return np.equal.outer(self.sensors, np.unique(self.sensors)).astype(np.float32)

    @cached_property
    def _precisions(self) -> Floats:
        return (1 / (self.variances * self.slack[:, None])).astype(np.float32)

    @cached_property
    def _costs(self) -> Floats:
        volumes = np.log(self.variances / self.floor).sum(axis=1, where=np.isfinite(self.variances))
        return np.asarray(volumes - 2 * np.log(self.shares))

    @cached_property
    def _quadratics(self) -> tuple[Floats, Floats]:
        slopes = np.vstack([self._precisions.T, -2 * (self.centres * self._precisions).T])
        return slopes, (self._costs + np.vecdot(self.centres**2, self._precisions)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ScoreDistribution:
    """The anomaly scores of held-out normal connections in one view's columns."""

    columns: Ints
    scores: Floats
    """In rising order."""
    leeway: float = 9.0
    """However uniform normal traffic was, three standard deviations in one feature are not novel."""

    def threshold(self, budget: float) -> float:
        """The score that this share of normal traffic exceeds."""
        count = len(self.scores)
        if budget == 0 or count == 0:
            return np.inf
        rank = min(int((1 - budget) * (count + 1)), count - 1)
        return float(max(self.scores[rank], self.scores[count // 2] + self.leeway))


@dataclass(frozen=True, eq=False)
class NoveltyModel:
    normal: Mixture
    distributions: dict[str, ScoreDistribution]
    """For each sensor, and then for all jointly."""
    unseen_delays: tuple[float, float] = (0.0, 0.0)
    """A young baseline cannot hold the connections whose records take this long to be written."""

    def cannot_judge(self, delays: Floats) -> Bools:
        return np.asarray((self.unseen_delays[0] < delays) & (delays <= self.unseen_delays[1]))

    def anomaly_score(self, view: str, X: Floats) -> Floats:
        return self._marginals[view].anomaly_score(restricted(X, self.distributions[view].columns))

    def score_ratio(self, X: Floats, reported: Bools, budget: float) -> Floats:
        """Each row's anomaly score over its threshold. Above 1 it is novel."""
        ratios, whole = np.zeros(len(X)), np.asarray(reported.all(axis=1))
        if budget:
            rows = slice(None) if whole.all() else whole
            ratios[rows] = self.anomaly_score(JOINT, X[rows]) / self.distributions[JOINT].threshold(budget)
        if budget and not whole.all():
            scores = np.column_stack([self.anomaly_score(name, X[~whole]) for name in self._sensors])
            ratios[~whole] = self.sensors_ratio(scores * reported[~whole], budget)
        return ratios

    def sensors_ratio(self, scores: Floats, budget: float) -> Floats:
        """The same from a score for each sensor. Sensors that judge apart share the budget equally."""
        thresholds = [self.distributions[name].threshold(budget / len(self._sensors)) for name in self._sensors]
        return np.asarray((scores / thresholds).max(axis=1))

    @cached_property
    def _sensors(self) -> list[str]:
        return [name for name in self.distributions if name != JOINT]

    @cached_property
    def _marginals(self) -> dict[str, Mixture]:
        return {view: self.normal.marginal(each.columns) for view, each in self.distributions.items()}


def _blocks(X: Floats) -> Iterator[Floats]:
    """Pieces that stay in the cache. There is always one."""
    return (X[first : first + BLOCK_ROWS] for first in range(0, max(len(X), 1), BLOCK_ROWS))
