"""Trained SVMs on probability measures, as a value that scores without scikit-learn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels.kernel import Array, Kernel
from hullwatch.svm.measures.embeddings import Empiricals, Gaussians

BLOCK_ROWS = 64


@dataclass(frozen=True, eq=False)
class MeasureMachines:
    """One-vs-rest SVMs that share their supporting measures. A row to score is a point mass."""

    kernel: Kernel
    measures: Gaussians | Empiricals
    norms: Floats
    """Each measure's inner product with itself."""
    outer_gamma: float
    """The γ of the second-level RBF kernel, or zero for none."""
    coefficients: Floats
    intercepts: Floats

    def scores(self, X: Floats) -> Floats:
        """Each SVM's decision value for each row, in float32."""
        return self.exact_scores(X).astype(np.float32)

    def exact_scores(self, X: Floats) -> Floats:
        scores = np.empty((len(X), len(self.intercepts)))
        for first in range(0, len(X), BLOCK_ROWS):
            rows = X[first : first + BLOCK_ROWS].astype(float)
            block = self.measures.against(self.kernel, rows)
            if self.outer_gamma:
                block = second_level(block, self.kernel.diagonal(rows), self.norms, self.outer_gamma)
            scores[first : first + BLOCK_ROWS] = block @ self.coefficients + self.intercepts
        return scores

    def to_arrays(self) -> dict[str, Array]:
        own = {"norms": self.norms, "coefficients": self.coefficients, "intercepts": self.intercepts}
        return own | {"outer_gamma": np.array(self.outer_gamma)} | vars(self.measures) | self.kernel.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(
            Kernel.from_arrays(arrays),
            Gaussians(arrays["means"], arrays["axes"])
            if "axes" in arrays
            else Empiricals(arrays["points"], arrays["masses"]),
            arrays["norms"],
            float(arrays["outer_gamma"]),
            arrays["coefficients"],
            arrays["intercepts"],
        )


def second_level(products: Floats, left: Floats, right: Floats, gamma: float) -> Floats:
    """exp(−γ‖μp − μq‖²), from the embeddings' inner products and squared norms."""
    return np.asarray(np.exp(-gamma * (left[:, None] + right - 2 * products).clip(0)))
