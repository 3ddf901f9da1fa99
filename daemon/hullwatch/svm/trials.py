"""Trials for model selection: SVMs trained on a sample, and tried on rows that it leaves out."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.kernels import Kernel
from hullwatch.svm.machines import Machines
from hullwatch.svm.merging import Merged, merge
from hullwatch.svm.repair import Problem, Svm, machines_of, repair
from hullwatch.svm.solver import MAX_GRAM_ROWS, solve_gram

Setting = tuple[float, float]
"""C and γ."""
TOL = 0.02
STEPS_PER_ROW = 30
"""A setting that needs more is judged as it then stands."""


@dataclass(frozen=True, eq=False)
class Outcome:
    right: Bools
    """For each validation row."""
    vectors: int


def sample(rows: Ints, codes: Ints, size: int) -> tuple[Ints, Floats]:
    """At most `size` of the shuffled rows, rare classes whole, and how many rows each stands for."""
    counts = np.bincount(codes[rows])
    quotas = np.arange(1, size + 1)
    quota = quotas[np.minimum(counts, quotas[:, None]).sum(axis=1) <= size].max(initial=1)
    taken = np.concatenate([rows[codes[rows] == code][:quota] for code in np.flatnonzero(counts)])
    return taken, (counts / quota).clip(1)[codes[taken]]


def training_sample(X: Floats, codes: Ints, weights: Floats, rows: Ints, size: int) -> Merged:
    """The classes keep their proportions. The best C falls about as 1/√n, so the total weight makes up for that."""
    taken, stands_for = sample(rows, codes, size)
    return merge(X[taken], codes[taken], weights[taken] * stands_for * np.sqrt(len(taken) / len(rows)))


def try_out(
    settings: Sequence[Setting], kernel: Kernel, training: Merged, X: Floats, codes: Ints, pool: Executor
) -> dict[Setting, Outcome]:
    """Settings with one γ share their kernel values, and each starts from the solution for the next smaller C."""

    def follow(gamma: float, Cs: list[float]) -> dict[Setting, Outcome]:
        own = replace(kernel, gamma=gamma)
        path = _path_on_gram(own, training, Cs) if small else _path_by_repair(own, training, Cs, pool)
        return {
            (C, gamma): Outcome(m.scores(X).argmax(axis=1) == codes, len(m.vectors))
            for C, m in zip(Cs, path, strict=True)
        }

    small = len(training) <= MAX_GRAM_ROWS
    paths = {gamma: sorted(C for C, g in settings if g == gamma) for _, gamma in settings}
    return {
        s: outcome
        for path in (pool.map if small else map)(follow, paths, paths.values())
        for s, outcome in path.items()
    }


def _path_on_gram(kernel: Kernel, merged: Merged, Cs: list[float]) -> list[Machines]:
    gram, sides = kernel(merged.rows, merged.rows), [merged.sides(target) for target in merged.targets]
    coefficients, intercepts, path = np.zeros((len(sides), len(merged))), np.zeros(len(sides)), []
    for C in Cs:
        for k, (positive, negative) in enumerate(sides):
            solution = solve_gram(gram, C * positive, C * negative, coefficients[k], tol=TOL, max_iter=_bound(merged))
            coefficients[k], intercepts[k] = solution.coefficients, solution.intercept
        path.append(Machines.from_rows(kernel, merged.rows, coefficients.T, intercepts.copy()))
    return path


def _path_by_repair(kernel: Kernel, merged: Merged, Cs: list[float], pool: Executor) -> list[Machines]:
    first = sample(np.arange(len(merged)), merged.owners, MAX_GRAM_ROWS)[0]
    coefficients, path = np.zeros((len(merged.targets), len(merged))), []
    for C in Cs:
        problem = Problem(merged, kernel, C, TOL, _bound(merged))
        svms = [Svm(problem, target, start) for target, start in zip(merged.targets, coefficients, strict=True)]
        for svm in svms:
            svm.begin(first, rough=True)
        repair(problem, svms, pool)
        coefficients[:] = [svm.coefficients for svm in svms]
        path.append(machines_of(problem, svms))
    return path


def _bound(merged: Merged) -> int:
    return STEPS_PER_ROW * max(len(merged), 500)
