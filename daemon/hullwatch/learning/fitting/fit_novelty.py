"""Fit the clusters of normal traffic, and the thresholds beyond which a connection is novel."""

from dataclasses import replace

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.label import SEVERAL
from hullwatch.learning.fitting.dataset import TrainingData
from hullwatch.model.encoder import JOINT
from hullwatch.model.geometry import ALIKE, SAME, centres, grouped, nearest, restricted, spread_out
from hullwatch.model.novelty import Mixture, NoveltyModel, ScoreDistribution

NORMAL_ROWS = 12_000
MAX_CLUSTERS, ROWS_PER_CLUSTER = 160, 16
SHRINKAGE_ROWS = 5
"""Each cluster's variances are shrunk towards the pooled ones, as if by this many more rows."""
ENOUGH_HELD = 2000
"""With fewer held-out normal rows than this, thresholds come from cross-validation."""
FOLDS = 5
MAX_EXEMPLARS = 256
"""The most live normal labels that get a cluster of their own."""
EXEMPLAR_SLACK = 3.0
"""One point says only roughly where the centre of its kind lies."""
COVERED = 0.05
"""A live normal label gets a cluster if its score is among this highest share of normal traffic's."""


def fit_novelty(data: TrainingData, rng: np.random.Generator) -> NoveltyModel:
    rows, held = (data.sample((data.codes == 0) & side, NORMAL_ROWS) for side in (~data.held, data.held))
    sensors = data.encoder.owners[data.encoder.features]
    trials = [(mixture := _fit_mixture(data.X[rows], sensors, rng), held)]
    if len(held) < ENOUGH_HELD:
        folds = [(np.delete(rows, np.s_[fold::FOLDS]), rows[fold::FOLDS]) for fold in range(FOLDS)]
        trials += [(_fit_mixture(data.X[rest], sensors, rng), out) for rest, out in folds if len(rest)]
    distributions = {}
    for view, (columns, present) in data.scopes.items():
        scores = [
            fit.marginal(columns).anomaly_score(restricted(data.X[out[present[out]]], columns)) for fit, out in trials
        ]
        distributions[view] = ScoreDistribution(columns, np.sort(np.concatenate(scores)))
    return NoveltyModel(mixture, distributions)


def broadened(novelty: NoveltyModel, anchored: int, X: Floats, suspects: Floats, budget: float) -> NoveltyModel:
    """Keep the first `anchored` clusters and the thresholds, and add clusters for more normal rows.

    Fitting all anew would shift the borders by chance, and an attack near one would become normal. For the same
    reason a new cluster is dropped if it would clear several of the `suspects`.
    """
    mixture = novelty.normal.take(np.arange(anchored))
    if len(X):
        more, threshold = (
            _fit_mixture(X, mixture.sensors, np.random.default_rng(0)),
            novelty.distributions[JOINT].threshold(budget),
        )
        suspects = suspects[mixture.anomaly_score(suspects) > threshold]
        more = more.take(np.flatnonzero(more.count_within(suspects, threshold) < SEVERAL))
        mixture = mixture.including(more.centres, more.variances, more.shares, more.slack)
    return replace(novelty, normal=mixture)


def with_exemplars(novelty: NoveltyModel, data: TrainingData) -> NoveltyModel:
    """Add a cluster wherever a live label calls a novel connection normal. Elsewhere no score changes."""
    mixture = novelty.normal
    added = ((0, 0), (0, data.X.shape[1] - mixture.centres.shape[1]))
    usual = np.average(mixture.variances, axis=0, weights=mixture.shares)
    mixture = replace(
        mixture,
        centres=np.pad(mixture.centres, added),
        variances=np.pad(mixture.variances, added, constant_values=np.inf),
        sensors=data.encoder.owners[data.encoder.features],
    )
    X = data.X[data.sample((data.codes == 0) & data.live, NORMAL_ROWS)]
    X = X[mixture.anomaly_score(X) > novelty.distributions[JOINT].threshold(COVERED)]
    points = X[spread_out(X, ALIKE + nearest(X, mixture.centres)[1], MAX_EXEMPLARS, SAME)]
    variances = np.tile(np.pad(usual, added[1], constant_values=mixture.floor), (len(points), 1))
    shares, slack = np.full(len(points), mixture.shares.mean()), np.full(len(points), EXEMPLAR_SLACK)
    mixture = mixture.including(points, variances, shares, slack)
    distributions = {view: replace(each, columns=data.scopes[view][0]) for view, each in novelty.distributions.items()}
    return replace(novelty, normal=mixture, distributions=distributions)


def _fit_mixture(X: Floats, sensors: Ints, rng: np.random.Generator) -> Mixture:
    """Start from k-means, then give each row to its likeliest cluster twice over."""
    mixture = _estimate(X, sensors, nearest(X, centres(X, min(MAX_CLUSTERS, 1 + len(X) // ROWS_PER_CLUSTER), rng))[0])
    for _ in range(2):
        mixture = _estimate(X, sensors, mixture.likeliest(X))
    return mixture


def _estimate(X: Floats, sensors: Ints, clusters: Ints) -> Mixture:
    (sums, sizes), (squares, _) = grouped(X, clusters), grouped(X * X, clusters)
    scatter = (squares - sums**2 / sizes).clip(0)
    variances = (scatter + SHRINKAGE_ROWS * scatter.sum(axis=0) / len(X)) / (sizes + SHRINKAGE_ROWS) + Mixture.floor
    return Mixture((sums / sizes).astype(np.float32), variances, sizes[:, 0] / len(X), np.ones(len(sizes)), sensors)
