"""What the batch estimators share: checked input, merged rows, the kernel, and prediction from `machines_`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import ORIGIN_ROWS, Kernel, mahalanobis_metric, origin_among
from hullwatch.svm.machines import Machines
from hullwatch.svm.solver.merging import Merged, merge

MAX_REACH = 1e11
"""Rounding in float64 then moves a kernel value by about 10⁻⁵."""
ClassWeight: TypeAlias = Mapping[Any, float] | str | None


class OneVsRestSVC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass stores its parameters and gives `_train`, which returns the SVMs and whether they are certified."""

    C: float
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    class_weight: ClassWeight

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        merged = self._merge(X, y, sample_weight)
        return self._set_fitted(*self._train(merged, self._kernel(merged)))

    def decision_function(self, X: ArrayLike) -> Floats:
        """A column for each class; for two classes, the second one's alone."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _train(self, merged: Merged, kernel: Kernel) -> tuple[Any, bool]:
        raise NotImplementedError

    def _merge(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Merged:
        require_positive("C", self.C)
        rows, labels = validate_data(self, X, y, dtype=[np.float64, np.float32], order="C")
        if labels.dtype.kind not in "biuU":  # Those are always classes, and the check costs a tenth of a small fit.
            check_classification_targets(labels)
        weights = _checked_weights(sample_weight, len(rows))
        used = np.flatnonzero(weights)
        labels, weights = labels[used], weights[used]
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class only, {self.classes_[0]}. An SVM needs rows of at least two.")
        self.class_weight_ = self._class_weights(labels)
        return replace(merge(rows, codes, weights, used), class_weights=self.class_weight_)

    def _class_weights(self, labels: NDArray[Any]) -> Floats:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        weights: Floats = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
        for label, weight in zip(self.classes_.tolist(), weights.tolist(), strict=True):
            require_positive(f"class_weight[{label!r}]", weight)
        return weights

    def _kernel(self, merged: Merged) -> Kernel:
        """The kernel as `SVC` reads its parameters, counting a row as often as its weight says."""
        X, weights, gamma = merged.X, np.einsum("ij->i", merged.weights), self.gamma
        if gamma == "scale":
            rows, cells = merged.take(slice(None)), weights.sum() * X.shape[1]
            rows -= np.einsum("ij->i", rows) @ weights / cells
            variance = np.einsum("ij,ij->i", rows, rows) @ weights / cells
            gamma = 1 / (rows.shape[1] * variance) if variance > 0 else 1.0
        elif gamma == "auto":
            gamma = 1 / X.shape[1]
        require_positive("gamma", gamma)
        if self.kernel == "chi2" and X.min() < 0:
            raise ValueError("X has negative values, which the chi2 kernel cannot take. Scale it to [0, 1].")
        metric = mahalanobis_metric(merged.rows, weights) if self.kernel == "mahalanobis" else None
        origin = origin_among(merged.take(slice(ORIGIN_ROWS)))
        kernel = Kernel(self.kernel, float(gamma), self.degree, float(self.coef0), metric, origin)
        if _too_wide(kernel, X):
            raise ValueError(f"X is too wide for gamma={kernel.gamma:g}: rounding would ruin the kernel. Scale X.")
        return kernel

    def _set_fitted(self, machines: Any, certified: bool) -> Self:
        self.machines_, self.certified_ = machines, certified
        self.intercept_ = machines.intercepts[len(self.classes_) == 2 :]
        if not certified:
            message = (
                f"{type(self).__name__} stopped before the optimum. Scale X, lower C, or raise the solver's bound."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "machines_")
        return np.asarray(self.machines_.exact_scores(validate_data(self, X, dtype=np.float64, reset=False)))


class SupportVectorSVC(OneVsRestSVC):
    """An estimator whose support vectors are rows of X. It describes them in `SVC`'s attributes."""

    @property
    def coef_(self) -> Floats:
        """Each SVM's weight for each feature."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for the linear kernel.")
        check_is_fitted(self, "machines_")
        return np.asarray(self.dual_coef_ @ self.support_vectors_)

    def _machines(self, merged: Merged, kernel: Kernel, coefficients: Floats, intercepts: Floats) -> Machines:
        """The SVMs with these coefficients, a column for each. It sets `support_` and its kin, by class as in `SVC`."""
        support = np.flatnonzero(coefficients.any(axis=1))
        machines = Machines.from_rows(kernel, merged.take(support), coefficients[support], intercepts)
        # Of equal rows with contradictory labels, one of the class that the coefficients favour stands for all.
        classes = np.where(merged.weights[support] > 0, machines.coefficients, -np.inf).argmax(axis=1)
        sources = merged.sources[support, classes]
        order = np.lexsort([sources, classes])
        self.support_, self.support_vectors_ = sources[order], machines.vectors[order]
        self.dual_coef_ = coefficients[support[order]].T
        self.n_support_ = np.bincount(classes, minlength=len(self.classes_))
        return machines


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} is {value!r}. It must be a positive number.")


def _too_wide(kernel: Kernel, X: Floats) -> bool:
    """Rows near zero, as scaled ones are, need no closer look."""
    square = float(np.einsum("ij,ij->i", X, X).max())
    if kernel.name == "poly":
        return bool(kernel.degree * np.log10(kernel.gamma * square + abs(kernel.coef0) + 1) > 30)
    far = kernel.name == "rbf" and 4 * kernel.gamma * square > MAX_REACH
    return bool(far and kernel.reach(X.astype(float)).max() > MAX_REACH)


def _checked_weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}. Give one weight for each of {count} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight is negative somewhere or zero everywhere. Give some rows a positive weight.")
    return weights
