"""One source of evidence: the SVMs on one sensor's features, or on all features at once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.model.geometry import distinct, restricted
from hullwatch.svm.kernels.kernel import Array
from hullwatch.svm.machines import Machines
from hullwatch.svm.measures.measure_machines import MeasureMachines
from hullwatch.svm.platt import log_odds


@dataclass(frozen=True, eq=False)
class View:
    columns: Ints
    """Its columns of the encoded rows."""
    known: Ints
    """The model's classes that it has an SVM for. Of any other class it knows only the prior."""
    sigmoids: Floats
    """Platt's A and B for each of the model's classes."""
    arrays: dict[str, Array]
    """The SVMs. Empty if the view saw fewer than two classes."""
    state: dict[str, Array]
    """Where the next training starts from."""
    C: float
    gamma: float
    measures: bool = False
    device: str = "cpu"

    def scores(self, X: Floats) -> Floats:
        """A decision value for each of the model's classes."""
        scores = np.zeros((len(X), len(self.sigmoids)), np.float32)
        if self.arrays and len(X):
            own = restricted(X, self.columns)
            rows, places = distinct(own)
            scores[:, self.known] = self.machines.scores(own[rows])[places]
        return scores

    def log_odds(self, X: Floats) -> Floats:
        """How strongly each class's SVM claims each row."""
        return log_odds(self.scores(X), self.sigmoids)

    @cached_property
    def machines(self) -> Machines | MeasureMachines:
        if self.measures:
            return MeasureMachines.from_arrays(self.arrays)
        return replace(Machines.from_arrays(self.arrays), device=self.device)
