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
    high, low = float(least.max()), float(greatest.min())
    return low if high == -np.inf else high if low == np.inf else (high + low) / 2


@compiled
def feasible(beta: Floats, positive: Floats, negative: Floats) -> Floats:
    """Bring coefficients from another problem within the bounds, and shrink the heavier side until they sum to zero.

    >>> feasible(np.array([3.0, -1.0, -2.0]), np.array([2.0, 0.0, 0.0]), np.array([0.0, 1.0, 5.0]))
    array([ 2., -1., -1.])
    """
    beta, excess, total = beta.copy(), 0.0, 0.0
    for t in range(len(beta)):
        beta[t] = min(max(beta[t], -negative[t]), positive[t])
        excess, total = excess + beta[t], total + abs(beta[t])
    sign, left = np.sign(excess), abs(excess) if abs(excess) > 1e-13 * total else 0.0
    for is_bound in (False, True):  # Free coefficients go first: they would move anyway.
        for t in range(len(beta)):
            if left > 0 and sign * beta[t] > 0 and (beta[t] == positive[t] - negative[t]) == is_bound:
                taken = min(left, sign * beta[t])
                beta[t], left = beta[t] - sign * taken, left - taken
    return beta
