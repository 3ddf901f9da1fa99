"""Where the labelled attacks lie, and so how far their names reach."""

from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Strings
from hullwatch.model.geometry import distances


@dataclass(frozen=True, eq=False)
class KnownAttacks:
    """Cluster centres of the labelled attacks."""

    centres: Floats
    classes: Strings
    radii: Floats
    """How far from each centre its class may be given to a connection that is not novel.

    It is infinite for a class that was learned from files. A class that only analysts' labels teach has too few
    examples for the SVMs to be trusted far from them.
    """
    reach: float
    """How far from the nearest centre a novel connection may lie and still get its class."""

    def covers(self, name: str, X: Floats) -> Bools:
        own = self.classes == name
        if np.isinf(self.radii[own]).any():
            return np.ones(len(X), bool)
        return np.asarray((distances(X, self.centres[own]) <= self.radii[own]).any(axis=1))

    def named_by_analysts(self) -> list[str]:
        """The classes with a bounded reach."""
        return sorted(set(self.classes) - set(self.classes[np.isinf(self.radii)]))
