"""Fang and Jia, Tables II and III: an SVM on probability measures against one with the χ² kernel."""

import numpy as np
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.preprocessing import minmax_scale

from benchmarks.papers.data import KDD, KDD_99, numbered, read
from benchmarks.papers.results import percent, table, timed
from hullwatch import EllipsoidSVC, MeasureSVC

CLASSES = ["normal", "dos", "probe", "r2l", "u2r"]
SEARCH_ROWS, CHI2_ROWS = 5000, 30_000
# The paper's γ is twice ours. These are points of its grids.
GRID = {"C": [2, 128], "gamma": [0.5, 5]}
METHODS = {
    "χ² SVM": (EllipsoidSVC(kernel="chi2", calibration=None), GRID, CHI2_ROWS),
    "Empirical measures, second-level RBF": (
        MeasureSVC(embedding="empirical"),
        GRID | {"outer_gamma": [0.05, 0.5]},
        None,
    ),
    "Gaussian measures": (MeasureSVC(), GRID, None),
}
PUBLISHED = {
    "χ² SVM": ([99.29, 83.6, 85.1, 87.3, 87.4], [232.4, 98.69, 92.3, 8.13]),
    "Empirical measures, second-level RBF": ([99.59, 94.96, 48.85, 32.98, 4.46], [69.51, 96.63, 98.13, 9.74]),
}


def distinct_rows():
    examples, _ = read(KDD, KDD_99)
    X, y = numbered(examples.batch), examples.classes.astype(str)
    _, firsts = np.unique(np.column_stack([X, np.unique(y, return_inverse=True)[1]]), axis=0, return_index=True)
    return minmax_scale(X[firsts]), y[firsts]


def main():
    X, y = distinct_rows()
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    attack, by_class, overall = y_test != "normal", [], []
    for name, (estimator, grid, limit) in METHODS.items():
        search = GridSearchCV(estimator, grid, cv=ShuffleSplit(1, test_size=0.5, random_state=0), refit=False)
        chosen = search.fit(X[:SEARCH_ROWS], y[:SEARCH_ROWS]).best_params_
        fitted, seconds = timed(estimator.set_params(**chosen).fit, X[:limit], y[:limit])
        given = fitted.predict(X_test)
        alert = given != "normal"
        if name in PUBLISHED:
            by_class.append([f"{name}, published", *PUBLISHED[name][0]])
            overall.append([f"{name}, published", "", *PUBLISHED[name][1]])
        by_class.append([f"{name}, ours", *map(percent, recall_score(y_test, given, labels=CLASSES, average=None))])
        shares = map(percent, (np.mean(given == y_test), attack[alert].mean(), alert[~attack].mean()))
        overall.append([f"{name}, ours", f"{len(X[:limit]):,}", f"{seconds:.1f}", *shares])
    counts = [f"{name} ({np.sum(y_test == name):,})" for name in CLASSES]
    table(f"Table II, recall in % on a fifth of {len(X) + len(X_test):,} distinct rows:", ["", *counts], by_class)
    table("Table III:", ["", "Training rows", "Seconds", "Accuracy, %", "Precision, %", "False alarms, %"], overall)


if __name__ == "__main__":
    main()
