"""Myint and Meesad's incremental SVM as a River classifier."""

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from river.base import Classifier
from river.base.typing import ClfTarget
from scipy.special import softmax

from hullwatch.data.arrays import Floats
from hullwatch.svm.incremental.online import OnlineSVM
from hullwatch.svm.kernels.kernel import Kernel, mahalanobis_metric

FIRST_REFIT = 16


class IncrementalSVM(Classifier):
    """One-vs-rest SVMs that learn and forget a sample at a time, and always equal the batch solution.

    `kernel` is "mahalanobis" or "rbf". The Mahalanobis covariance starts at `alpha` times the identity. The samples'
    own covariance is added after 16, 32, 64, ... samples and then every `max_size`. Each time, all are learned again.

    At most `max_size` samples are held. To make room, the oldest that the solution does not rest on is forgotten,
    or else the oldest of all. A feature that a sample lacks counts as zero.

    >>> svm = IncrementalSVM()
    >>> svm.learn_one({"bytes": 1.0}, "normal")
    >>> svm.learn_one({"bytes": 9.0}, "flood")
    >>> svm.predict_one({"bytes": 8.0})
    'flood'
    >>> svm.forget_one({"bytes": 9.0}, "flood")
    True
    >>> svm.predict_one({"bytes": 8.0})
    'normal'

    Myint and Meesad, "Incremental Learning Algorithm based on Support Vector Machine with Mahalanobis distance
    (ISVMM) for Intrusion Prevention", ECTI-CON 2009.
    """

    def __init__(
        self,
        *,
        C: float = 10.0,
        kernel: str = "mahalanobis",
        gamma: float = 0.1,
        alpha: float = 0.2,
        max_size: int = 500,
    ) -> None:
        for name, value in (("C", C), ("gamma", gamma), ("alpha", alpha)):
            if not (isinstance(value, Real) and 0 < value < math.inf):
                raise ValueError(f"{name} is {value!r}. It must be a positive number.")
        if kernel not in ("mahalanobis", "rbf"):
            raise ValueError(f"kernel is {kernel!r}. Choose mahalanobis or rbf.")
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.alpha = alpha
        self.max_size = max_size
        self._columns: dict[Hashable, int] = {}
        self._labels: dict[ClfTarget, float] = {}
        self._learned, self._next_refit = 0, FIRST_REFIT
        metric = np.eye(0) if kernel == "mahalanobis" else None
        self._svm = OnlineSVM[ClfTarget](Kernel(kernel, gamma, metric=metric), C, max_size)

    @property
    def features_(self) -> list[Hashable]:
        """The features seen so far, in the order of the columns that `kernel_` takes."""
        return list(self._columns)

    @property
    def kernel_(self) -> Kernel:
        """The kernel in force, with its metric."""
        return self._svm.gram.kernel

    @property
    def samples_(self) -> list[tuple[Floats, ClfTarget, float]]:
        """The features, label and weight of each sample held, oldest first."""
        return [self._svm.sample(key) for key in self._svm.keys]

    def learn_one(self, x: Mapping[Any, Any], y: ClfTarget, w: float = 1.0) -> None:
        self._admit(_checked(x))
        self._svm.add(self._learned, self._vector(x), y, w)
        self._labels[y] = 0.0
        self._learned += 1
        if self._learned == self._next_refit:
            self._next_refit += min(self._learned, self.max_size)
            self._refit()

    def forget_one(self, x: Mapping[Any, Any], y: ClfTarget) -> bool:
        """Undo the latest `learn_one(x, y)`. Return whether such a sample was held."""
        vector = self._vector(_checked(x))
        if any(value for name, value in x.items() if name not in self._columns):
            return False
        for key, (held, label, _) in reversed(list(zip(self._svm.keys, self.samples_, strict=True))):
            if label == y and np.array_equal(held, vector):
                self._svm.forget(key)
                return True
        return False

    def stabilise(self) -> int:
        """Learn again whatever rounding has moved off the KKT conditions, and count it."""
        return self._svm.stabilise()

    def decision_one(self, x: Mapping[Any, Any]) -> dict[ClfTarget, float]:
        """Each class's decision value. Features that no sample had are left out."""
        scores = self._svm.scores(self._vector(_checked(x))[None])[0]
        return dict(zip(self._svm.classes, scores.tolist(), strict=True))

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[ClfTarget, float]:
        """The softmax of the decision values, which ranks the classes and is not calibrated.

        A class with no sample left has the probability zero.
        """
        scores = self.decision_one(x)
        if not scores:
            return {}
        return self._labels | dict(zip(scores, softmax(list(scores.values())).tolist(), strict=True))

    @property
    def _multiclass(self) -> bool:
        return True

    def _vector(self, x: Mapping[Any, Any]) -> Floats:
        return np.array([x.get(name, 0) for name in self._columns], dtype=float)

    def _admit(self, x: Mapping[Any, Any]) -> None:
        """Give new features a column. The samples held are zero there, so their kernel values stay as they are."""
        known = len(self._columns)
        for name in sorted(x.keys() - self._columns, key=repr):
            self._columns[name] = len(self._columns)
        if len(self._columns) > known:
            metric = self.kernel_.metric
            if metric is not None:
                metric = np.eye(len(self._columns)) / self.alpha
                metric[:known, :known] = self.kernel_.metric
            self._svm.gram.widen(len(self._columns), Kernel(self.kernel, self.gamma, metric=metric))

    def _refit(self) -> None:
        if self.kernel == "rbf" or not self._columns:
            self.stabilise()
            return
        samples = dict(zip(self._svm.keys, self.samples_, strict=True))
        X, _, weights = zip(*samples.values(), strict=True)
        metric = mahalanobis_metric(np.array(X), np.array(weights), self.alpha)
        self._svm = OnlineSVM(Kernel(self.kernel, self.gamma, metric=metric), self.C, self.max_size)
        for key, sample in samples.items():
            self._svm.add(key, *sample)


def _checked(x: Mapping[Any, Any]) -> Mapping[Any, Any]:
    for name, value in x.items():
        if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
            raise ValueError(f"The feature {name!r} is {value!r}, not a finite number. Encode or impute it first.")
    return x
