"""Connections with their verdicts: what is published, remembered and forwarded."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.arrays import Bools, Floats, Ints, Strings
from hullwatch.detect.incidents import incident_ids
from hullwatch.detect.suppression import suppressed
from hullwatch.detect.verdicts import Verdicts
from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.batch import Batch


@dataclass(frozen=True)
class Decided:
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
    def of(cls, pipeline: Pipeline, batch: Batch, verdicts: Verdicts) -> Self:
        start = batch.column("start", np.nan)
        times = np.where(np.isnan(start), batch.column("sent", time.time()), start)
        alerts = verdicts.alerts & ~suppressed(pipeline.suppress, batch, verdicts)
        incidents = np.full(len(batch), "", dtype=object)
        if alerts.any():
            sites, sources = batch.column("site", "")[alerts], batch.column("source_ip", "")[alerts]
            incidents[alerts] = incident_ids(sites, sources, verdicts.classes[alerts], times[alerts])
        return cls(batch, verdicts, times, incidents)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Batch.concatenate([part.batch for part in parts]),
            Verdicts.concatenate([part.verdicts for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.incidents for part in parts]),
        )
