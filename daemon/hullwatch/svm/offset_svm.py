"""An SVM that starts from a given decision function, and moves it only where the examples disagree with it."""

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats

TOLERANCE, MAX_SWEEPS = 1e-3, 500


def fit_offset(kernel: Floats, y: Floats, prior: Floats, margins: Floats, C: float) -> Floats:
    """The coefficients c of f(x) = prior(x) + Σ cᵢ K(xᵢ, x), which minimise ½ cᵀKc + C Σ max(0, mᵢ − yᵢ f(xᵢ)).

    Each example has its own margin mᵢ. There is no bias, so far from every example f is the prior, and the dual has box
    constraints alone. It is solved by coordinate ascent (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

    >>> fit_offset(np.eye(2), np.array([-1.0, 1.0]), np.array([2.0, 5.0]), np.ones(2), C=10).tolist()
    [-3.0, 0.0]
    """
    y, prior, margins = (each.astype(float) for each in (y, prior, margins))
    return _ascend(np.ascontiguousarray(kernel, float), y, prior, margins, float(C))


@compiled
def _ascend(kernel: Floats, y: Floats, values: Floats, margins: Floats, C: float) -> Floats:
    alpha = np.zeros(len(y))
    for _ in range(MAX_SWEEPS):
        largest = 0.0
        for i in range(len(y)):
            step = min(max(alpha[i] + (margins[i] - y[i] * values[i]) / kernel[i, i], 0.0), C) - alpha[i]
            if step:
                alpha[i], largest = alpha[i] + step, max(largest, abs(step))
                for j in range(len(y)):
                    values[j] += step * y[i] * kernel[i, j]
        if largest < TOLERANCE:
            break
    return alpha * y
