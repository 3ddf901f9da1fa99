"""Exact incremental SVMs on arrays: after any adds and forgets, the batch solution for the samples held."""

from collections.abc import Hashable, KeysView
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.incremental.online_dual import RIDGE, OnlineDual
from hullwatch.svm.kernels.kernel import Kernel

MAX_SIZE = 10_000
"""The Gram matrix is kept whole, which takes 800 MB at this size."""

Label = TypeVar("Label", bound=Hashable)


class Sample(NamedTuple):
    row: int
    weight: float


class Gram:
    """The kernel between distinct samples. Equal ones share a row, since two would make the matrix singular."""

    def __init__(self, kernel: Kernel, size: int) -> None:
        if not 1 <= size <= MAX_SIZE:
            raise ValueError(f"max_size is {size}. It must lie between 1 and {MAX_SIZE:,}.")
        self.kernel = kernel
        self.values = np.zeros((size, size))
        self.points = np.zeros((size, 0))
        self.weights = np.zeros(size)
        self.labels = np.full(size, None)

    def widen(self, width: int, kernel: Kernel) -> None:
        """Append columns of zeros, under a kernel that gives the samples held the same values as before."""
        self.points, self.kernel = np.pad(self.points, ((0, 0), (0, width - self.points.shape[1]))), kernel

    def row_for(self, x: Floats, label: Hashable) -> int:
        """The row of an equal sample, or else a vacant row, filled in."""
        if len(x) > self.points.shape[1]:
            self.widen(len(x), self.kernel)
        for row in np.flatnonzero((self.points == x).all(axis=1) & (self.weights > 0)):
            if self.labels[row] == label:
                return int(row)
        if self.weights[vacant := int(self.weights.argmin())]:
            raise ValueError(f"There are more than {len(self.weights):,} distinct samples. Raise max_size.")
        self.points[vacant], self.labels[vacant] = x, label
        used = np.append(np.flatnonzero(self.weights), vacant)
        # The constant cancels, as the coefficients sum to zero. It gives a linear kernel the rank of the bias.
        column = self.kernel(self.points[used], x[None])[:, 0] + 1
        column[-1] *= 1 + RIDGE
        self.values[vacant, used] = self.values[used, vacant] = column
        return vacant


class OnlineSVM(Generic[Label]):
    """One-vs-rest SVMs over at most `max_size` samples, each known by a key.

    >>> svm = OnlineSVM(Kernel("linear", 1.0), C=10, max_size=100)
    >>> svm.add("a", np.array([0.0]), "normal")
    >>> svm.add("b", np.array([4.0]), "scan")
    >>> svm.classes, svm.scores(np.array([[1.0]])).round(3)
    (['normal', 'scan'], array([[ 0.5, -0.5]]))
    """

    def __init__(self, kernel: Kernel, C: float, max_size: int) -> None:
        self.C = C
        self.gram = Gram(kernel, max_size)
        self._samples: dict[Hashable, Sample] = {}
        self._duals: dict[Label, OnlineDual] = {}

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def keys(self) -> KeysView[Hashable]:
        """The samples held, oldest first."""
        return self._samples.keys()

    @property
    def classes(self) -> list[Label]:
        """The labels of the samples held: the columns of `scores`."""
        return list(self._duals)

    def sample(self, key: Hashable) -> tuple[Floats, Label, float]:
        """What was added under a key."""
        row, weight = self._samples[key]
        return self.gram.points[row].copy(), self.gram.labels[row], weight

    def add(self, key: Hashable, x: Floats, label: Label, weight: float = 1.0) -> None:
        """Learn a sample, in place of any with the same key.

        When there is no room, the oldest sample that the solution does not rest on goes, or else the oldest of all.
        """
        if not (np.isfinite(x).all() and 0 < weight < np.inf):
            raise ValueError("A sample needs finite features and a positive weight.")
        self.forget(key)
        if len(self) == len(self.gram.weights):
            self.forget(self._least_needed())
        row = self.gram.row_for(x, label)
        if label not in self._duals:
            self._duals[label] = self._against_all()
        if not self.gram.weights[row]:
            for own, dual in self._duals.items():
                sign = 1 if own == label else -1
                dual.place(row, sign, sign)
        self._samples[key] = Sample(row, weight)
        self._weigh(row, self.gram.weights[row] + weight)

    def forget(self, key: Hashable) -> None:
        """Undo `add`. A key that is not held changes nothing."""
        if key not in self._samples:
            return
        row, _ = self._samples.pop(key)
        self._weigh(row, sum(sample.weight for sample in self._samples.values() if sample.row == row))
        label = self.gram.labels[row]
        if not self._duals[label].caps[self._duals[label].signs > 0].any():
            del self._duals[label]

    def stabilise(self) -> int:
        """Learn again whatever rounding has moved off the KKT conditions, and count it."""
        return sum(dual.stabilise() for dual in self._duals.values())

    def solution(self) -> tuple[Floats, Floats, Floats]:
        """The support vectors, their coefficients with a column per class, and the biases."""
        coefficients = np.zeros((len(self.gram.weights), len(self._duals)))
        for column, dual in enumerate(self._duals.values()):
            coefficients[:, column] = dual.coefficients()
        support = coefficients.any(axis=1)
        return self.gram.points[support], coefficients[support], np.array([dual.bias for dual in self._duals.values()])

    def scores(self, X: Floats) -> Floats:
        vectors, coefficients, biases = self.solution()
        if not len(vectors):
            return np.tile(biases, (len(X), 1))
        return np.asarray(self.gram.kernel(X, vectors) @ coefficients + biases)

    def _against_all(self) -> OnlineDual:
        """The SVM of a class that has no sample yet."""
        dual = OnlineDual(self.gram.values)
        dual.signs[:] = dual.targets[:] = dual.bias = -1
        dual.caps[:], dual.sets[:] = self.C * self.gram.weights, self.gram.weights > 0
        return dual

    def _weigh(self, row: int, weight: float) -> None:
        self.gram.weights[row] = weight
        for dual in self._duals.values():
            dual.set_cap(row, self.C * weight)

    def _least_needed(self) -> Hashable:
        needed = np.max([dual.alphas for dual in self._duals.values()], axis=0)
        spare = (self.gram.weights - needed / self.C + RIDGE).tolist()
        return next(
            (key for key, (row, weight) in self._samples.items() if weight <= spare[row]), next(iter(self.keys))
        )


class OnlineSVR:
    """Exact incremental support vector regression on at most `max_size` distinct samples.

    >>> svr = OnlineSVR(Kernel("linear", 1.0), C=10, epsilon=0.5, max_size=2)
    >>> svr.add(np.array([0.0]), 0.0)
    >>> svr.add(np.array([1.0]), 3.0)
    >>> svr.predict(np.array([[0.0], [1.0]])).round(3)
    array([0.5, 2.5])
    """

    def __init__(self, kernel: Kernel, C: float, epsilon: float, max_size: int) -> None:
        self.C, self.epsilon = C, epsilon
        self._gram = Gram(kernel, max_size)
        self._dual = OnlineDual(self._gram.values, walls=2)

    def add(self, x: Floats, y: float) -> None:
        row = self._gram.row_for(x, y)
        self._gram.weights[row] += 1
        for sign, variable in ((1, row), (-1, row + len(self._gram.weights))):
            if not self._dual.caps[variable]:
                self._dual.place(variable, sign, y - sign * self.epsilon)
            self._dual.set_cap(variable, self.C * self._gram.weights[row])

    def predict(self, X: Floats) -> Floats:
        return np.asarray(self._gram.kernel(X, self._gram.points) @ self._dual.coefficients() + self._dual.bias)
