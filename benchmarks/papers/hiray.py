"""Hiray and Tarapore, Tables 1, 2 and 4: the cascade's time against one serial SVM's."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import minmax_scale

from benchmarks.papers.data import KDD, KDD_99, KDD_TRAIN, TWENTY_PERCENT, numbered, read
from benchmarks.papers.results import figure, save, table, timed
from hullwatch import CascadeSVC
from hullwatch.svm.full_svc import FullSVC

PARTS = (4, 8, 16, 32, 64, 128, 256)
SETTINGS, EPSILON = {"C": 32, "gamma": 1}, 50
PUBLISHED = {
    "NSL-KDD 20%": (78, [18, 16, 14, 12, 9, 9, 9]),
    "NSL-KDD": (323, [28, 17, 15, 14, 11, 10, 11]),
    "KDD Cup 99 10%": (858, [76, 48, 36, 21, 15, 14, 13]),
}


def data_sets():
    nsl, _ = read(KDD, KDD_TRAIN)
    for examples in (nsl.take(slice(TWENTY_PERCENT)), nsl, read(KDD, KDD_99)[0]):
        yield minmax_scale(numbered(examples.batch)), examples.classes != "normal"


def measure(X, y):
    """The seconds of `SVC`, those of one part and then of each cascade, and their least agreement with `SVC`."""
    probes = X[:: len(X) // 10_000]
    serial, serial_seconds = timed(FullSVC(**SETTINGS).fit, X, y)
    runs = [timed(CascadeSVC(**SETTINGS, n_parts=parts, epsilon=EPSILON).fit, X, y) for parts in (1, *PARTS)]
    expected = serial.predict(probes)
    return serial_seconds, [s for _, s in runs], min(np.mean(svm.predict(probes) == expected) for svm, _ in runs)


def main():
    # The paper's ε stops a cascade short of the certificate on purpose. The agreement shows what that costs.
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows = np.random.default_rng(0).random((3000, 2))
    CascadeSVC(n_parts=1).fit(rows, rows[:, 0] > 0.5)  # Compiles the solver, in both precisions.
    axes, times, gains = figure(3.5), [], []
    for (name, (their_serial, theirs)), (X, y) in zip(PUBLISHED.items(), data_sets(), strict=True):
        serial, ours, agreement = measure(X, y)
        times.append([f"{name}, published", their_serial, "", *theirs])
        times.append([f"{name}, ours", *(f"{seconds:.1f}" for seconds in (serial, *ours))])
        # The paper's Table 4 rounds down.
        their_gain, our_gain = 10 * their_serial // np.array(theirs) / 10, serial / np.array(ours)
        gains.append([f"{name}, published", "", *their_gain, ""])
        gains.append([f"{name}, ours", *our_gain.round(1), f"{agreement:.2%}"])
        (line,) = axes.plot(PARTS, our_gain[1:], marker="o", label=name)
        axes.plot(PARTS, their_gain, "--", color=line.get_color())
    table("Tables 1 and 2, seconds by number of parts:", ["", "Serial", 1, *PARTS], times)
    table("Table 4, speed-up over the serial SVM:", ["", 1, *PARTS, "Same decisions, at least"], gains)
    axes.set(xscale="log", yscale="log", xlabel="Parts", ylabel="Speed-up", title="Ours (solid) and published (dashed)")
    axes.set_xticks(PARTS, PARTS)
    axes.set_xticks([], minor=True)
    axes.legend()
    save(axes, "cascade")


if __name__ == "__main__":
    main()
