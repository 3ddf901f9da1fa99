"""Training speed: against the peers, on small and large data, without the ellipsoid ranking, and by size.

python -m benchmarks.training [svc] [small] [large] [ranking] [scaling] [intelex]

Without arguments it runs the first four.
"""

import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from sklearn.svm import SVC

from benchmarks import DATA
from benchmarks.encoded import GAMMA, KDD99, TEST, TRAIN, C, encoded
from benchmarks.papers.data import read
from benchmarks.peers import run_intelex, run_svc
from hullwatch import EllipsoidSVC
from hullwatch.config.loading import load_pipeline
from hullwatch.model.encoder import Encoder
from hullwatch.svm.ellipsoid.elimination import FIRST_ROWS
from hullwatch.svm.kernels.kernel import Kernel
from hullwatch.svm.machines import Machines

NEW_LABELS = 1000
SEEDS = REPEATS = 3
SETS = {"cicids2017": "cicids2017/improved/*.gz", "unsw-nb15": "unsw-nb15/*.gz"}
ALL_FEATURES_GAMMA = 0.5
SMALL_ROWS = (200, 1000, 5000, 7000)
"""The last is just too many for the kernel cache."""
LARGE_ROWS = 40_000
"""`SVC` takes minutes on all 82,332 rows of UNSW-NB15."""


class RandomStartSVC(EllipsoidSVC):
    """The same repair loop, started from as many random rows of either side."""

    def _first_rows(self, merged, targets, ellipsoids, pool):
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


