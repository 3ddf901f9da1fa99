"""What the labelled traffic looked like, and how far from it a connection must lie to be novel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hullwatch.arrays import Floats, Ints
from hullwatch.detect.geometry import restricted
from hullwatch.detect.mixture import Mixture

LEEWAY = 9.0
"""However uniform normal traffic was, three standard deviations in one feature are not novel."""


@dataclass(frozen=True, eq=False)
class Usual:
    """How surprising held-out normal connections were in one view's columns."""

    columns: Ints
    surprises: Floats
    """In rising order."""

    def threshold(self, budget: float) -> float:
        """The surprise that this share of normal traffic exceeds."""
        count = len(self.surprises)
        if budget == 0 or count == 0:
            return np.inf
        rank = min(int((1 - budget) * (count + 1)), count - 1)
        return float(max(self.surprises[rank], self.surprises[count // 2] + LEEWAY))


@dataclass(frozen=True, eq=False)
class Atlas:
    normal: Mixture
    usual: dict[str, Usual]
    """For each sensor, and for all jointly."""
    attacks: Floats
    """Centres of the attacks' clusters."""
    attack_classes: Ints
    reach: float
    """How far from the nearest of them a known attack may lie."""

    def surprise(self, view: str, X: Floats) -> Floats:
        return self._marginals[view].surprise(restricted(X, self.usual[view].columns))

    @cached_property
    def _marginals(self) -> dict[str, Mixture]:
        return {view: self.normal.marginal(usual.columns) for view, usual in self.usual.items()}
