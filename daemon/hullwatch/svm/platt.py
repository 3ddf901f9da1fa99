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
    or none, and A stays negative, so that a higher score is never less probable. Arguments with a row for each of
    several SVMs give a row for each.

    >>> fit_sigmoid(np.array([]), np.array([]), np.array([]))
    array([-2.,  0.])
    """
    design, weights = np.stack([scores, np.ones(scores.shape)], axis=-2), positive + negative
    ups, downs = (side.sum(axis=-1, keepdims=True) for side in (positive, negative))
    hits = positive * (ups + 1) / (ups + 2) + negative / (downs + 2)

    def loss(sigmoid: Floats) -> tuple[Floats, Floats]:
        """With each row's probability, from the same exponentials."""
        z = np.matmul(sigmoid[..., None, :], design)[..., 0, :]
        small, prior = np.exp(-np.abs(z)), PRIOR_STRENGTH / 2 * ((sigmoid - PRIOR) ** 2).sum(axis=-1)
        total = np.vecdot(weights, np.log(1 + small) - np.minimum(z, 0)) + np.vecdot(hits, z) + prior
        return total, np.where(z > 0, small, 1) / (1 + small)

    sigmoid = PRIOR + np.zeros((*scores.shape[:-1], 2))
    before, p = loss(sigmoid)
    for _ in range(100):
        gradient = np.vecdot(design, (hits - weights * p)[..., None, :]) + PRIOR_STRENGTH * (sigmoid - PRIOR)
        hessian = design * (weights * p * (1 - p))[..., None, :] @ design.mT + PRIOR_STRENGTH * np.eye(2)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        step[..., 0] = np.maximum(step[..., 0], sigmoid[..., 0] - MAX_SLOPE)
        step[..., 1] = (gradient[..., 1] - hessian[..., 1, 0] * step[..., 0]) / hessian[..., 1, 1]
        while True:
            moving, (after, p) = np.abs(step).max(axis=-1) > 1e-4, loss(sigmoid - step)
            overshot = moving & (after > before - 1e-4 * np.vecdot(gradient, step))
            if not overshot.any():
                break
            step[overshot] /= 2
        sigmoid, before = sigmoid - step, after
        if not moving.any():
            break
    return np.asarray(sigmoid)


def fit_sigmoids(scores: Floats, weights: Floats) -> Floats:
    """A row (A, B) for each one-vs-rest SVM. Both arguments have a column for each class."""
    own = np.ascontiguousarray(weights.T)
    return fit_sigmoid(np.ascontiguousarray(scores.T), own, own.sum(axis=0) - own)


def log_odds(scores: Floats, sigmoids: Floats) -> Floats:
    return -(sigmoids[..., 0] * scores + sigmoids[..., 1])


def probabilities(scores: Floats, sigmoids: Floats) -> Floats:
    """Each SVM's probability that a row is its own (eq. A.1)."""
    return np.asarray(np.exp(-_softplus(-log_odds(scores, sigmoids))))


def _softplus(z: Floats) -> Floats:
    """log(1 + eᶻ). NumPy's `logaddexp` takes several times as long."""
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))
