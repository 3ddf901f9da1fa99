"""Fit what turns SVM scores into probabilities: the sigmoids, and each source's reliability."""

from dataclasses import replace

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.learning.fitting.dataset import HELD_SHARE, TrainingData, reserved
from hullwatch.learning.sampling import ranks
from hullwatch.model.fusion import Reliability, dempster
from hullwatch.model.views import View
from hullwatch.svm.platt import fit_sigmoids, log_odds

PER_CLASS = 1500
"""Calibration uses so many held-out rows of each class, weighted to stand for the rest."""
LEADING = 0.65
"""The prior reliability of the best source at hand. Sensors beside the joint view share the rest."""
PRIOR_STRENGTH = 20.0
"""The weight of the quadratic penalty on leaving the prior."""


def calibrate(views: dict[str, View], data: TrainingData) -> tuple[dict[str, View], Reliability]:
    """Give sigmoids to the views that have none yet, and measure all of them."""
    rows, weights = _rows(data)
    X, codes, prior = data.X[rows], data.codes[rows], data.log_prior
    calibrated, odds, seen = {}, [], []
    for name, view in views.items():
        scores, own = view.scores(X), weights * data.scopes[name][1][rows]
        sigmoids = np.column_stack([np.zeros(len(prior)), -prior])
        if view.sigmoids.any():
            sigmoids[view.known] = view.sigmoids[view.known]
        elif len(view.known):
            by_class = own[:, None] * (codes[:, None] == view.known)
            sigmoids[view.known] = fit_sigmoids(scores[:, view.known].astype(float), by_class)
        calibrated[name] = replace(view, sigmoids=sigmoids)
        odds.append(log_odds(scores, sigmoids))
        seen.append(own)
    evidence, sensors, whole = np.stack(odds, axis=1), data.reported.shape[1], np.min(seen, axis=0)
    alone = [_fit(evidence[:, [sensor]], codes, seen[sensor], prior, [LEADING])[0] for sensor in range(sensors)]
    together = _fit(evidence[:, :sensors], codes, whole, prior, [LEADING / sensors**0.5] * sensors)
    jointly = _fit(evidence, codes, whole, prior, [(1 - LEADING) / sensors] * (len(views) - 1) + [LEADING])
    if data.reported.all(axis=1).mean() < 0.5:
        jointly = np.append(together, 0)  # The joint view has missed most of the examples.
    return calibrated, Reliability(np.array(alone), together, jointly)


def _rows(data: TrainingData) -> tuple[Ints, Floats]:
    """Held-out rows, and their weights. A rare class has none, so its trained rows stand in at the hold-out's rate."""
    held = data.sample(data.held, len(data.held))
    counts = np.bincount(data.codes[held], minlength=len(data.classes))
    held = held[ranks(data.codes[held]) < PER_CLASS]
    reserve = np.flatnonzero(reserved(data.codes, data.live))
    rates = np.append(np.maximum(counts / PER_CLASS, 1)[data.codes[held]], np.full(len(reserve), HELD_SHARE))
    rows = np.append(held, reserve)
    return rows, data.weights[rows] * rates


def _fit(odds: Floats, codes: Ints, weights: Floats, log_prior: Floats, start: list[float]) -> Floats:
    """The reliabilities under which the fused beliefs fit these rows best, by log loss."""
    if len(log_prior) == 1:
        return np.array(start)
    from scipy.optimize import minimize  # It takes 40 MB, and a baseline alone has nothing to fit.

    rows, evidence = np.arange(len(codes)), odds - log_prior

    def loss(reliability: Floats) -> tuple[float, Floats]:
        fused = dempster(odds, np.broadcast_to(reliability, odds.shape[:2]), log_prior)
        slopes = np.einsum("nsc,nc->ns", evidence, np.exp(fused)) - evidence[rows, :, codes]
        pull = PRIOR_STRENGTH * (reliability - start)
        return float(pull @ (reliability - start) / 2 - weights @ fused[rows, codes]), weights @ slopes + pull

    return np.asarray(minimize(loss, start, jac=True, bounds=[(0, None)] * len(start), tol=1e-4).x)
