"""How far a connection lies from normal traffic, and how seldom normal traffic lies that far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hullwatch.arrays import Floats, Ints
from hullwatch.detect.geometry import distinct, nearest

CLOSE = 0.02
"""Differences smaller than this are never novel, however uniform the normal traffic was."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Centres of the labelled traffic in one view."""

    columns: Ints
    normal: Floats
    attacks: Floats
    attack_classes: Ints
    usual: Floats
    """The distances of held-out normal connections from the normal centres, in rising order."""

    def distance(self, X: Floats) -> Floats:
        return nearest(self.own(X), self.normal)[1]

    def own(self, X: Floats) -> Floats:
        return X if len(self.columns) == X.shape[1] else X.take(self.columns, axis=1)

    def threshold(self, budget: float) -> float:
        """The distance that this share of normal traffic exceeds."""
        if budget == 0 or not len(self.usual):
            return np.inf
        return max(float(self.usual[int((1 - budget) * len(self.usual))]), CLOSE)
