"""The engine: a batch in, verdicts and incidents out. It does no I/O and reads no clock."""

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.scored_batch import ALERT_RISK, ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.incidents.grouping import incident_ids
from hullwatch.incidents.suppression import suppressed
from hullwatch.model.model import Model
from hullwatch.model.overrides import Overrides


class Engine:
    def __init__(self, pipeline: Pipeline, model: Model | None = None) -> None:
        self.pipeline, self.model = pipeline, model
        self.overrides: Overrides | None = None

    def swap(self, model: Model) -> None:
        """Call between two batches."""
        self.model, self.overrides = model, None

    def process(self, batch: Batch, now: float, verdicts: Verdicts | None = None) -> ScoredBatch:
        """Score a batch. `verdicts` are the model's own, if the caller had them computed elsewhere."""
        if self.model is None:
            verdicts = verdicts or Verdicts.normal(batch.reported.shape)
        else:
            verdicts = verdicts or self.model.classify(batch)
            if self.overrides:
                verdicts = self.overrides.apply(self.model, batch, verdicts)
        flows, incidents = batch.flows, np.full(len(batch), "", dtype=object)
        times, alerts = flows.times(now), verdicts.alerts & ~suppressed(self.pipeline.suppress, flows, verdicts, now)
        if alerts.any():
            sites, sources = flows.site[alerts].text(), flows.source_ip[alerts].text()
            incidents[alerts] = incident_ids(sites, sources, verdicts.classes[alerts], times[alerts])
        return ScoredBatch(batch, verdicts, times, incidents, np.where(alerts, ALERT_RISK, 0))
