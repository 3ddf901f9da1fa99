"""Choose the connections whose labels would teach the model most."""

import heapq

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.model.geometry import ALIKE, distances, nearest
from hullwatch.model.model import Model

POOL_SHARE, MIN_POOL, MAX_POOL = 0.3, 200, 3000
"""Only the most uncertain connections are compared with each other."""
MARGIN = 0.6
"""What lying between two classes adds to the uncertainty, where lying far from all that was labelled counts as one."""
REACH = 1.25
"""A label helps a connection if it lies closer than this multiple of its uncertainty, taken as a distance."""


def choose(model: Model, batch: Batch, count: int) -> Ints:
    """Best first, and one for each group of look-alikes, so there may be fewer than `count`."""
    if not len(batch):
        return np.zeros(0, np.intp)
    X = model.encoder(batch)
    gaps = nearest(X, np.vstack([model.novelty.normal.centres, model.attacks.centres]))[1]
    far = max(float(np.quantile(gaps, 0.9)), ALIKE)
    uncertainty = gaps / far + MARGIN * _inside_margin(model, X) * batch.reported.all(axis=1)
    size = min(max(int(POOL_SHARE * len(X)), MIN_POOL, 2 * count), MAX_POOL)
    pool = np.argsort(-uncertainty, kind="stable")[:size]
    return pool[_covering(distances(X[pool], X[pool]), REACH * far * uncertainty[pool], uncertainty[pool], count)]


def _inside_margin(model: Model, X: Floats) -> Floats:
    """One on the border between the two best classes, and zero from the SVMs' margins on."""
    *_, widest = model.views.values()
    if not len(widest.known):
        return np.zeros(len(X))
    second, best = np.sort(widest.scores(X)[:, widest.known], axis=1).T[-2:]
    return np.asarray(np.clip(1 - (best - second) / 2, 0, 1))


def _covering(apart: Floats, gaps: Floats, weights: Floats, count: int) -> list[int]:
    """Lazy greedy facility-location selection. A row's gain only falls, so few are computed again.

    >>> X = np.array([[0.0], [0.1], [0.2], [5.0]])
    >>> _covering(distances(X, X), np.full(4, 2.0), np.ones(4), 3)
    [1, 3]
    """
    chosen: list[int] = []
    bounds = list(zip((-np.maximum(gaps - apart, 0) @ weights).tolist(), range(len(gaps)), strict=True))
    heapq.heapify(bounds)
    covered = np.zeros(len(gaps), bool)
    while bounds and len(chosen) < count:
        if covered[row := heapq.heappop(bounds)[1]]:
            continue
        gain = -float(np.maximum(gaps - apart[row], 0) @ weights)
        if bounds and gain > bounds[0][0]:
            heapq.heappush(bounds, (gain, row))
        else:
            chosen.append(row)
            gaps, covered = np.minimum(gaps, apart[row]), covered | (apart[row] < ALIKE)
    return chosen