def median_run(*arguments, **options):
    return sorted((train(*arguments, **options) for _ in range(REPEATS)), key=lambda run: run[0])[REPEATS // 2]


def warm_up(data):
    """Numba compiles on first use. This many rows take both the cached and the scanning path."""
    train(data[:: len(data.codes) // 8000])


def decisions(fits, test):
    return np.hstack([fits[name].machines_.scores(X) > 0 for name, X in test.sensors.items()])


def peer_decisions(run, test):
    """From the peer's own coefficients in float64, since its `decision_function` would take minutes."""
    return np.column_stack(
        [
            Machines(Kernel("rbf", GAMMA), svm.support_vectors_, svm.dual_coef_.T, svm.intercept_).exact_scores(X) > 0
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


def beside(name, run_peer, data, test):
    cold, heavier = median_run(data), np.append(np.ones(len(data.codes)), np.full(NEW_LABELS, 5))
    familiar = median_run(data, previous=train(data[:-NEW_LABELS])[1])
    novel = median_run(data + test[:NEW_LABELS], heavier, cold[1])
    peer = run_peer(data)
    theirs = peer_decisions(peer, test)

    def row(title, seconds, fits, compared=True):
        agreed = agreement(decisions(fits, test), theirs) if compared else ""
        return [title, f"{seconds:.2f}", f"{peer.seconds / seconds:.1f}×", certified(fits), agreed]

    rows = [
        [name, f"{peer.seconds:.1f}", "1×", "", ""],
        row("From nothing", *cold),
        row("Retrain after KDDTrain+'s last 1,000 rows", *familiar),
        row("Retrain after 1,000 KDDTest+ labels of weight 5", *novel, compared=False),
    ]
    table(["Trainer", "Seconds", "Speed", "Certified", "Least agreement with the peer"], rows)
    stages = sum((Counter(fit.timings_) for fit in cold[1].values()), Counter())
    table(list(stages), [[f"{seconds:.2f} s" for seconds in stages.values()]])


@cache
def shuffled(name):
    """All features of a data set in Hullwatch's encoding, and its classes."""
    pipeline = load_pipeline(name)
    examples, _ = read(pipeline, *sorted(DATA.glob(SETS[name])))
    features = tuple(range(len(pipeline.numbers + pipeline.categories)))
    X = Encoder.fit(pipeline.sensors, examples.batch, features)(examples.batch)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order], np.unique(examples.classes, return_inverse=True)[1][order]


def beside_plain_svc(problems, repeats):
    """Against `SVC().fit(X, y)` as users call it: one-vs-one, on one core. Each time is the least of the repeats."""

    def seconds(estimator, X, y):
        began = time.perf_counter()
        estimator.fit(X, y)
        return time.perf_counter() - began

    rows = []
    for name, X, y, gamma in problems:
        estimators = (
            SVC(C=C, gamma=gamma),
            EllipsoidSVC(C=C, gamma=gamma, calibration=None),
            EllipsoidSVC(C=C, gamma=gamma),
        )
        peer, *ours = (min(seconds(estimator, X, y) for _ in range(repeats)) for estimator in estimators)
        times = (f"{1000 * own:,.0f} ({peer / own:.1f}×)" for own in ours)
        rows.append([name, f"{len(X):,}", len(set(y)), f"{1000 * peer:,.0f}", *times])
    table(["Data", "Rows", "Classes", "`SVC`, ms", "`EllipsoidSVC`, ms", "With probabilities, ms"], rows)


def small(data, _):
    sets = [(f"KDDTrain+, {name}", data.sensors[name], data.codes, GAMMA) for name in ("basic", "traffic")]
    sets += [(name, *shuffled(name), ALL_FEATURES_GAMMA) for name in SETS]
    beside_plain_svc([(name, X[:rows], y[:rows], gamma) for name, X, y, gamma in sets for rows in SMALL_ROWS], REPEATS)


def large(*_):
    beside_plain_svc([(name, *(each[:LARGE_ROWS] for each in shuffled(name)), ALL_FEATURES_GAMMA) for name in SETS], 1)


def ranking(data, test):
    starts = {"Ellipsoid ranking, then repair": EllipsoidSVC, "Random rows, then repair": RandomStartSVC}
    by_seed = [[train(data, svc=svc, random_state=seed) for svc in starts.values()] for seed in range(SEEDS)]
    runs = dict(zip(starts, zip(*by_seed, strict=True), strict=True))
    runs["Stay probability of 1, no repair"] = [train(data, repair=False)]
    exact = decisions(by_seed[0][0][1], test)
    rows = [
        [
            name,
            ", ".join(f"{seconds:.2f}" for seconds, _ in own),
            ", ".join(f"{sum(fit.timings_['svm'] for fit in fits.values()):.2f}" for _, fits in own),
            f"{median(sum(fit.n_kept_ for fit in fits.values()) for _, fits in own):,}",
            certified(own[-1][1]),
            agreement(decisions(own[-1][1], test), exact),
        ]
        for name, own in runs.items()
    ]
    table(["Start", "Seconds, by seed", "Of which SVMs", "Rows kept", "Certified", "Least agreement"], rows)


def scaling(*_):
    sizes = [(TRAIN, rows) for rows in (12_500, 25_000, 50_000, 125_000)] + [(KDD99, None)]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = list(fresh.map(_scaling_row, *zip(*sizes, strict=True)))
    table(["File", "Rows", "Seconds", "Support vectors", "Certified", "Peak memory"], rows)


def _scaling_row(path, rows):
    data = encoded(path, rows=rows)
    warm_up(data)
    seconds, fits = train(data)
    vectors = sum(len(fit.machines_.vectors) for fit in fits.values())
    # getrusage would start from the parent's peak.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return [path.name, f"{len(data.codes):,}", f"{seconds:.1f}", f"{vectors:,}", certified(fits), f"{peak:,.0f} MB"]


def main():
    parts = {
        "svc": partial(beside, "`SVC`", run_svc),
        "small": small,
        "large": large,
        "ranking": ranking,
        "scaling": scaling,
        "intelex": partial(beside, "scikit-learn-intelex", run_intelex),
    }
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    data = encoded(TRAIN)
    test = encoded(TEST, data.encoding)
    warm_up(data)
    for name in sys.argv[1:] or list(parts)[:4]:
        parts[name](data, test)


if __name__ == "__main__":
    main()
