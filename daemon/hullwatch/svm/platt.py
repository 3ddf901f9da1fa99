"""Platt's sigmoid, which turns an SVM's score into a probability (Gutta 2011, Appendix A)."""

import math
from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats

PRIOR_A, PRIOR_B = -2.0, 0.0
"""Without evidence, a row on the margin is 88% sure, and one on the boundary is even."""
PRIOR_STRENGTH = 0.5
MAX_SLOPE = -1e-3
"""The greatest A."""
MIN_STEP = 1e-4


def fit_sigmoid(scores: Floats, positive: Floats, negative: Floats) -> Floats:
    """A and B of P = 1 / (1 + exp(A·score + B)), from held-out scores and each row's weight on either side.

    Newton's method with backtracking on Platt's smoothed targets (eq. A.4). A weak prior serves a class with few rows
    or none, and A stays negative, so that a higher score is never less probable.

    >>> fit_sigmoid(np.array([]), np.array([]), np.array([]))
    array([-2.,  0.])
    """
    ups, downs = positive.sum(), negative.sum()
    hits = positive * ((ups + 1) / (ups + 2)) + negative / (downs + 2)
    return np.array(_minimise((np.array(scores, float), positive + negative, hits)))


def fit_sigmoids(scores: Floats, weights: Floats) -> Floats:
    """A row (A, B) for each one-vs-rest SVM. Both arguments have a column for each class."""
    total = weights.sum(axis=1)
    return np.array([fit_sigmoid(f, own, total - own) for f, own in zip(scores.T, weights.T, strict=True)])


@compiled
def _minimise(rows: Any) -> tuple[float, float]:
    a, b = PRIOR_A, PRIOR_B
    loss, gradient, hessian = _loss(rows, a, b)
    for _ in range(100):
        (by_a, by_b), (aa, ab, bb), before = gradient, hessian, loss
        step_a = max((bb * by_a - ab * by_b) / (aa * bb - ab * ab), a - MAX_SLOPE)
        step_b = (by_b - ab * step_a) / bb
        while max(abs(step_a), abs(step_b)) > MIN_STEP:
            loss, gradient, hessian = _loss(rows, a - step_a, b - step_b)
            if not loss > before - 1e-4 * (by_a * step_a + by_b * step_b):
                break
            step_a, step_b = step_a / 2, step_b / 2
        a, b = a - step_a, b - step_b
        if not max(abs(step_a), abs(step_b)) > MIN_STEP:
            break
    return a, b


@compiled
def _loss(rows: Any, a: float, b: float) -> tuple[float, tuple[float, float], tuple[float, float, float]]:
    """With its gradient, and the three entries of its Hessian."""
    scores, weights, hits = rows
    loss = PRIOR_STRENGTH / 2 * ((a - PRIOR_A) ** 2 + (b - PRIOR_B) ** 2)
    by_a, by_b = PRIOR_STRENGTH * (a - PRIOR_A), PRIOR_STRENGTH * (b - PRIOR_B)
    aa, ab, bb = PRIOR_STRENGTH, 0.0, PRIOR_STRENGTH
    for t, score in enumerate(scores):
        z = a * score + b
        small = math.exp(-abs(z))
        p = (small if z > 0 else 1.0) / (1 + small)
        loss += weights[t] * (math.log(1 + small) - min(z, 0.0)) + hits[t] * z
        error, curvature = hits[t] - weights[t] * p, weights[t] * p * (1 - p)
        by_a, by_b = by_a + error * score, by_b + error
        aa, ab, bb = aa + curvature * score * score, ab + curvature * score, bb + curvature
    return loss, (by_a, by_b), (aa, ab, bb)


def log_odds(scores: Floats, sigmoids: Floats) -> Floats:
    return -(sigmoids[..., 0] * scores + sigmoids[..., 1])


def probabilities(scores: Floats, sigmoids: Floats) -> Floats:
    """Each SVM's probability that a row is its own (eq. A.1)."""
    return np.asarray(np.exp(-_softplus(-log_odds(scores, sigmoids))))


def _softplus(z: Floats) -> Floats:
    """log(1 + eᶻ). NumPy's `logaddexp` takes several times as long."""
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))
