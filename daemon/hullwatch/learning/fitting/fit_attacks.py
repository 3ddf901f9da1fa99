"""Find where the labelled attacks lie, and bound how far a name that only analysts have taught may reach."""

import numpy as np

from hullwatch.data.arrays import Floats, Ints, strings
from hullwatch.learning.fitting.dataset import TrainingData
from hullwatch.model.geometry import ALIKE, REACH, SAME, centres, distances, nearest, spread_out
from hullwatch.model.known_attacks import KnownAttacks

ROWS_PER_CLASS, CENTRES_PER_CLASS = 1500, 32
MAX_EXEMPLARS = 128
"""The most live labels of one class that become centres."""
NARROWEST = 0.01
"""Above the rounding of distances, so that a label always covers its own connection."""


def fit_attacks(data: TrainingData, rng: np.random.Generator) -> KnownAttacks:
    samples = [data.X[data.sample(data.codes == code, ROWS_PER_CLASS)] for code in range(1, len(data.classes))]
    parts = [centres(sample, CENTRES_PER_CLASS, rng) for sample in samples]
    points, classes = np.vstack([data.X[:0], *parts]), strings(data.classes[1:]).repeat(list(map(len, parts)))
    reach = max((np.quantile(nearest(sample, points)[1], 0.99) for sample in samples), default=0)
    return KnownAttacks(points, classes, np.full(len(points), np.inf), max(float(reach), REACH))


def with_live_labels(known: KnownAttacks, data: TrainingData, ordinary: Floats) -> KnownAttacks:
    """Add centres for the live labels. `ordinary` is traffic that a new class should not cover."""
    points = np.pad(known.centres, ((0, 0), (0, data.X.shape[1] - known.centres.shape[1])))
    parts = [(points, known.classes, known.radii)]
    for code, name in enumerate(data.classes[1:], start=1):
        rows = data.sample((data.codes == code) & data.live, 10 * ROWS_PER_CLASS)
        X, gaps = data.X[rows], nearest(data.X[rows], points[known.classes == name])[1]
        own = X[spread_out(X, gaps, MAX_EXEMPLARS, ALIKE if name in known.classes else SAME)]
        radii = np.full(len(own), np.inf)
        # Distances mean little to a label that lacks a sensor.
        if name not in known.classes and data.reported[rows].all(axis=1).any():
            radii = _radii(own, np.bincount(nearest(X, own)[0], minlength=len(own)), ordinary)
        parts.append((own, strings([name] * len(own)), radii))
    points, classes, radii = (np.concatenate(column) for column in zip(*parts, strict=True))
    return KnownAttacks(points, classes, radii, known.reach)


def _radii(points: Floats, labels: Ints, ordinary: Floats) -> Floats:
    """Each centre's ball holds about as many ordinary rows as it stands for labels. A lone label's holds none."""
    apart = np.sort(np.column_stack([distances(points, ordinary), np.full(len(points), np.inf)]), axis=1)
    if labels.sum() == 1:
        return np.asarray(np.clip(apart[:, 0] / 2, NARROWEST, REACH))
    return np.asarray(np.clip(apart[np.arange(len(points)), labels.clip(max=len(ordinary))], NARROWEST, REACH))
