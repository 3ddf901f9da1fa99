"""The engine: a batch in, verdicts and incident updates out. It does no I/O and reads no clock.

A batch passes two steps, each in the order of arrival. `observe` updates the profiles and gives the features that
follow from them. `process` adds the model's verdicts. Between the two, the model may run in another process.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hullwatch.behaviours.detector import Detector
from hullwatch.config.pipeline import UNKNOWN, Pipeline
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import Events
from hullwatch.data.scored_batch import ALERT_RISK, ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.incidents.dismissal import Dismissal, covering
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.incidents.suppression import suppressed
from hullwatch.incidents.tracker import Tracker

if TYPE_CHECKING:  # `hunt` needs no model, nor the time to import one.
    from hullwatch.model.model import Model
    from hullwatch.model.overrides import Overrides


class Engine:
    def __init__(self, pipeline: Pipeline, model: "Model | None" = None) -> None:
        self.pipeline, self.model = pipeline, model
        self.overrides: Overrides | None = None
        self.dismissals: Sequence[Dismissal] = ()
        self.event_counts = Counter[str]()
        self.forget()

    def forget(self) -> None:
        """Drop every profile and incident."""
        self.detector = Detector(self.pipeline)
        self.tracker = Tracker(by_site=self.detector.by_site)

    def swap(self, model: "Model") -> None:
        """Call between two batches."""
        self.model, self.overrides = model, None
        self.tracker.keep_classes(model.classes)

    def observe_events(self, events: Events, now: float) -> None:
        """Take the records of the other logs. Call it just before observing the connections read with them."""
        self.event_counts += events.counts()

    def observe(self, batch: Batch, now: float = 0.0) -> Batch:
        """Fill in the profiles' features, and the last columns of `Flows`. `now` is for records with no time."""
        seen = self.detector.observe(batch.ids, batch.flows, now)
        findings, risks = self.tracker.add(seen.traffic, seen.claims)
        kinds = Categorical.of([id_ and self.tracker.findings[id_].kind for id_ in findings.values])[findings.codes]
        flows = replace(
            seen.traffic.flows, repeated=seen.traffic.repeated * 1.0, behaviour=kinds, finding=findings, risk=risks
        )
        numbers = batch.numbers.copy()
        for column, name in enumerate(self.pipeline.numbers[: numbers.shape[1]]):
            if name in seen.features:
                numbers[:, column] = seen.features[name]
        return replace(batch, numbers=numbers, flows=flows)

    def process(self, batch: Batch, now: float, verdicts: Verdicts | None = None) -> ScoredBatch:
        """Score a batch. `verdicts` are the model's own, if the caller observed the batch and had them computed."""
        if np.isnan(batch.flows.risk).any():
            batch = self.observe(batch, now)
        flows, verdicts = batch.flows, self._verdicts(batch, verdicts)
        silenced = suppressed(self.pipeline.suppress, flows, verdicts.classes, now)
        # That a behaviour's connections are also unusual adds nothing to it. That they have a known class does.
        flagged = verdicts.alerts & ~silenced
        flagged[flagged] &= (verdicts.classes[flagged] != UNKNOWN) | ~flows.finding.known[flagged]
        by_model, model_risks = self._gather(batch, verdicts, flagged, now)
        if self.pipeline.suppress:
            for id_, is_silenced in dict(zip(flows.finding.tolist(), silenced.tolist(), strict=True)).items():
                self.tracker.suppress(id_, is_silenced)

        risks = np.maximum(flows.risk, model_risks)
        risks[silenced | ~(self._standing(flows.finding) | self._standing(by_model))] = 0
        incidents = flows.finding.apply(self.tracker.incident_of)
        incidents[flagged] = by_model[flagged].apply(self.tracker.incident_of)
        return ScoredBatch(batch, _with_behaviours(verdicts, risks), flows.times(now), incidents, risks)

    def updates(self) -> list[IncidentUpdate]:
        """The incidents that have changed since the last call."""
        updates = self.tracker.updates()
        for incident in (update.incident for update in updates if self.dismissals):
            rules = (covering(self.dismissals, finding) for finding in self.tracker.findings_of(incident.id))
            incident.dismissed_by = min(rules, default="")
        return updates

    def _verdicts(self, batch: Batch, verdicts: Verdicts | None) -> Verdicts:
        if self.model is None:
            return verdicts or Verdicts.normal(batch.reported.shape)
        verdicts = verdicts or self.model.classify(batch)
        return self.overrides.apply(self.model, batch, verdicts) if self.overrides else verdicts

    def _gather(self, batch: Batch, verdicts: Verdicts, flagged: Bools, now: float) -> tuple[Categorical, Floats]:
        flows = batch.flows
        findings, risks = Categorical.full(len(flows)), np.zeros(len(flows))
        if flagged.any():
            classes, confidence = Categorical.of(verdicts.classes[flagged]), verdicts.confidence[flagged].astype(float)
            confidence[verdicts.correction[flagged] > 0] = 1  # A label that was just given must alert at once.
            period = batch.numbers[flagged][:, np.isin(self.pipeline.numbers, "channel_period")]
            rhythmic = np.asarray((period > 0).any(axis=1))
            traffic, claims = self.detector.gather(flows.take(flagged), classes, confidence, rhythmic, now)
            findings[flagged], risks[flagged] = self.tracker.add(traffic, [claims])
        return findings, risks

    def _standing(self, findings: Categorical) -> Bools:
        """The connections of findings that no dismissal covers."""
        known = self.tracker.findings
        return findings.apply(lambda id_: id_ in known and not covering(self.dismissals, known[id_]), bool)


def _with_behaviours(verdicts: Verdicts, risks: Floats) -> Verdicts:
    """A connection of a raised incident is an attack, though the model has no name for it."""
    if not len(rows := np.flatnonzero(risks >= ALERT_RISK)):
        return verdicts
    rows = rows[~verdicts.take(rows).alerts]
    classes, confidence = verdicts.classes.copy(), verdicts.confidence.copy()
    classes[rows], confidence[rows] = UNKNOWN, risks[rows] / 100
    return replace(verdicts, classes=classes, confidence=confidence)
