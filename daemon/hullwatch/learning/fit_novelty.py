"""Draw the atlas of a training set: the clusters of normal traffic, the thresholds, and where the attacks lie."""

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.learning.dataset import TrainingData
from hullwatch.model.geometry import ALIKE, centres, nearest, restricted, spread_out
from hullwatch.model.novelty import Mixture, NoveltyModel, Usual

NORMAL_ROWS, ATTACK_ROWS = 12_000, 1500
ATTACK_CENTRES = 32
ENOUGH_HELD = 2000
"""With fewer held-out normal rows than this, thresholds come from cross-validation."""
FOLDS = 5
EXEMPLARS = 128
"""The most live labels that get a cluster of their own, among normal traffic and among attacks."""
COVERED = 0.95
"""A live normal label gets one if it is more surprising than this share of normal traffic."""


def survey(lesson: TrainingData) -> NoveltyModel:
    rng, normal = np.random.default_rng(0), lesson.codes == 0
    rows, held = lesson.sample(normal & ~lesson.held, NORMAL_ROWS), lesson.sample(normal & lesson.held, NORMAL_ROWS)
    sensors = lesson.encoding.owners[lesson.encoding.features]
    mixture = _with_exemplars(Mixture.fit(lesson.X[rows], sensors, rng), lesson, rows)
    if len(held) >= ENOUGH_HELD:
        trials = [(mixture, held)]
    else:
        folds = [(np.delete(rows, np.s_[fold::FOLDS]), rows[fold::FOLDS]) for fold in range(FOLDS)]
        trials = [
            (mixture, held),
            *((Mixture.fit(lesson.X[rest], sensors, rng), out) for rest, out in folds if len(rest)),
        ]
    usual = {}
    for view, (columns, present) in lesson.scopes.items():
        found = [
            fit.marginal(columns).surprise(restricted(lesson.X[out[present[out]]], columns)) for fit, out in trials
        ]
        usual[view] = Usual(columns, np.sort(np.concatenate(found)))
    return NoveltyModel(mixture, usual, *_attacks(lesson, rng))


def _with_exemplars(mixture: Mixture, lesson: TrainingData, rows: Ints) -> Mixture:
    """What an analyst has called normal must stop being novel, even if it is one connection among many thousands."""
    taught = lesson.X[(lesson.codes == 0) & lesson.live & ~lesson.held][-NORMAL_ROWS:]
    if not len(taught):
        return mixture
    taught = taught[mixture.surprise(taught) > np.quantile(mixture.surprise(lesson.X[rows]), COVERED)]
    gaps = ALIKE + nearest(taught, mixture.centres)[1]
    return mixture.including(taught[spread_out(taught, gaps, EXEMPLARS, ALIKE / 4)])


def _attacks(lesson: TrainingData, rng: np.random.Generator) -> tuple[Floats, Ints, float]:
    samples = [lesson.X[lesson.sample(lesson.codes == code, ATTACK_ROWS)] for code in range(1, len(lesson.classes))]
    parts = [centres(sample, ATTACK_CENTRES, rng) for sample in samples]
    points, codes = np.vstack([lesson.X[:0], *parts]), np.repeat(np.arange(len(parts)) + 1, list(map(len, parts)))
    reach = max((np.quantile(nearest(sample, points)[1], 0.99) for sample in samples), default=0)
    taught = np.flatnonzero((lesson.codes > 0) & lesson.live)[-NORMAL_ROWS:]
    taught = taught[spread_out(lesson.X[taught], nearest(lesson.X[taught], points)[1], EXEMPLARS, ALIKE)]
    return np.vstack([points, lesson.X[taught]]), np.append(codes, lesson.codes[taught]), max(float(reach), 2 * ALIKE)
