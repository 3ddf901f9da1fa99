"""Choose the connections whose labels would teach the model most."""

import heapq

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.model.geometry import ALIKE, distances, nearest
from hullwatch.model.model import Model

POOL_SHARE, MIN_POOL, MAX_POOL = 0.3, 200, 3000
"""Only the most doubtful connections are compared with each other."""
MARGIN = 0.6
"""What lying between two classes adds to the doubt, where lying far from all that was labelled counts as one."""
REACH = 1.25
"""A label helps a connection if it lies closer than this multiple of its doubt, taken as a distance."""


def choose(model: Model, batch: Batch, count: int) -> Ints:
    """Best first, and one for each group of look-alikes, so there may be fewer than `count`."""
    if not len(batch):
        return np.zeros(0, np.intp)
    X = model.encoding(batch)
    gaps = nearest(X, np.vstack([model.atlas.normal.centres, model.atlas.attacks]))[1]
    far = max(float(np.quantile(gaps, 0.9)), ALIKE)
    doubt = gaps / far + MARGIN * _inside_margin(model, X) * batch.reported.all(axis=1)
    size = min(max(int(POOL_SHARE * len(X)), MIN_POOL, 2 * count), MAX_POOL)
    pool = np.argsort(-doubt, kind="stable")[:size]
    return pool[_covering(distances(X[pool], X[pool]), REACH * far * doubt[pool], doubt[pool], count)]


def _inside_margin(model: Model, X: Floats) -> Floats:
    """One on the border between the two best classes, and zero from the SVMs' margins on."""
    *_, widest = model.views.values()
    if not len(widest.known):
        return np.zeros(len(X))
    second, best = np.sort(widest.scores(X)[:, widest.known], axis=1).T[-2:]
    return np.asarray(np.clip(1 - (best - second) / 2, 0, 1))


def _covering(apart: Floats, gaps: Floats, weights: Floats, count: int) -> list[int]:
    """Take the row that most shortens everyone's way to a label, again and again. Gains only fall, so few are redone.

    >>> X = np.array([[0.0], [0.1], [0.2], [5.0]])
    >>> _covering(distances(X, X), np.full(4, 2.0), np.ones(4), 3)
    [1, 3]
    """
    chosen: list[int] = []
    hopes = list(zip((-np.maximum(gaps - apart, 0) @ weights).tolist(), range(len(gaps)), strict=True))
    heapq.heapify(hopes)
    spoken_for = np.zeros(len(gaps), bool)
    while hopes and len(chosen) < count:
        if spoken_for[row := heapq.heappop(hopes)[1]]:
            continue
        hope = -float(np.maximum(gaps - apart[row], 0) @ weights)
        if hopes and hope > hopes[0][0]:
            heapq.heappush(hopes, (hope, row))
        else:
            chosen.append(row)
            gaps, spoken_for = np.minimum(gaps, apart[row]), spoken_for | (apart[row] < ALIKE)
    return chosen
