"""Fang and Jia's SVM, which learns from a few probability measures in place of many rows."""

from collections.abc import Iterator

import numpy as np
from numpy.random import RandomState
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.measures.embeddings import Empiricals, Gaussians
from hullwatch.svm.measures.measure_machines import MeasureMachines, second_level
from hullwatch.svm.one_vs_rest import ClassWeight, OneVsRestSVC, require_positive
from hullwatch.svm.solver.decomposition import solve_gram
from hullwatch.svm.solver.merging import Merged

MAX_MEASURES = 5_000
ROWS_PER_CENTRE = 100
"""How many rows k-means sees for each cluster that it looks for."""


class MeasureSVC(OneVsRestSVC):
    """One-vs-rest SVMs on up to `n_measures` clusters of each class, each a measure weighted by its size.

    `embedding` is "gaussian" (closed forms: the rbf and linear kernels, and poly up to degree 3), "empirical" (a sample
    of each cluster, for any kernel), or "auto" for the first where it exists. `outer_gamma` puts a second-level RBF
    kernel on the embeddings. `certified_` speaks of the SVMs on the measures, which approximate those on the rows.

    >>> MeasureSVC(n_measures=1).fit([[0], [1], [8], [9]], ["normal", "normal", "dos", "dos"]).predict([[7]])
    array(['dos'], dtype='<U6')

    Fang and Jia, "A novel learning algorithm on probability measure for intrusion detection".
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        n_measures: int = 64,
        embedding: str = "auto",
        outer_gamma: float | None = None,
        random_state: int | RandomState | None = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.n_measures = n_measures
        self.embedding = embedding
        self.outer_gamma = outer_gamma
        self.random_state = random_state

    def _train(self, merged: Merged, kernel: Kernel) -> tuple[MeasureMachines, bool]:
        self._check(merged, kernel)
        rng = check_random_state(self.random_state)
        classes = [list(_clusters(merged.rows, weights, self.n_measures, rng)) for weights in merged.weights.T]
        clusters = [cluster for own in classes for cluster in own]
        codes = np.repeat(np.arange(len(classes)), [len(own) for own in classes])
        caps = self.C * merged.class_weights[codes] * np.array([weights.sum() for _, weights in clusters])

        closed = self.embedding != "empirical" and Gaussians.suit(kernel)
        measures = Gaussians.of(clusters) if closed else Empiricals.of(clusters, rng)
        gram = measures.gram(kernel)
        norms = gram.diagonal()
        if self.outer_gamma:
            gram = second_level(gram, norms, norms, self.outer_gamma)
        solutions = [solve_gram(gram, caps * (codes == k), caps * (codes != k)) for k in merged.targets]

        signs = [-1, 1] if len(solutions) == 1 else 1
        coefficients = np.column_stack([solution.coefficients for solution in solutions]) * signs
        intercepts = np.array([solution.intercept for solution in solutions]) * signs
        used = coefficients.any(axis=1)
        measures = type(measures)(*(array[used] for array in vars(measures).values()))
        machines = MeasureMachines(kernel, measures, norms[used], self.outer_gamma or 0, coefficients[used], intercepts)
        return machines, all(solution.certified for solution in solutions)

    def _check(self, merged: Merged, kernel: Kernel) -> None:
        require_positive("n_measures", self.n_measures)
        if self.outer_gamma is not None:
            require_positive("outer_gamma", self.outer_gamma)
        if self.embedding not in ("auto", "gaussian", "empirical"):
            raise ValueError(f"embedding is {self.embedding!r}. Choose auto, gaussian or empirical.")
        if self.embedding == "gaussian" and not Gaussians.suit(kernel):
            raise ValueError(f"This {kernel.name} kernel has no closed form on Gaussians. Use the empirical embedding.")
        if np.count_nonzero(merged.weights, axis=0).clip(max=self.n_measures).sum() > MAX_MEASURES:
            raise ValueError(f"The classes would have over {MAX_MEASURES:,} measures in all. Lower n_measures.")


def _clusters(X: Floats, weights: Floats, count: int, rng: RandomState) -> Iterator[tuple[Floats, Floats]]:
    """The rows and weights of each k-means cluster among the rows that have weight."""
    X, weights = X[weights > 0], weights[weights > 0]
    members = np.arange(len(X))
    if len(X) > count:
        # Merged rows are in random order. Unweighted, the centres spread over rare rows as well as common ones.
        members = KMeans(count, max_iter=30, random_state=rng).fit(X[: ROWS_PER_CENTRE * count]).predict(X)
    return ((X[members == cluster], weights[members == cluster]) for cluster in np.unique(members))
