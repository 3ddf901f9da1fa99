"""Training KDDTrain+'s 15 SVMs: against the peers, without the ellipsoid ranking, and by size.

python -m benchmarks.training [peers] [ranking] [scaling] [selection]
"""

import resource
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import numpy as np

from benchmarks.encoded import GAMMA, KDD99, TEST, TRAIN, C, encoded
from benchmarks.peers import run_intelex, run_svc
from hullwatch import EllipsoidSVC
from hullwatch.learn.elimination import FIRST_ROWS
from hullwatch.learn.expansion import Expansion
from hullwatch.learn.kernels import Kernel
from hullwatch.learn.selection import select

NEW_LABELS = 1000
REPEATS = 3


class RandomStartSVC(EllipsoidSVC):
    """The same repair loop, started from as many random rows of either side."""

    def _first_rows(self, merged, targets, covers, pool):
        rng = np.random.default_rng(self.random_state)
        sides = ([np.flatnonzero(side) for side in merged.sides(target)] for target in targets)
        return [np.concatenate([rng.permutation(rows)[:FIRST_ROWS] for rows in both]) for both in sides]


def train(data, weights=None, previous=None, svc=EllipsoidSVC, **options):
    """Seconds, and each sensor's estimator. The peers fit no sigmoid, so neither does this."""
    began = time.perf_counter()
    fits = {
        name: svc(C=C, gamma=GAMMA, calibration=None, **options).fit(
            X, data.codes, weights, start=previous and previous[name].state_
        )
        for name, X in data.sensors.items()
    }
    return time.perf_counter() - began, fits


def repeated(data, **arguments):
    """The run of median time."""
    return sorted((train(data, **arguments) for _ in range(REPEATS)), key=lambda run: run[0])[REPEATS // 2]


def decisions(fits, test):
    return np.hstack([fits[name].machines_.scores(X) > 0 for name, X in test.sensors.items()])


def peer_decisions(run, test):
    """From the peer's own coefficients in float64, since its `decision_function` would take minutes."""
    return np.column_stack(
        [
            Expansion(Kernel("rbf", GAMMA), svm.support_vectors_, svm.dual_coef_[0])(X) + svm.intercept_[0] > 0
            for name, X in test.sensors.items()
            for svm in run.svms[name]
        ]
    )


def agreement(ours, theirs):
    return f"{(ours == theirs).mean(axis=0).min():.3%}"


def certified(fits):
    return "yes" if all(fit.certified_ for fit in fits.values()) else "no"


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def peers(data, test):
    cold, heavier = repeated(data), np.append(np.ones(len(data.codes)), np.full(NEW_LABELS, 5))
    runs = {
        "From nothing": cold,
        "Retrain: the last 1,000 rows arrive": repeated(data, previous=train(data[:-NEW_LABELS])[1]),
    }
    novel = repeated(data + test[:NEW_LABELS], weights=heavier, previous=cold[1])
    others = {"`SVC`": run_svc(data), "scikit-learn-intelex": run_intelex(data)}
    fastest = min(run.seconds for run in others.values())
    theirs = [peer_decisions(run, test) for run in others.values()]

    def row(name, seconds, proof="", ours=None):
        agreements = ["" if ours is None else agreement(ours, decided) for decided in theirs]
        return [name, f"{seconds:.1f}", f"{fastest / seconds:.1f}×", proof, *agreements]

    table(
        ["Trainer", "Seconds", "Speed", "Certified", *(f"Least agreement with {name}" for name in others)],
        [
            *(row(name, run.seconds, ours=ours) for (name, run), ours in zip(others.items(), theirs, strict=True)),
            *(row(name, seconds, certified(fits), decisions(fits, test)) for name, (seconds, fits) in runs.items()),
            row("Retrain: 1,000 KDDTest+ labels of weight 5 arrive", novel[0], certified(novel[1])),
        ],
    )
    stages = sum((Counter(fit.timings_) for fit in cold[1].values()), Counter())
    table(list(stages), [[f"{seconds:.2f} s" for seconds in stages.values()]])


def ranking(data, test):
    exact, rows = decisions(train(data)[1], test), []
    for name, svc in (("Ellipsoid ranking", EllipsoidSVC), ("Random rows", RandomStartSVC)):
        runs = [train(data, svc=svc, random_state=seed) for seed in range(REPEATS)]
        repairs = [sum(fit.timings_["svm"] for fit in fits.values()) for _, fits in runs]
        rows.append(_ranking_row(f"{name}, then repair", runs, f"{median(repairs):.1f}", exact, test))
    rows.append(_ranking_row("Stay probability of 1, no repair", [train(data, repair=False)], "", exact, test))
    table(
        ["Start", "Seconds", "Of which repair", "Rows kept", "Certified", "Least agreement with the exact SVMs"], rows
    )


def _ranking_row(name, runs, repair, exact, test):
    seconds, fits = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
    kept = sum(fit.n_kept_ for fit in fits.values())
    return [name, f"{seconds:.1f}", repair, f"{kept:,}", certified(fits), agreement(decisions(fits, test), exact)]


def scaling(*_):
    sizes = [(TRAIN, rows) for rows in (12_500, 25_000, 50_000, 125_000)] + [(KDD99, None)]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = list(fresh.map(_scaling_row, *zip(*sizes, strict=True)))
    table(["File", "Rows", "Seconds", "Support vectors", "Certified", "Peak memory"], rows)


def _scaling_row(path, rows):
    data = encoded(path, rows=rows)
    train(data[:300])
    seconds, fits = train(data)
    vectors = sum(len(fit.machines_.vectors) for fit in fits.values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [path.name, f"{len(data.codes):,}", f"{seconds:.1f}", f"{vectors:,}", certified(fits), f"{peak:,.0f} MB"]


def selection(data, _):
    rows = []
    for name, X in data.sensors.items():
        began = time.perf_counter()
        chosen = select(X, data.codes)
        rows.append([name, *(f"{value:g}" for value in chosen), f"{time.perf_counter() - began:.1f}"])
    table(["Sensor", "C", "γ", "Seconds"], rows)


def main():
    parts = {part.__name__: part for part in (peers, ranking, scaling, selection)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    data = encoded(TRAIN)
    test = encoded(TEST, data.encoding)
    train(data[:300])  # Numba compiles on first use.
    for name in sys.argv[1:] or parts:
        parts[name](data, test)


if __name__ == "__main__":
    main()
