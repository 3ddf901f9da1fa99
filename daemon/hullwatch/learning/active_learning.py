"""Choose the connections whose labels would teach the model most."""

import heapq

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.model.geometry import ALIKE, distances, nearest
from hullwatch.model.model import Model

MIN_POOL, MAX_POOL = 500, 3000
"""Only the connections that lie farthest from all that was labelled are compared with each other."""


def choose(model: Model, batch: Batch, count: int) -> Ints:
    """Best first, and one for each group of look-alikes, so there may be fewer than `count`."""
    if not len(batch):
        return np.zeros(0, np.intp)
    X = model.encoder(batch)
    gaps = nearest(X, np.vstack([model.novelty.normal.centres, model.attacks.centres]))[1]
    pool = np.argsort(-gaps, kind="stable")[: min(max(MIN_POOL, 2 * count), MAX_POOL)]
    return pool[_covering(distances(X[pool], X[pool]), gaps[pool], gaps[pool], count)]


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
