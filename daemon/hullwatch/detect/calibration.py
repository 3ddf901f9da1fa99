"""Fit what turns SVM scores into probabilities: the sigmoids and each source's reliability."""

import numpy as np
from scipy.optimize import minimize

from hullwatch.arrays import Floats, Ints
from hullwatch.detect.fusion import dempster
from hullwatch.learn.platt import fit_sigmoids

STUBBORNNESS = 5.0
"""How firmly reliabilities stay at their starting values when few rows speak against them."""


def sigmoids(scores: Floats, codes: Ints, weights: Floats, known: Ints, log_prior: Floats) -> Floats:
    """Platt's sigmoid for each class. For a class without an SVM it gives the prior, whatever the score."""
    fitted = np.column_stack([np.zeros(len(log_prior)), -log_prior])
    if len(known):
        by_class = weights[:, None] * (codes[:, None] == known)
        fitted[known] = fit_sigmoids(scores[:, known].astype(float), by_class)
    return fitted


def reliabilities(log_odds: Floats, codes: Ints, weights: Floats, log_prior: Floats, start: Floats) -> Floats:
    """The discounts under which the fused beliefs fit these rows best, by log loss."""
    rows, evidence = np.arange(len(codes)), log_odds - log_prior

    def loss(reliability: Floats) -> tuple[float, Floats]:
        fused = dempster(log_odds, np.broadcast_to(reliability, log_odds.shape[:2]), log_prior)
        slopes = np.einsum("nsc,nc->ns", evidence, np.exp(fused)) - evidence[rows, :, codes]
        pull = STUBBORNNESS * (reliability - start)
        return float(pull @ (reliability - start) / 2 - weights @ fused[rows, codes]), weights @ slopes + pull

    return np.asarray(minimize(loss, start, jac=True, bounds=[(0, 1.5)] * len(start), tol=1e-6).x)
