"""Equal rows become one row with weights. The SVM's optimum stays the same."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Merged:
    """Distinct rows in the order of their keys, which is as good as random and does not depend on the input's order."""

    X: Floats
    distinct: Ints
    """Their places in X, which is the input as it came: a copy would be a fit's largest array."""
    weights: Floats
    """A column for each class. A row with contradictory labels has weight in several."""
    keys: NDArray[np.uint64]
    """A hash of each row that appended zeros do not change."""
    sources: Ints
    """For each row and each class in which it has weight, the first such row of the input."""
    class_weights: Floats
    """A factor on each class's C."""

    def __len__(self) -> int:
        return len(self.distinct)

    def take(self, rows: Ints | slice) -> Floats:
        """Some of the distinct rows, in float64."""
        return self.X.take(self.distinct[rows], axis=0).astype(float, copy=False)

    @cached_property
    def rows(self) -> Floats:
        return self.take(slice(None))

    @cached_property
    def owners(self) -> Ints:
        """Each row's heaviest class."""
        return np.asarray(self.weights.argmax(axis=1))

    @property
    def targets(self) -> range:
        """The classes that need an SVM. Two classes share the second one's."""
        classes = self.weights.shape[1]
        return range(classes == 2, classes)

    def sides(self, target: int) -> tuple[Floats, Floats]:
        """Each row's weight in one class, and in the rest, with the class weights."""
        own = self.weights[:, target] * self.class_weights[target]
        return own, self._totals - own

    @cached_property
    def _totals(self) -> Floats:
        return self.weights @ self.class_weights


def merge(X: Floats, codes: Ints, weights: Floats, rows: Ints | None = None) -> Merged:
    """Merge all rows of X, or those given. Each has a weight and a class, numbered from zero.

    >>> merge(np.array([[1.0], [1.0], [1.0]]), np.array([0, 1, 1]), np.ones(3)).weights
    array([[1., 2.]])
    """
    X, rows = np.ascontiguousarray(X), np.arange(len(X)) if rows is None else rows
    keys, firsts = np.empty(len(rows), np.uint64), np.empty(len(rows), np.int64)
    table = np.full(2 << len(rows).bit_length(), -1, np.int32)
    _find_duplicates(X, rows, keys, firsts, table, np.empty(X.shape[1], np.uint64))
    distinct = np.flatnonzero(firsts == np.arange(len(rows)))
    distinct = distinct[np.argsort(keys[distinct])]
    places = np.empty(len(rows), np.intp)
    places[distinct] = np.arange(len(distinct))
    shape = len(distinct), int(codes.max()) + 1
    cells = places[firsts] * shape[1] + codes
    sums = np.bincount(cells, weights, shape[0] * shape[1]).astype(float, copy=False)
    sources = np.full(len(sums), rows[-1])
    np.minimum.at(sources, cells, rows)
    return Merged(X, rows[distinct], sums.reshape(shape), keys[distinct], sources.reshape(shape), np.ones(shape[1]))


@compiled
def _find_duplicates(X: Any, rows: Any, keys: Any, firsts: Any, table: Any, nonzero: Any) -> None:
    """Fill in each row's key and the first row equal to it, by open addressing in a table of 2ⁿ slots."""
    for at in range(len(rows)):
        row, count, key = np.uint64(rows[at]), np.uint64(0), np.uint64(0)
        for column in range(X.shape[1]):  # A branch on each value would be mispredicted.
            nonzero[count] = column
            count += np.uint64(X[row, column] != 0)
        for entry in range(count):
            bits = np.float64(X[row, nonzero[entry]]).view(np.uint64)
            key += _scramble(bits + (nonzero[entry] + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))
        keys[at] = key
    for at in range(len(rows)):
        slot = np.int64(keys[at]) & (len(table) - 1)
        while table[slot] >= 0 and not (keys[table[slot]] == keys[at] and _equal(X, rows[table[slot]], rows[at])):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = at
        firsts[at] = table[slot]


@compiled
def _equal(X: Any, a: int, b: int) -> bool:
    differences = 0
    for column in range(X.shape[1]):
        differences += X[a, column] != X[b, column]
    return differences == 0


@compiled
def _scramble(bits: Any) -> Any:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
