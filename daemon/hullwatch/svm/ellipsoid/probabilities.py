"""Scores that Platt's sigmoid can be fitted on, and probabilities from it."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from hullwatch.compiled import compiled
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
    merged, loose = problem.merged, replace(problem, tol=max(problem.tol, NEAR))
    folds = [_fold(merged.weights, k) for k in range(min(FOLDS, max(1, round(FOLDS * ENOUGH_ROWS / len(merged)))))]
    refits, held_rows = [], []
    for held, rows in folds:
        rest = replace(loose, merged=replace(merged, weights=merged.weights - held))
        refits += [BinarySVM(rest, target, svm.coefficients) for target, svm in zip(merged.targets, svms, strict=True)]
        held_rows += [rows] * len(svms)
    if cache:
        own = [every[rows] for every, rows in zip(solve_cached(loose, refits, cache), held_rows, strict=True)]
    if not (cache and all(refit.settled for refit in refits)):
        own = list(pool.map(partial(_refit, loose), held_rows, refits, cycle(svms)))
    scores = np.array([np.concatenate(own[k :: len(svms)]) for k in range(len(svms))]).T
    weights = np.concatenate([held[rows] for held, rows in folds])
    if len(svms) > 1:
        return fit_sigmoids(scores, weights)
    a, b = fit_sigmoid(scores[:, 0], weights[:, 1], weights[:, 0])
    return np.array([[a, -b], [a, b]])


def _refit(problem: Problem, held: Ints, refit: BinarySVM, svm: BinarySVM) -> Floats:
    """The held rows' scores. One solve on the rows that the SVM kept serves a sigmoid as well as a certified SVM."""
    refit.keep(svm.kept)
    refit.solve_on(refit.kept, problem.tol, rough=True)
    support = np.flatnonzero(refit.coefficients)
    sums = problem.points[held].sums(problem.points[support], refit.coefficients[support, None], np.float64)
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


@compiled
def _fold(weights: Floats, fold: int) -> tuple[Floats, Ints]:
    """The weights that a fold holds out, and their rows.

    Each class's rows go to the folds in turn, a row of weight n as n rows. A class of one row is never held out.
    """
    held, holds = np.zeros(weights.shape), np.zeros(len(weights), np.bool_)
    totals, dealt = np.zeros(weights.shape[1]), np.zeros(weights.shape[1])
    for row in range(len(weights)):
        for k in range(len(totals)):
            totals[k] += np.ceil(weights[row, k])
    for row in range(len(weights)):
        for k in range(len(totals)):
            if weights[row, k] and totals[k] > 1:
                copies, before = np.ceil(weights[row, k]), dealt[k] + fold
                taken = np.floor((before + copies) / FOLDS) - np.floor(before / FOLDS)
                held[row, k], dealt[k] = weights[row, k] * (taken / copies), dealt[k] + copies
                holds[row] |= taken > 0
    return held, np.flatnonzero(holds)
