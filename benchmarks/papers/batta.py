"""Batta et al. 2018, Tables IV and V: three kernels on the 37 raw BGP features, with and without feature selection."""

from itertools import product

import numpy as np
from msgspec.structs import replace

from benchmarks.papers.data import read, trained
from benchmarks.papers.results import percent, table
from hullwatch.config.loading import load_pipeline
from hullwatch.config.sections import Novelty, Sensor, Train
from hullwatch.features.bgp_ratios import measured

SPLITS = {"Code_Red_I": ("Slammer", "Nimda"), "Slammer": ("Nimda", "Code_Red_I")}
"""The worm to test on, and the two to train on."""
REGULAR = ("RIPE_regular", "BCNET_regular")
DEGREES = {"Linear": 1, "Quadratic": 2, "Cubic": 3}
# Accuracy on the worm, RIPE and BCNET, and F-score, in the order of the loop in `main`.
PUBLISHED = [
    (72.76, 61.34, 54.21, 73.60), (70.81, 52.89, 45.36, 73.19),
    (74.71, 63.26, 55.39, 76.29), (73.27, 54.12, 49.38, 74.48),
    (58.55, 52.73, 43.68, 58.85), (61.27, 42.87, 35.52, 63.15),
    (63.84, 58.51, 46.39, 67.24), (63.36, 46.55, 38.73, 64.68),
    (65.33, 54.31, 45.53, 68.55), (63.15, 46.23, 40.17, 65.49),
    (69.21, 58.12, 49.26, 70.14), (67.79, 49.78, 42.36, 69.55),
]  # fmt: skip


def minutes(pipeline, *names):
    return read(pipeline, *(f"bgp/{name}.csv.gz" for name in names))[0]


def accuracy_and_f(model, examples, balanced):
    """A balanced test set is the whole one with each class weighted to a half, which leaves nothing to chance."""
    truth, alert = examples.classes != "normal", model.classify(examples.batch).alerts
    weights = 1 / np.bincount(truth)[truth.astype(int)] if balanced else np.ones(len(truth))
    f = 2 * weights[truth & alert].sum() / (weights[truth].sum() + weights[alert].sum())
    return np.average(truth == alert, weights=weights), f


def called_normal(model, examples):
    return 1 - model.classify(examples.batch).alerts.mean()


def main():
    bgp, rows = load_pipeline("bgp"), []
    every_feature = replace(bgp.train, features=())
    raw = replace(bgp, sensors={"all": Sensor(measured(bgp))}, train=every_feature, novelty=Novelty(budget=0))
    regular = [minutes(raw, name) for name in REGULAR]
    for (kernel, select, worm), published in zip(product(DEGREES, (False, True), SPLITS), PUBLISHED, strict=True):
        settings = Train(kernel="poly", degree=DEGREES[kernel], C=1, gamma=1, balance=True, select_features=select)
        model, test = trained(replace(raw, train=settings), minutes(raw, *SPLITS[worm])), minutes(raw, worm)
        setting = kernel, len(model.summary["features"]), worm.replace("_", " ")
        ours = (percent(*accuracy_and_f(model, test, balanced)) for balanced in (True, False))
        later = percent(*(called_normal(model, file) for file in regular))
        rows.append(
            [*setting, "{0:.2f} / {3:.2f}".format(*published), *ours, "{1:.2f} / {2:.2f}".format(*published), later]
        )
    header = ["Kernel", "Features", "Test worm", "Published", "Ours, balanced", "Ours, whole"]
    header += ["Regular, published", "Regular, ours"]
    table("Tables IV and V, in %: accuracy / F-score on the worm, and RIPE / BCNET called regular:", header, rows)


if __name__ == "__main__":
    main()
