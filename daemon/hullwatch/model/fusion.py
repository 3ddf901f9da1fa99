"""The rules that combine evidence. Arrays run over connections, then sources, then classes."""

from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Reliability:
    """How far each source's evidence is believed, as measured on held-out rows."""

    alone: Floats
    """Each sensor's, when no other has reported."""
    together: Floats
    """Each sensor's, among all sensors."""
    jointly: Floats
    """Each view's, when the joint view is among them."""


def log_beliefs(log_odds: Floats) -> Floats:
    """Fuse one source's one-vs-rest SVMs by Dempster's rule (Gutta 2011, eq. 5.10).

    The mass of a class is Pᵢ Πⱼ≠ᵢ (1 − Pⱼ), which is proportional to its own odds Pᵢ / (1 − Pᵢ).

    >>> np.exp(log_beliefs(np.log([[0.8 / 0.2, 0.5 / 0.5]]))).round(1)
    array([[0.8, 0.2]])
    """
    by_class = log_odds.T.copy()  # NumPy reduces a short last axis slowly.
    by_class -= by_class.max(axis=0)
    return np.asarray(by_class - np.log(np.exp(by_class).sum(axis=0))).T


def vote(log_odds: Floats, reported: Bools) -> Ints:
    """The class that most sensors decide for. A tie goes to the most confident (Gutta 2011, eq. 5.13 to 5.15).

    >>> vote(np.array([[[1.0, 0.0], [0.0, 3.0], [2.0, 0.0]]] * 2), np.array([[True, True, True], [True, True, False]]))
    array([0, 1])
    """
    local = log_odds.argmax(axis=2)
    votes = ((local[:, :, None] == local[:, None, :]) & reported[:, None, :]).sum(axis=2) * reported
    strength = np.where(votes == votes.max(axis=1, keepdims=True), log_odds.max(axis=2), -np.inf)
    return np.asarray(local[np.arange(len(local)), strength.argmax(axis=1)])


def dempster(log_odds: Floats, reliability: Floats, log_prior: Floats) -> Floats:
    """Log beliefs after Dempster's rule across sources, with the prior as one more source and counted only there.

    Each source's weights of evidence are discounted by its reliability. At zero it is vacuous, as a silent sensor is.

    >>> odds = np.log([[[0.8, 0.2], [0.8, 0.2], [0.1, 0.9]]])
    >>> np.exp(dempster(odds, np.array([[1.0, 1.0, 0.0]]), np.log([0.5, 0.5]))).round(2)
    array([[0.94, 0.06]])
    """
    return log_beliefs(log_prior + np.einsum("ns,nsc->nc", reliability, log_odds - log_prior))


def among_reported(alone: Floats, together: Floats, reported: Bools) -> Floats:
    """Each sensor's reliability for each connection. Sensors overlap, so each counts for more when fewer report.

    >>> among_reported(np.array([0.9, 0.8]), np.array([0.2, 0.6]), np.array([[True, True], [True, False]]))
    array([[0.2, 0.6],
           [0.9, 0. ]])
    """
    others = (reported.sum(axis=1, keepdims=True) - 1) / max(len(alone) - 1, 1)
    return np.asarray(reported * (alone + (together - alone) * others))
