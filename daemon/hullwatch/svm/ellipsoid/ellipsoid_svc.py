"""Exact SVMs from few rows: cluster, enclose, eliminate, solve, repair (Gutta 2011, chapter 4)."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.ellipsoid import elimination
from hullwatch.svm.ellipsoid import probabilities as calibration
from hullwatch.svm.ellipsoid.elimination import ClassEllipsoids
from hullwatch.svm.ellipsoid.enclosing import SOLVERS
from hullwatch.svm.ellipsoid.mixture import CLUSTERINGS
from hullwatch.svm.ellipsoid.warm_start import FitState, WarmStart, to_state
from hullwatch.svm.kernels.devices import namespace
from hullwatch.svm.kernels.points import prepare
from hullwatch.svm.one_vs_rest import ClassWeight, SupportVectorSVC, require_positive
from hullwatch.svm.solver.decomposition import MAX_ITER, TOL
from hullwatch.svm.solver.kernel_cache import KernelCache
from hullwatch.svm.solver.merging import Merged
from hullwatch.svm.solver.repair import BinarySVM, Problem, parameters, repair, solve_cached
from hullwatch.svm.solver.threads import thread_pool

STAGES = ("merge", "cluster", "ellipsoids", "eliminate", "svm")


class EllipsoidSVC(SupportVectorSVC):
    """One-vs-rest SVMs, equal to `SVC`'s on all rows, trained on the few that matter.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0, class_weight, tol : as in `SVC`. The kernel may also be "chi2" or "mahalanobis".
    max_iter : the bound on each SVM's solver steps. A fit that reaches it warns and is not `certified_`.
    cache_size : the megabytes for kernel rows, as in `SVC`. It changes no optimum.
    clustering : "variational", or the thesis's "gibbs" sampler.
    ellipsoid_solver : "fast", or the thesis's convex program through "cvxpy".
    repair : without it the eliminated rows stay out, as in the thesis, and nothing is certified.
    calibration : the rows for Platt's sigmoid: "held_out", the thesis's "eliminated", or None for no `predict_proba`.
    device : "cpu", or "cuda" for the margin scan and for scoring.
    n_jobs : the number of threads, which does not change the result.
    random_state : seeds the clustering.

    Attributes
    ----------
    machines_ : the SVMs.
    support_, support_vectors_, n_support_, dual_coef_, intercept_ : as in `SVC`, with a row for each SVM.
    certified_ : whether every row meets the KKT conditions within `tol`.
    sigmoids_ : Platt's A and B for each class.
    n_kept_ : the distinct rows that some SVM's last solve saw.
    n_iter_ : each SVM's solver steps.
    timings_ : seconds by stage.
    state_ : arrays to pass as `start` to a later fit.

    >>> svc = EllipsoidSVC(C=10).fit([[0], [1], [4], [5]], ["normal", "normal", "scan", "scan"])
    >>> svc = svc.fit([[0], [1], [4], [5], [9]], ["normal", "normal", "scan", "scan", "flood"], start=svc.state_)
    >>> svc.predict([[0.5], [4.5], [10]]).tolist(), svc.certified_
    (['normal', 'scan', 'flood'], True)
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
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        cache_size: float = 200,
        clustering: str = "variational",
        ellipsoid_solver: str = "fast",
        repair: bool = True,
        calibration: str | None = "held_out",
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.clustering = clustering
        self.ellipsoid_solver = ellipsoid_solver
        self.repair = repair
        self.calibration = calibration
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, start: FitState | None = None
    ) -> Self:
        """Train on all of X. `start` is the `state_` of a fit on similar rows: it saves time and changes no optimum."""
        self._check_options()
        self.timings_ = dict.fromkeys(STAGES, 0.0)
        with thread_pool(self.n_jobs) as pool:
            with timed(self.timings_, "merge"):
                merged = self._merge(X, y, sample_weight)
                kernel = self._kernel(merged)
                points = prepare(kernel, merged.X, merged.distinct)
                problem = Problem(merged, kernel, points, self.C, self.tol, self.max_iter, self.device)
            start = start if self.repair else None
            may_cache = self.repair and self.calibration != "eliminated"
            support, megabytes = len(start["support"]) if start else 0, float(self.cache_size)
            may_cache = may_cache and KernelCache.suits(len(merged), support, megabytes)
            cache = KernelCache(points, pool, megabytes) if may_cache else None
            svms, ellipsoids = self._begin(problem, WarmStart(start, problem) if start else None, pool, rank=not cache)
            with timed(self.timings_, "svm"):
                if cache:
                    scores = solve_cached(problem, svms, cache)
                if not (cache and all(svm.settled for svm in svms)):
                    cache = None
                    scores = repair(problem, svms, pool, scans=None if self.repair else 1)
            machines = replace(self._machines(merged, problem.kernel, *parameters(svms)), device=self.device)
            if self.calibration:
                with timed(self.timings_, "calibrate"):
                    self.sigmoids_ = (
                        calibration.held_out_sigmoids(problem, svms, cache, pool)
                        if self.calibration == "held_out"
                        else calibration.eliminated_sigmoids(problem, svms, machines)
                    )
        self.state_ = to_state(problem, svms, scores, ellipsoids)
        self.n_kept_ = np.count_nonzero(np.bincount(np.concatenate([svm.kept for svm in svms])))
        self.n_iter_ = np.array([self.max_iter - svm.iterations_left for svm in svms])
        self._set_fitted(machines, all(svm.certified if self.repair else svm.solved for svm in svms))
        self.certified_ = all(svm.certified for svm in svms)
        return self

    @available_if(lambda self: self.calibration is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's probability. The predicted class is the most probable."""
        return calibration.class_probabilities(self._scores(X), self.sigmoids_)

    def _check_options(self) -> None:
        require_positive("tol", self.tol)
        require_positive("max_iter", self.max_iter)
        require_positive("cache_size", self.cache_size)
        namespace(self.device)
        options = {
            "clustering": CLUSTERINGS,
            "ellipsoid_solver": SOLVERS,
            "calibration": ("held_out", "eliminated", None),
        }
        for name, choices in options.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is {getattr(self, name)!r}. Choose one of {', '.join(map(repr, choices))}.")

    def _begin(
        self, problem: Problem, start: WarmStart | None, pool: Executor, *, rank: bool
    ) -> tuple[list[BinarySVM], dict[int, ClassEllipsoids]]:
        """An SVM that has been trained before goes on from there. The others begin with the best-ranked rows."""
        targets, svms, ellipsoids = problem.merged.targets, {}, {}
        if start:
            with timed(self.timings_, "eliminate"):
                svms = {target: svm for target, svm in zip(targets, pool.map(start.svm, targets), strict=True) if svm}
                ellipsoids = start.ellipsoids()
        if not rank:
            return [svms.get(target) or BinarySVM(problem, target) for target in targets], ellipsoids
        if cold := [target for target in targets if target not in svms]:
            for target, rows in zip(cold, self._first_rows(problem.merged, cold, ellipsoids, pool), strict=True):
                svms[target] = BinarySVM(problem, target)
                svms[target].begin(rows, rough=self.repair)
        return [svms[target] for target in targets], ellipsoids

    def _first_rows(
        self, merged: Merged, targets: list[int], ellipsoids: dict[int, ClassEllipsoids], pool: Executor
    ) -> list[Ints]:
        """The rows that stay for each target's SVM. `ellipsoids` gains the classes that it lacks."""
        seed = check_random_state(self.random_state).randint(2**31)
        limit = elimination.RANKED_ROWS if self.repair else None
        with timed(self.timings_, "cluster"):
            groups = elimination.cluster_classes(merged, ellipsoids, self.clustering, seed, limit)
        with timed(self.timings_, "ellipsoids"):
            clusters = elimination.enclose_clusters(merged, groups, ellipsoids, self.ellipsoid_solver, pool)
            ellipsoids |= elimination.ellipsoids_by_class(merged, clusters) | ellipsoids
        with timed(self.timings_, "eliminate"):
            return elimination.rows_to_keep(merged, clusters, targets, pool, certain=not self.repair)


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    began = perf_counter()
    yield
    timings[stage] = timings.get(stage, 0.0) + perf_counter() - began
