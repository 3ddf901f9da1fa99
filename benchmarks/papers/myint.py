"""Myint and Meesad 2009, Table II: incremental regression on class numbers, by Mahalanobis and Euclidean kernels."""

import numpy as np
from sklearn.preprocessing import MinMaxScaler

from benchmarks.papers.data import KDD, KDD_99, numbered, read
from benchmarks.papers.results import table
from hullwatch.svm.incremental.online import OnlineSVR
from hullwatch.svm.kernels.kernel import Kernel, mahalanobis_metric

TRAIN, TEST = 3882, 1957
C, EPSILON, GAMMA = 10, 0.1, 30
CLASS_NUMBERS = {"dos": 1, "r2l": 2, "u2r": 3, "probe": 4, "normal": 5}
# By α. None is the Euclidean kernel.
PUBLISHED = {
    0.9: 2.2787, 0.8: 2.2763, 0.7: 2.2746, 0.6: 2.2737, 0.5: 2.2736,
    0.4: 2.2736, 0.3: 2.2729, 0.2: 2.2711, 0.1: 2.2725, None: 2.2819,
}  # fmt: skip
SCALED_TOO = (0.9, 0.5, 0.1, None)


def squared_error(X, y, alpha):
    kernel = Kernel("rbf", GAMMA)
    if alpha:
        kernel = Kernel("mahalanobis", GAMMA, metric=mahalanobis_metric(X[:TRAIN], np.ones(TRAIN), alpha))
    svr = OnlineSVR(kernel, C, EPSILON, max_size=len(np.unique(np.column_stack([X, y])[:TRAIN], axis=0)))
    for x, target in zip(X[:TRAIN], y[:TRAIN], strict=True):
        svr.add(x, target)
    return np.mean((svr.predict(X[TRAIN:]) - y[TRAIN:]) ** 2)


def main():
    examples, _ = read(KDD, KDD_99)
    sample = examples.take(np.random.default_rng(0).choice(len(examples), TRAIN + TEST, replace=False))
    raw, y = numbered(sample.batch), np.array([CLASS_NUMBERS[name] for name in sample.classes], float)
    scaled = MinMaxScaler().fit(raw[:TRAIN]).transform(raw)
    rows = [
        [
            f"Mahalanobis, α = {alpha}" if alpha else "Euclidean",
            published,
            f"{squared_error(raw, y, alpha):.4f}",
            f"{squared_error(scaled, y, alpha):.4f}" if alpha in SCALED_TOO else "",
        ]
        for alpha, published in PUBLISHED.items()
    ]
    rows.append(["Always the training mean", "", *[f"{np.mean((y[TRAIN:] - y[:TRAIN].mean()) ** 2):.4f}"] * 2])
    table("Table II, mean squared error:", ["Kernel", "Published", "Ours, raw features", "Ours, scaled to 0–1"], rows)


if __name__ == "__main__":
    main()
