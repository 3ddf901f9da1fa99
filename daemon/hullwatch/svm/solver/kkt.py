"""The optimality conditions of the SVM's dual, for coefficients β in [−negative, positive] that sum to zero."""

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats


@compiled
def optimal_scores(beta: float, positive: float, negative: float) -> tuple[float, float]:
    """The least and the greatest decision value at which a coefficient is optimal."""
    kink = positive - negative
    least = -np.inf if beta >= positive else 1.0 if beta < kink else -1.0
    greatest = np.inf if beta <= -negative else -1.0 if beta > kink else 1.0
    return least, greatest


@compiled
def intercept_range(sums: Floats, beta: Floats, positive: Floats, negative: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest intercept that each row allows, given `sums` = Kβ.

    β is optimal when one intercept suits every row.
    """
    least, greatest = np.empty(len(beta)), np.empty(len(beta))
    for t in range(len(beta)):
        low, high = optimal_scores(beta[t], positive[t], negative[t])
        least[t], greatest[t] = low - sums[t], high - sums[t]
    return least, greatest


def slack(scores: Floats, beta: Floats, positive: Floats, negative: Floats) -> Floats:
    """How far each row's score may move before its coefficient has to: y·f − 1 for a row that is no support vector."""
    least, greatest = intercept_range(scores, beta, positive, negative)
    return np.minimum(-least, greatest)


def intercept(least: Floats, greatest: Floats) -> float:
    """The middle of what the rows allow. If all are on one side, the edge."""
    edges = np.array([least.max(), greatest.min()])
    return float(edges[np.isfinite(edges)].mean())


def feasible(beta: Floats, positive: Floats, negative: Floats) -> Floats:
    """Bring coefficients from another problem within the bounds, and shrink the heavier side until they sum to zero.

    >>> feasible(np.array([3.0, -1.0, -2.0]), np.array([2.0, 0.0, 0.0]), np.array([0.0, 1.0, 5.0]))
    array([ 2., -1., -1.])
    """
    beta = beta.clip(-negative, positive)
    excess = beta.sum()
    if abs(excess) > 1e-13 * np.abs(beta).sum():
        # Free coefficients go first: they would move anyway.
        heavy = np.flatnonzero(beta * excess > 0)
        heavy = heavy[np.argsort((beta == positive - negative)[heavy], kind="stable")]
        beta[heavy] = np.sign(excess) * (np.abs(beta[heavy]).cumsum() - abs(excess)).clip(0, np.abs(beta[heavy]))
    return beta
