"""Training speed: against the peers, over many data sets, without the ellipsoid ranking, and by size.

python -m benchmarks.training [svc] [sweep] [large] [ranking] [scaling] [intelex]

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
from sklearn.datasets import load_digits, make_blobs, make_classification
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
SWEEP_ROWS = (200, 1000, 2000, 4000, 7000, 12_000, 20_000)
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
    """Numba compiles on first use. The first fit takes the cached path, and the second the scanning one."""
    train(data[:2000])
    train(data[:50_000])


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
def shuffled(pipeline_name, pattern, *, as_spelt=False):
    """All features of a data set in Hullwatch's encoding, and its classes, or else its labels as they are spelt."""
    pipeline = load_pipeline(pipeline_name)
    examples, labels = read(pipeline, *sorted(DATA.glob(pattern)))
    order = np.random.default_rng(0).permutation(len(examples))[:LARGE_ROWS]
    features = tuple(range(len(pipeline.numbers + pipeline.categories)))
    X = Encoder.fit(pipeline.sensors, examples.batch, features)(examples.batch.take(order))
    return X, np.unique(labels if as_spelt else examples.classes, return_inverse=True)[1][order]


def beside_plain_svc(X, y, gamma):
    """Seconds and CPU seconds of `SVC().fit(X, y)` as users call it, and of ours without and with probabilities.

    Each is the least of several fits in turn, or one fit where that takes seconds.
    """

    def seconds(estimator):
        began, cpu = time.perf_counter(), time.process_time()
        estimator.fit(X, y)
        return time.perf_counter() - began, time.process_time() - cpu

    options = {"C": C, "gamma": gamma}
    estimators = SVC(**options), EllipsoidSVC(**options, calibration=None), EllipsoidSVC(**options)
    rounds = [list(map(seconds, estimators))]
    while len(rounds) < 5 and np.sum(rounds, axis=(0, 1))[0] < 1.5:
        rounds.append(list(map(seconds, estimators)))
    return np.min(rounds, axis=0)


def sweep_sets(data):
    """Those marked with * played no part in choosing the solver's parameters."""
    for name in ("basic", "traffic"):
        yield f"KDDTrain+, {name}", data.sensors[name], data.codes, GAMMA
    for name, pattern in SETS.items():
        yield name, *shuffled(name, pattern), ALL_FEATURES_GAMMA
    for classes in (2, 30):
        X, y = make_blobs(SWEEP_ROWS[-1], 10, centers=classes, cluster_std=3, random_state=0)
        yield "Generated blobs", X / 10, y, 0.5
    yield "Generated blobs, far apart", *make_blobs(SWEEP_ROWS[-1], 4, centers=3, random_state=1), "scale"
    yield "KDDTest+, by attack *", *shuffled("nsl-kdd", "nsl-kdd/KDDTest+.txt.gz", as_spelt=True), ALL_FEATURES_GAMMA
    yield "BGP *", *shuffled("bgp", "bgp/*.csv.gz"), "scale"
    yield "Digits *", *load_digits(return_X_y=True), "scale"
    for classes in (3, 12):
        options = {"n_informative": 10, "n_classes": classes, "class_sep": 2, "random_state": 0}
        yield "Generated, with noise *", *make_classification(SWEEP_ROWS[-1], **options), "scale"


def sweep(data, _):
    """A cell is `SVC`'s time, and our speed against it without and with probabilities."""
    by_clock = [], []
    for name, X, y, gamma in sweep_sets(data):
        times = [beside_plain_svc(X[:rows], y[:rows], gamma) for rows in SWEEP_ROWS if rows <= len(X)]
        for clock, rows in enumerate(by_clock):
            own = np.array(times)[..., clock]
            cells = [f"{1000 * peer:,.0f} ms: {peer / bare:.1f}×, {peer / whole:.1f}×" for peer, bare, whole in own]
            rows.append([name, len(set(y)), *cells, *[""] * (len(SWEEP_ROWS) - len(cells))])
    for title, rows in zip(("By the clock", "By CPU time"), by_clock, strict=True):
        table([title, "Classes", *(f"{rows:,} rows" for rows in SWEEP_ROWS)], rows)


def large(*_):
    rows = []
    for name, pattern in SETS.items():
        X, y = shuffled(name, pattern)
        peer, *ours = beside_plain_svc(X, y, ALL_FEATURES_GAMMA)[:, 0]
        times = (f"{1000 * own:,.0f} ({peer / own:.1f}×)" for own in ours)
        rows.append([name, f"{len(X):,}", len(set(y)), f"{1000 * peer:,.0f}", *times])
    table(["Data", "Rows", "Classes", "`SVC`, ms", "`EllipsoidSVC`, ms", "With probabilities, ms"], rows)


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
        "sweep": sweep,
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
