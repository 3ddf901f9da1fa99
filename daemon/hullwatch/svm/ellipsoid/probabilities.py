"""Scores that Platt's sigmoid can be fitted on, and probabilities from it."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.machines import Machines
from hullwatch.svm.platt import fit_sigmoid, fit_sigmoids, log_odds
from hullwatch.svm.solver.kernel_cache import KernelCache
from hullwatch.svm.solver.repair import NEAR, BinarySVM, Problem, solve_cached

FOLDS = 5
ENOUGH_ROWS = 400
"""Folds are taken until they have held about this many distinct rows out."""


def held_out_sigmoids(problem: Problem, svms: list[BinarySVM], cache: KernelCache | None, pool: Executor) -> Floats:
    """Take a fold out, retrain from the full solution, and score the fold."""
    merged, held_scores, held_weights = problem.merged, [], []
    folds = min(FOLDS, max(1, round(FOLDS * ENOUGH_ROWS / len(merged))))
    for fold in range(folds):
        held = _fold(merged.weights, fold)
        rest = replace(problem, merged=replace(merged, weights=merged.weights - held), tol=max(problem.tol, NEAR))
        rows = np.flatnonzero(held.any(axis=1))
        refits = [BinarySVM(rest, target, svm.coefficients) for target, svm in zip(merged.targets, svms, strict=True)]
        if cache:
            own = solve_cached(rest, refits, cache)[:, rows].T
        if not (cache and all(refit.settled for refit in refits)):
            own = np.column_stack(list(pool.map(partial(_refit, rest, rows), refits, svms)))
        held_scores.append(own if len(svms) > 1 else np.hstack([-own, own]))
        held_weights.append(held[rows])
    return fit_sigmoids(np.vstack(held_scores), np.vstack(held_weights))


def _refit(rest: Problem, held: Ints, refit: BinarySVM, svm: BinarySVM) -> Floats:
    """The held rows' scores. One solve on the rows that the SVM kept serves a sigmoid as well as a certified SVM."""
    refit.keep(svm.kept)
    refit.solve_on(refit.kept, rest.tol, rough=True)
    support = np.flatnonzero(refit.coefficients)
    sums = rest.points[held].sums(rest.points[support], refit.coefficients[support, None], np.float64)
    return np.asarray(sums[0] + refit.intercept)


def eliminated_sigmoids(problem: Problem, svms: list[BinarySVM], machines: Machines) -> Floats:
    """As the thesis does (§6.3), on the rows that each SVM was not trained on. They are the easy ones."""
    merged = problem.merged
    unused = np.ones(merged.weights.shape)
    for target, svm in zip(merged.targets, svms, strict=True):
        unused[svm.kept, target if len(svms) > 1 else slice(None)] = 0
    scores = machines.exact_scores(merged.rows)
    sides = (np.array(merged.sides(target)) * unused[:, target] for target in range(merged.weights.shape[1]))
    return np.array([fit_sigmoid(f, *side) for f, side in zip(scores.T, sides, strict=True)])


def class_probabilities(scores: Floats, sigmoids: Floats) -> Floats:
    """The sigmoids, scaled to sum to one. Classes that would outrank the best score share their mean with it."""
    logs = -np.logaddexp(0, -log_odds(scores, sigmoids))
    p = np.exp(logs - logs.max(axis=1, keepdims=True))
    best = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    pooled = p >= p[best][:, None]
    # A term of 10⁻⁹ keeps the order of the scores within the pool.
    shared = p.mean(axis=1, where=pooled, keepdims=True) * (1 + 1e-9 * (best + np.tanh(scores)))
    p = np.where(pooled & (pooled.sum(axis=1, keepdims=True) > 1), shared, p)
    return np.asarray(p / p.sum(axis=1, keepdims=True))


def _fold(weights: Floats, fold: int) -> Floats:
    """Assign each class's rows to folds in turn, a row of weight n as n rows. A class of one row is never held out."""
    copies = np.ceil(weights)
    ends = copies.cumsum(axis=0) + fold
    dealt = (ends // FOLDS - (ends - copies) // FOLDS) * (copies.sum(axis=0) > 1)
    return np.asarray(weights * (dealt / copies.clip(1)))
