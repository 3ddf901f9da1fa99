"""Distances between encoded rows, in blocks that stay in the cache."""

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats, Ints

BLOCK = 2**17
ALIKE = 0.5
"""Connections this close look alike: half of what one differing flag or category puts between them."""
SAME = ALIKE / 4
"""Closer ones differ only by noise, so one stands for the others."""
NEAR = 2 * ALIKE
"""One flag or category apart."""
REACH = 3 * ALIKE
"""The farthest that a live label's class is given. Beyond it, a connection is another kind of traffic."""
RELATED = 5 * ALIKE
"""The farthest at which a connection with a label's addresses may still be the same attack."""


def restricted(X: Floats, columns: Ints) -> Floats:
    """Rising columns of X, with no copy if that is all of them."""
    return X if len(columns) == X.shape[1] else X.take(columns, axis=1)


def nearest(X: Floats, points: Floats) -> tuple[Ints, Floats]:
    """Each row's nearest point and the distance to it, which is infinite if there are no points.

    >>> nearest(np.array([[0.0], [5.0]]), np.array([[4.0], [2.0]]))
    (array([1, 0]), array([2., 1.]))
    """
    which = np.zeros(len(X), np.intp)
    if not len(points):
        return which, np.full(len(X), np.inf)
    halves, step = np.vecdot(points, points) / 2, max(32, BLOCK // len(points))
    shared = np.flatnonzero(X.any(axis=0) & points.any(axis=0))  # Most categories' columns are all zero in one.
    columns = restricted(points, shared).T
    squares = np.empty(len(X), np.result_type(X, points))
    for first in range(0, len(X), step):
        closeness = restricted(X[first : first + step], shared) @ columns
        closeness -= halves
        which[first : first + step] = closeness.argmax(axis=1)
        offsets = X[first : first + step] - points[which[first : first + step]]
        squares[first : first + step] = np.vecdot(offsets, offsets)
    return which, np.sqrt(squares)


def distinct(X: Floats) -> tuple[Ints, Ints]:
    """One row of each set of equal rows, and for every row the place of its set among those.

    >>> X = np.array([[1.0, 2.0], [3.0, 4.0], [1.0, 2.0]], np.float32)
    >>> rows, places = distinct(X)
    >>> len(rows), bool((X[rows][places] == X).all())
    (2, True)
    """
    seen: dict[bytes, int] = {}
    keys = np.ascontiguousarray(X).view(f"V{X.shape[1] * X.itemsize}").ravel().tolist()
    first = np.fromiter(map(seen.setdefault, keys, range(len(X))), np.intp, len(X))
    leads = first == np.arange(len(X))
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[first]


def spread_out(X: Floats, gaps: Floats, count: int, enough: float = 0.0) -> Ints:
    """Take up to `count` rows, each the farthest from what is covered, until none is farther than `enough`.

    `gaps` are the rows' distances from what is covered already.

    >>> spread_out(np.array([[1.0], [9.0], [10.0]]), np.array([1.0, 9.0, 10.0]), 3, enough=2)
    array([2])
    """
    taken: list[int] = []
    squares, norms = gaps**2, np.vecdot(X, X)
    while len(taken) < min(count, len(X)) and squares[row := int(squares.argmax())] > enough**2:
        taken.append(row)
        squares = np.minimum(squares, norms + norms[row] - 2 * (X @ X[row]))
        squares[row] = 0
    return np.array(taken, np.intp)


def centres(X: Floats, count: int, rng: np.random.Generator, rounds: int = 2) -> Floats:
    """At most `count` k-means centres. Seeds are drawn by squared distance, many at a time (Bahmani et al. 2012)."""
    X = X[distinct(X)[0]]
    if len(X) <= count:
        return X
    seeds, squares = np.zeros(0, np.intp), np.full(len(X), 1e6)
    while len(seeds) < count:
        size = min(count - len(seeds), 1 + len(seeds) // 3)
        drawn = np.argpartition(-squares / rng.exponential(size=len(X)), size)[:size]
        seeds, squares = np.append(seeds, drawn), np.minimum(squares, nearest(X, X[drawn])[1] ** 2)
    points = X[seeds]
    for _ in range(rounds):
        sums, sizes = grouped(X, nearest(X, points)[0])
        points = (sums / sizes).astype(X.dtype)
    return points


def grouped(X: Floats, groups: Ints) -> tuple[Floats, Ints]:
    """The sum of each group that has rows, and their numbers as a column."""
    sums, sizes = np.zeros((groups.max() + 1, X.shape[1])), np.bincount(groups)
    _add_rows(np.ascontiguousarray(X), groups, sums)
    return sums[sizes > 0], sizes[sizes > 0, None]


@compiled
def _add_rows(X: Floats, groups: Ints, sums: Floats) -> None:
    for row, group in enumerate(groups):
        for column in range(X.shape[1]):
            sums[group, column] += X[row, column]


def evenly(length: int, count: int) -> Ints:
    """Up to `count` places spread evenly over a sequence.

    >>> evenly(9, 3), evenly(2, 3)
    (array([0, 4, 8]), array([0, 1]))
    """
    return np.linspace(0, length - 1, max(0, min(count, length))).round().astype(np.intp)


def distances(X: Floats, points: Floats) -> Floats:
    """From each row to each point."""
    return np.asarray(np.sqrt((np.vecdot(X, X)[:, None] + np.vecdot(points, points) - 2 * X @ points.T).clip(0)))
