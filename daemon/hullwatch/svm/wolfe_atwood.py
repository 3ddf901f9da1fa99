"""The dual of the least enclosing ellipsoid, by Wolfe and Atwood's first-order method."""

from typing import Any

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.compiled import compiled

MAX_STEPS = 200_000


def dual_weights(Z: Floats, tol: float) -> Floats:
    """Weights u on the points that maximise log det Σ uᵢqᵢqᵢᵀ, where q = (z, 1). `Z` must span its space.

    >>> dual_weights(np.array([[0.0], [1.0], [4.0]]), 1e-9).round(6)
    array([0.5, 0. , 0.5])
    """
    lifted = np.column_stack([Z, np.ones(len(Z))])
    weights = np.full(len(Z), 1 / len(Z))
    inverse = np.linalg.inv(lifted.T @ lifted / len(Z))
    _ascend(lifted.T.copy(), weights, inverse, np.einsum("ij,ij->i", lifted @ inverse, lifted), tol)
    return weights


@compiled
def _ascend(columns: Any, weights: Any, inverse: Any, leverages: Any, tol: float) -> None:
    """Move weight to the point farthest out, or away from the one farthest in, with rank-one updates."""
    size, count = columns.shape
    for _ in range(MAX_STEPS):
        far, near = 0, -1
        for t in range(count):
            if leverages[t] > leverages[far]:
                far = t
            if weights[t] > 0 and (near < 0 or leverages[t] < leverages[near]):
                near = t
        if leverages[far] <= (1 + tol) * size:
            return
        point = far if leverages[far] - size > size - leverages[near] else near
        leverage, emptying = leverages[point], -weights[point] / (1 - weights[point])
        step = max((leverage - size) / (size * max(leverage - 1, 1e-12)), emptying)
        scale, direction, along = step / (1 - step + step * leverage), np.zeros(size), np.zeros(count)
        for a in range(size):
            for b in range(size):
                direction[a] += inverse[a, b] * columns[b, point]
        for a in range(size):
            for b in range(size):
                inverse[a, b] = (inverse[a, b] - scale * direction[a] * direction[b]) / (1 - step)
            for t in range(count):
                along[t] += direction[a] * columns[a, t]
        for t in range(count):
            leverages[t] = (leverages[t] - scale * along[t] * along[t]) / (1 - step)
            weights[t] *= 1 - step
        weights[point] = 0.0 if step == emptying else weights[point] + step
