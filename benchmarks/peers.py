"""The peers of the trainer: `SVC` and scikit-learn-intelex, given merged rows and every core."""

import time
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from sklearn.svm import SVC

from benchmarks.encoded import GAMMA, C
from hullwatch.svm.solver.merging import merge


@dataclass(frozen=True)
class PeerRun:
    seconds: float
    """For the fits alone: merging is not charged to the peer."""
    svms: dict[str, list]
    """Each sensor's fitted SVMs, one for each class."""


def run_svc(data):
    """libsvm uses one core, so the SVMs train side by side."""
    return _run(SVC, data, n_jobs=-1)


def run_intelex(data):
    """oneDAL uses every core itself."""
    from sklearnex.svm import SVC as IntelSVC

    return _run(IntelSVC, data, n_jobs=1)


def _run(svc, data, n_jobs):
    problems = []
    for X in data.sensors.values():
        merged = merge(X, data.codes, np.ones(len(X)))
        for target in merged.targets:
            weights = np.column_stack(merged.sides(target)[::-1])
            rows, y = np.nonzero(weights)
            problems.append((merged.rows[rows], y, weights[rows, y]))
    # The largest go first, so that no core waits at the end.
    order = sorted(range(len(problems)), key=lambda index: -len(problems[index][1]))
    began = time.perf_counter()
    fits = (delayed(svc(C=C, gamma=GAMMA, cache_size=1000).fit)(*problems[index]) for index in order)
    fitted = dict(zip(order, Parallel(n_jobs, prefer="threads")(fits), strict=True))
    seconds, count = time.perf_counter() - began, len(problems) // len(data.sensors)
    return PeerRun(
        seconds, {name: [fitted[s * count + k] for k in range(count)] for s, name in enumerate(data.sensors)}
    )
