import numpy as np
import pytest

from hullwatch import EllipsoidSVC
from hullwatch.svm.selection import CS, DEFAULT, GAMMAS, select


def chessboard(count, seed):
    X = np.random.default_rng(seed).random((count, 2))
    return X, (X * 4).astype(int).sum(axis=1) % 2


def test_a_fine_pattern_gets_a_narrow_kernel():
    X, y = chessboard(3500, 0)
    C, gamma = select(X, y)
    assert gamma == max(GAMMAS)
    assert EllipsoidSVC(C=C, gamma=gamma, calibration=None).fit(X, y).score(*chessboard(1000, 1)) > 0.9


def test_a_rare_class_counts():
    rng = np.random.default_rng(0)
    X = rng.random((1500, 2))
    y = np.where(np.hypot(*(X - [0.25, 0.5]).T) < 0.06, "rare", np.where(X[:, 0] < 0.5, "left", "right"))
    C, gamma = select(X, y)
    assert (y == "rare").mean() < 0.02
    assert (EllipsoidSVC(C=C, gamma=gamma, calibration=None).fit(X, y).predict(X[y == "rare"]) == "rare").mean() > 0.7


def test_what_is_given_stays():
    X, y = chessboard(200, 0)
    assert select(X, y, C=3, gamma=7) == (3, 7)
    assert select(X, y, C=3) in [(3, gamma) for gamma in GAMMAS]
    assert select(X, y, gamma=7) in [(C, 7) for C in CS]


def test_without_rows_to_hold_out_the_usual_setting_stands():
    assert select(np.eye(9), np.array([0] * 8 + [1])) == DEFAULT


@pytest.mark.parametrize("kernel", ["linear", "poly", "chi2", "mahalanobis"])
def test_every_kernel_finds_a_setting_that_separates(kernel):
    X = np.random.default_rng(0).random((120, 3))
    y = np.append(X[:-1, 0] > 0.5, 2)
    C, gamma = select(X, y, kernel=kernel, coef0=1)
    assert EllipsoidSVC(C=C, gamma=gamma, kernel=kernel, coef0=1, calibration=None).fit(X, y).score(X, y) > 0.93
