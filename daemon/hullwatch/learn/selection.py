"""Model selection."""

from typing import Any

from hullwatch.arrays import Floats


def select(
    X: Floats,
    y: Any,
    weights: Floats | None = None,
    *,
    C: float | None = None,
    gamma: float | None = None,
    kernel: str = "rbf",
    degree: int = 3,
    coef0: float = 0.0,
    n_jobs: int | None = None,
) -> tuple[float, float]:
    return C or 32.0, gamma or 2.0
