"""Connections with their verdicts: what is published, remembered and forwarded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts


@dataclass(frozen=True)
class ScoredBatch:
    batch: Batch
    verdicts: Verdicts
    times: Floats
    """When each connection began, or else when its record was sent, in epoch seconds."""
    incidents: Strings
    """Each alert's incident. Empty for normal connections and for suppressed alerts."""

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def alerts(self) -> Bools:
        """The alerts that no suppression rule silences."""
        return np.asarray(self.incidents != "", dtype=bool)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.batch.take(rows), self.verdicts.take(rows), self.times[rows], self.incidents[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Batch.concatenate([part.batch for part in parts]),
            Verdicts.concatenate([part.verdicts for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.incidents for part in parts]),
        )
