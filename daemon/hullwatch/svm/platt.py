"""Platt's sigmoid, which turns an SVM's score into a probability (Gutta 2011, Appendix A)."""

import numpy as np

from hullwatch.data.arrays import Floats

PRIOR = np.array([-2.0, 0.0])
"""Without evidence, a row on the margin is 88% sure, and one on the boundary is even."""
PRIOR_STRENGTH = 0.5
MAX_SLOPE = -1e-3
"""The greatest A."""


def fit_sigmoid(scores: Floats, positive: Floats, negative: Floats) -> Floats:
    """A and B of P = 1 / (1 + exp(A·score + B)), from held-out scores and each row's weight on either side.

    Newton's method with backtracking on Platt's smoothed targets (eq. A.4). A weak prior serves a class with few rows
    or none, and A stays negative, so that a higher score is never less probable.

    >>> fit_sigmoid(np.array([]), np.array([]), np.array([]))
    array([-2.,  0.])
    """
    design, weights = np.column_stack([scores, np.ones(len(scores))]), positive + negative
    hits = positive * (positive.sum() + 1) / (positive.sum() + 2) + negative / (negative.sum() + 2)

    def loss(sigmoid: Floats) -> float:
        z = design @ sigmoid
        return float(weights @ np.logaddexp(0, -z) + hits @ z + PRIOR_STRENGTH / 2 * ((sigmoid - PRIOR) ** 2).sum())

    sigmoid = PRIOR.copy()
    for _ in range(100):
        p = probabilities(scores, sigmoid)
        gradient = design.T @ (hits - weights * p) + PRIOR_STRENGTH * (sigmoid - PRIOR)
        hessian = design.T * (weights * p * (1 - p)) @ design + PRIOR_STRENGTH * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if sigmoid[0] - step[0] > MAX_SLOPE:
            step[0] = sigmoid[0] - MAX_SLOPE
            step[1] = (gradient[1] - hessian[1, 0] * step[0]) / hessian[1, 1]
        before = loss(sigmoid)
        while np.abs(step).max() > 1e-7 and loss(sigmoid - step) > before - 1e-4 * gradient @ step:
            step /= 2
        sigmoid -= step
        if np.abs(step).max() <= 1e-7:
            break
    return sigmoid


def fit_sigmoids(scores: Floats, weights: Floats) -> Floats:
    """A row (A, B) for each one-vs-rest SVM. Both arguments have a column for each class."""
    return np.array(
        [fit_sigmoid(f, own, weights.sum(axis=1) - own) for f, own in zip(scores.T, weights.T, strict=True)]
    )


def log_odds(scores: Floats, sigmoids: Floats) -> Floats:
    return -(sigmoids[..., 0] * scores + sigmoids[..., 1])


def probabilities(scores: Floats, sigmoids: Floats) -> Floats:
    """Each SVM's probability that a row is its own (eq. A.1)."""
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds(scores, sigmoids))))
