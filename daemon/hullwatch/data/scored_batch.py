"""Connections with their verdicts: what is published, remembered and forwarded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts

ALERT_RISK = 50.0


@dataclass(frozen=True)
class ScoredBatch:
    batch: Batch
    verdicts: Verdicts
    times: Floats
    """When each connection began, or else when its record was sent, in epoch seconds."""
    incidents: Strings
    """Each connection's incident, or the empty string."""
    risks: Floats
    """That incident's risk at the time. Zero where there is none, or where it is dismissed or suppressed."""

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def alerts(self) -> Bools:
        """The connections of incidents of medium severity or worse."""
        return np.asarray(self.risks >= ALERT_RISK)

    @property
    def suppressed(self) -> Bools:
        """Those that a dismissal or a suppression rule silenced."""
        return np.asarray(self.verdicts.alerts & (self.risks == 0))

    def take(self, rows: Ints | Bools | slice) -> Self:
        columns = self.times[rows], self.incidents[rows], self.risks[rows]
        return type(self)(self.batch.take(rows), self.verdicts.take(rows), *columns)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            Batch.concatenate([part.batch for part in parts]),
            Verdicts.concatenate([part.verdicts for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.incidents for part in parts]),
            np.concatenate([part.risks for part in parts]),
        )
