"""Scoring KDDTest+ on one core: shared support vectors in float32 tiles, against `SVC.decision_function`.

python -m benchmarks.scoring
"""

import time

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.encoded import GAMMA, TEST, TRAIN, C, encoded
from benchmarks.training import table, train
from hullwatch import EllipsoidSVC
from hullwatch.svm.selection import select
from hullwatch.svm.solver.merging import merge

BATCH = 2000
PEER_ROWS = 6000
REPEATS = 5


def same_svms(fit, X, codes):
    """`SVC` trained on an SVM's support vectors is that SVM, and takes a moment instead of a minute."""
    merged = merge(X, codes, np.ones(len(X)))
    support = np.isin(merged.keys, fit.state_["support"])
    for target in merged.targets:
        weights = np.column_stack(merged.sides(target)[::-1]) * support[:, None]
        rows, y = np.nonzero(weights)
        yield SVC(C=C, gamma=GAMMA).fit(merged.rows[rows], y, weights[rows, y])


def rate(scorers, views, repeats):
    """Connections a second in the median pass, and the scores."""
    times, count = [], len(views[0])
    with threadpool_limits(1):
        for _ in range(repeats):
            began = time.perf_counter()
            scores = [
                np.column_stack([score(X[first : first + BATCH]) for score, X in zip(scorers, views, strict=True)])
                for first in range(0, count, BATCH)
            ]
            times.append(time.perf_counter() - began)
    return count / np.median(times), np.vstack(scores)


def against_svc(data, test):
    fits, views = train(data)[1], list(test.sensors.values())
    machines = [fit.machines_ for fit in fits.values()]
    svms = [(svc, name) for name, fit in fits.items() for svc in same_svms(fit, data.sensors[name], data.codes)]
    ours, scores = rate([m.scores for m in machines], views, REPEATS)
    theirs, expected = rate(
        [svc.decision_function for svc, _ in svms], [test.sensors[n][:PEER_ROWS] for _, n in svms], 1
    )
    exact = np.hstack([m.exact_scores(X) for m, X in zip(machines, views, strict=True)])
    rows = [
        ["`SVC.decision_function`", f"{sum(len(svc.support_) for svc, _ in svms):,}", f"{theirs:,.0f}", "1×"],
        ["`Machines.scores`", f"{sum(len(m.vectors) for m in machines):,}", f"{ours:,.0f}", f"{ours / theirs:.0f}×"],
    ]
    table(["Scorer", "Support vectors", "Connections a second", "Speed"], rows)
    print(f"Decisions equal to SVC's: {((scores[:PEER_ROWS] > 0) == (expected > 0)).mean():.3%}")
    print(f"Largest difference from float64: {np.abs(scores - exact).max():.1e}\n")


def as_selected(data, test):
    """The views of a default model: each sensor and all features at once, with the C and γ that selection gives."""
    training, testing = ({**d.sensors, "all features": np.hstack(list(d.sensors.values()))} for d in (data, test))
    machines, rows = [], []
    for name, X in training.items():
        began = time.perf_counter()
        chosen = dict(zip(("C", "gamma"), select(X, data.codes), strict=True))
        seconds = time.perf_counter() - began
        machines.append(EllipsoidSVC(**chosen, calibration=None).fit(X, data.codes).machines_)
        rows.append([name, *(f"{value:g}" for value in chosen.values()), f"{seconds:.1f}", len(machines[-1].vectors)])
    table(["View", "C", "γ", "Seconds to select", "Support vectors"], rows)
    print(
        f"All four: {rate([m.scores for m in machines], list(testing.values()), REPEATS)[0]:,.0f} connections a second"
    )


if __name__ == "__main__":
    kdd = encoded(TRAIN)
    held = encoded(TEST, kdd.encoding)
    against_svc(kdd, held)
    as_selected(kdd, held)
