"""The thesis's cross-validated grid over C and σ (Gutta 2011, §6.2), by successive halving.

Settings are scored on random samples of all rows. Eliminated rows alone are too easy, and kept ones too hard.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.kernels.kernel import Kernel, mahalanobis_metric, origin_among
from hullwatch.svm.kernels.points import prepare
from hullwatch.svm.machines import Machines
from hullwatch.svm.solver.decomposition import MAX_GRAM_ROWS, solve_gram
from hullwatch.svm.solver.merging import Merged, merge
from hullwatch.svm.solver.repair import BinarySVM, Problem, parameters, repair
from hullwatch.svm.solver.threads import thread_pool

CS = (0.125, 0.5, 2.0, 8.0, 32.0, 128.0, 512.0)
GAMMAS = tuple(1 / (2 * sigma**2) for sigma in (0.25, 0.5, 1, 2, 4, 8, 16))
DEFAULT = (32.0, 0.5)
"""The choice without evidence, for features in [0, 1]."""
RUNGS = ((49, 600), (16, 2000), (5, 20_000))
"""How many settings are tried, on how many training rows."""
FOLDS = 3
VALIDATION_ROWS = 4000
"""Folds are tried until they have held this many rows out."""
Setting = tuple[float, float]
"""C and γ."""
TRIAL_TOL = 0.02
STEPS_PER_ROW = 30
"""A setting that needs more is judged as it then stands."""


@dataclass(frozen=True, eq=False)
class TrialResult:
    right: Bools
    """For each validation row."""
    vectors: int


def select(
    X: Floats,
    y: NDArray[Any],
    weights: Floats | None = None,
    *,
    C: float | None = None,
    gamma: float | None = None,
    kernel: str = "rbf",
    degree: int = 3,
    coef0: float = 0.0,
    n_jobs: int | None = -1,
    seed: int = 0,
) -> Setting:
    """C and γ for features in [0, 1]. One that is given stays fixed."""
    gamma = gamma or (DEFAULT[1] if kernel == "linear" else None)
    settings = list(product([C] if C else CS, [gamma] if gamma else GAMMAS))
    weights = np.ones(len(X)) if weights is None else weights
    codes = np.unique(y, return_inverse=True)[1]
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    folds = _folds(rows, codes)
    if len(settings) == 1 or not folds:
        return C or DEFAULT[0], gamma or DEFAULT[1]
    metric = mahalanobis_metric(X, weights) if kernel == "mahalanobis" else None
    family = Kernel(kernel, 1.0, degree, coef0, metric, origin_among(X).astype(float))
    # A class counts by the square root of its size: a rare one matters, and yet one row cannot decide.
    importance = weights / np.sqrt(np.bincount(codes, weights).clip(1e-12))[codes]
    with thread_pool(n_jobs) as pool:
        for count, size in RUNGS:
            outcomes, importances = [], []
            for training, held in folds:
                tried, stands_for = stratified_sample(held, codes, min(2 * size, 3 * VALIDATION_ROWS))
                merged = training_sample(X, codes, weights, training, size)
                outcomes.append(run_trials(settings[:count], family, merged, X[tried], codes[tried], pool))
                importances.append(importance[tried] * stands_for)
            pooled = {
                s: TrialResult(
                    np.concatenate([fold[s].right for fold in outcomes]), sum(fold[s].vectors for fold in outcomes)
                )
                for s in settings[:count]
            }
            settings, choice = _rank(pooled, np.concatenate(importances))
            if size >= len(folds[0][0]):
                break
    return choice


def _folds(rows: Ints, codes: Ints) -> list[tuple[Ints, Ints]]:
    """Training and validation rows, stratified. A class of one row is never held out."""
    fold = np.full(len(codes), -1)
    classes = [own for code in np.unique(codes[rows]) if len(own := rows[codes[rows] == code]) > 1]
    if len(classes) < 2:
        return []
    for own in classes:
        fold[own] = np.arange(len(own)) % FOLDS
    needed = min(fold.max() + 1, -(-FOLDS * VALIDATION_ROWS // len(rows)))
    return [(rows[fold[rows] != held], rows[fold[rows] == held]) for held in range(needed)]


def _rank(outcomes: dict[Setting, TrialResult], importance: Floats) -> tuple[list[Setting], Setting]:
    """The settings, best first, and the simplest of those within one standard error of the best."""

    def complexity(setting: Setting) -> float:
        """Support vectors cost time at every verdict, and an extreme setting generalises badly to later labels."""
        return float(np.log1p(outcomes[setting].vectors) + 0.1 * np.abs(np.log(np.divide(setting, DEFAULT))).sum())

    ranked = sorted(outcomes, key=lambda setting: (-importance[outcomes[setting].right].sum(), complexity(setting)))
    losses = {s: importance * (outcomes[ranked[0]].right.astype(int) - outcomes[s].right) for s in ranked}
    return ranked, min((s for s in ranked if losses[s].sum() <= np.linalg.norm(losses[s]) * (1 + 1e-9)), key=complexity)


def stratified_sample(rows: Ints, codes: Ints, size: int) -> tuple[Ints, Floats]:
    """At most `size` of the shuffled rows, rare classes whole, and how many rows each stands for."""
    counts = np.bincount(codes[rows])
    quotas = np.arange(1, size + 1)
    quota = quotas[np.minimum(counts, quotas[:, None]).sum(axis=1) <= size].max(initial=1)
    taken = np.concatenate([rows[codes[rows] == code][:quota] for code in np.flatnonzero(counts)])
    return taken, (counts / quota).clip(1)[codes[taken]]


def training_sample(X: Floats, codes: Ints, weights: Floats, rows: Ints, size: int) -> Merged:
    """The classes keep their proportions. The best C falls about as 1/√n, so the total weight makes up for that."""
    taken, stands_for = stratified_sample(rows, codes, size)
    return merge(X[taken], codes[taken], weights[taken] * stands_for * np.sqrt(len(taken) / len(rows)))


def run_trials(
    settings: Sequence[Setting], kernel: Kernel, training: Merged, X: Floats, codes: Ints, pool: Executor
) -> dict[Setting, TrialResult]:
    """Settings with one γ share their kernel values, and each starts from the solution for the next smaller C."""

    def follow(gamma: float, Cs: list[float]) -> dict[Setting, TrialResult]:
        own = replace(kernel, gamma=gamma)
        path = _path_on_gram(own, training, Cs) if small else _path_by_repair(own, training, Cs, pool)
        return {
            (C, gamma): TrialResult(_predicted(m, X) == codes, len(m.vectors)) for C, m in zip(Cs, path, strict=True)
        }

    small = len(training) <= MAX_GRAM_ROWS
    paths = {gamma: sorted(C for C, g in settings if g == gamma) for _, gamma in settings}
    return {
        s: outcome
        for path in (pool.map if small else map)(follow, paths, paths.values())
        for s, outcome in path.items()
    }


def _path_on_gram(kernel: Kernel, merged: Merged, Cs: list[float]) -> list[Machines]:
    points = prepare(kernel, merged.rows)
    matrix, sides = points.block(points, np.float64), [merged.sides(target) for target in merged.targets]
    coefficients, intercepts, path = np.zeros((len(sides), len(merged))), np.zeros(len(sides)), []
    for C in Cs:
        for k, (positive, negative) in enumerate(sides):
            solution = solve_gram(
                matrix, C * positive, C * negative, coefficients[k], tol=TRIAL_TOL, max_iter=_bound(merged)
            )
            coefficients[k], intercepts[k] = solution.coefficients, solution.intercept
        path.append(Machines.from_rows(kernel, merged.rows, coefficients.T, intercepts.copy()))
    return path


def _path_by_repair(kernel: Kernel, merged: Merged, Cs: list[float], pool: Executor) -> list[Machines]:
    first = stratified_sample(np.arange(len(merged)), merged.owners, MAX_GRAM_ROWS)[0]
    points, coefficients, path = prepare(kernel, merged.rows), np.zeros((len(merged.targets), len(merged))), []
    for C in Cs:
        problem = Problem(merged, kernel, points, C, TRIAL_TOL, _bound(merged))
        svms = [BinarySVM(problem, target, start) for target, start in zip(merged.targets, coefficients, strict=True)]
        for svm in svms:
            svm.begin(first, rough=True)
        repair(problem, svms, pool)
        coefficients[:] = [svm.coefficients for svm in svms]
        path.append(Machines.from_rows(kernel, merged.rows, *parameters(svms)))
    return path


def _predicted(machines: Machines, X: Floats) -> Ints:
    """By the compiled routines, which `Machines.scores` would pass over for a model this small."""
    sums = prepare(machines.kernel, X).sums(
        prepare(machines.kernel, machines.vectors), machines.coefficients, np.float32
    )
    return np.asarray((sums.T + machines.intercepts).argmax(axis=1))


def _bound(merged: Merged) -> int:
    return STEPS_PER_ROW * max(len(merged), 500)
