"""The engine: a batch in, verdicts and incident updates out. It does no I/O of its own and reads no clock.

A batch passes two steps, each in the order of arrival. `observe` updates the profiles and gives the features that
follow from them. `process` adds the model's verdicts. Between the two, the model may run in another process.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hullwatch.config.pipeline import NORMAL, UNKNOWN, Pipeline
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import NO_EVENTS, Events
from hullwatch.data.flows import Flows
from hullwatch.data.scored_batch import ALERT_RISK, ScoredBatch
from hullwatch.data.snapshot import Controller
from hullwatch.data.threat_lists import ThreatLists
from hullwatch.data.verdicts import Verdicts
from hullwatch.detectors.controllers import CONTROLLER
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.listed import LISTED, entries_of
from hullwatch.incidents.incident import Incident, IncidentUpdate
from hullwatch.incidents.rule import Rule, pipeline_rules
from hullwatch.incidents.rulebook import Rulebook
from hullwatch.incidents.scorer import PRIOR, Weights
from hullwatch.incidents.site import Site
from hullwatch.model.ranking import Ranking

if TYPE_CHECKING:  # `hunt` needs no model, nor the time to import one.
    from hullwatch.model.model import Model
    from hullwatch.model.overrides import Overrides

FILLED_BY_SITE = ("direction", "device", "source_mac", "source_domain")


class Engine:
    def __init__(self, pipeline: Pipeline, model: "Model | None" = None) -> None:
        self.pipeline, self.model = pipeline, model
        self.overrides: Overrides | None = None
        self.rulebook = Rulebook(pipeline_rules(pipeline))
        self.lists, self.ranking = ThreatLists(), model.ranking if model else Ranking()
        self.sites: dict[str, Site] = {}
        self.salts: dict[str, str] = {}
        """For a site that was renamed: the name that its keys and ids rest on."""
        self.stored_findings: Callable[[str], Sequence[Finding]] = lambda incident: ()
        """A store sets this before there is a site, so that an incident which left memory comes back whole."""

    def site(self, name: str) -> Site:
        if name not in self.sites:
            self.sites[name] = Site(name, self.pipeline.network.home, self.salts.get(name, name))
            self.sites[name].tracker.weights, self.sites[name].tracker.ranking = self._weights(), self.ranking
            self.sites[name].tracker.stored_findings = self.stored_findings
        return self.sites[name]

    def finding(self, id_: str) -> Finding | None:
        return next((site.tracker.findings[id_] for site in self.sites.values() if id_ in site.tracker.findings), None)

    def follow(self, rules: Sequence[Rule]) -> None:
        """Apply these rules from now on, besides the pipeline's."""
        rules = [*(rule for rule in rules if not rule.in_pipeline), *pipeline_rules(self.pipeline)]
        if rules != self.rulebook.rules:
            self.rulebook = Rulebook(rules)

    def swap(self, model: "Model") -> None:
        """Call between two batches."""
        self.model, self.overrides = model, None
        self.rank_by(model.ranking)
        for site in self.sites.values():
            site.tracker.weights = self._weights()
            site.tracker.keep_classes(model.classes)

    def rank_by(self, ranking: Ranking) -> None:
        """A model brings its own. This is for where there is none, or where no daemon keeps it up to date."""
        self.ranking = ranking
        for site in self.sites.values():
            site.tracker.rank_by(ranking)

    def observe_events(self, events: Events, now: float) -> None:
        """Take records of the other logs that no connection came between."""
        self.observe(Batch.unset(self.pipeline), now, events)

    def observe(self, batch: Batch, now: float = 0.0, events: Events = NO_EVENTS) -> Batch:
        """Fill in the profiles' features, and the last columns of `Flows`. `now` is for records with no time.

        `events` are the records of the other logs that were read with the batch.
        """
        flows, numbers = batch.flows, batch.numbers.copy()
        filled: dict[str, Any] = {name: Categorical.full(len(batch)) for name in FILLED_BY_SITE}
        findings, risks, repeated = Categorical.full(len(batch)), np.zeros(len(batch)), np.zeros(len(batch))
        for site, rows in self._by_site(flows.site, *(table.site for table in events.tables().values() if table)):
            own = events if isinstance(rows, slice) else events.of_site(site.name, rows)
            seen = site.observe(batch.ids[rows], flows.take(rows), own, self.lists, now)
            for name, filling in filled.items():
                filling[rows] = getattr(seen.flows, name)[seen.rows]
            findings[rows], risks[rows], repeated[rows] = seen.findings, seen.risks, seen.repeated
            for column, name in enumerate(self.pipeline.numbers[: numbers.shape[1]]):
                if name in seen.features:
                    numbers[rows, column] = seen.features[name]
        kinds = findings.map(lambda id_: id_.partition("-")[2])
        flows = replace(flows, **filled, repeated=repeated, behaviour=kinds, finding=findings, risk=risks)
        return replace(batch, numbers=numbers, flows=flows)

    def process(self, batch: Batch, now: float, verdicts: Verdicts | None = None) -> ScoredBatch:
        """Score a batch. `verdicts` are the model's own, if the caller observed the batch and had them computed."""
        if np.isnan(batch.flows.risk).any():
            batch = self.observe(batch, now)
        flows, verdicts = batch.flows, self._verdicts(batch, verdicts)
        # That a behaviour's connections are also unusual adds nothing to it. That they have a known class does.
        flagged = verdicts.alerts.copy()
        flagged[flagged] &= (verdicts.classes[flagged] != UNKNOWN) | ~flows.finding.known[flagged]
        by_model, model_risks = self._observe_verdicts(batch, verdicts, flagged, now)

        incidents = flows.finding.map(self._incident_of)
        incidents[flagged] = by_model[flagged].map(self._incident_of)
        risks = np.maximum(flows.risk, model_risks)
        for site, rows in self._by_site(flows.site):
            if site.tracker.lowered:
                risks[rows] = np.minimum(risks[rows], incidents[rows].apply(site.tracker.ceiling, float))
        if self.rulebook.rules:
            self._apply_rules(flows, incidents, risks)
        return ScoredBatch(batch, _with_behaviours(verdicts, risks), flows.times(now), incidents.text(), risks)

    def look_back(
        self, flows: Flows, new: ThreatLists, old: ThreatLists, controllers: Mapping[str, Controller]
    ) -> None:
        """Take earlier connections again for new indicators. What the `old` lists match was raised when it came."""
        unlisted = flows.take(np.flatnonzero(entries_of(flows, old) == ""))
        for detector, taken in ((LISTED, unlisted), (CONTROLLER, flows)):
            for site, rows in self._by_site(taken.site):
                site.look_back(taken.take(rows), detector, new, controllers)

    def updates(self) -> list[IncidentUpdate]:
        """The incidents that have changed since the last call."""
        updates = [update for site in self.sites.values() for update in site.updates()]
        for update in updates if self.rulebook.rules else ():
            update.incident = self.rulebook.apply(update.incident, self.findings_of(update.incident))
        return updates

    def findings_of(self, incident: Incident) -> list[Finding]:
        return self.sites[incident.site].tracker.findings_of(incident.id)

    def _weights(self) -> Weights:
        """A sign that is newer than the model has its prior weight."""
        return {**PRIOR, **self.model.weights} if self.model else PRIOR

    def _by_site(self, sites: Categorical, *others: Categorical) -> Iterator[tuple[Site, Ints | slice]]:
        """Each site with its rows in `sites`. One that only `others` name has none."""
        used = (each.values[code] for each in (sites, *others) for code in np.flatnonzero(np.bincount(each.codes)))
        for name in (names := sorted(set(used))):
            yield self.site(name), slice(None) if len(names) == 1 else np.flatnonzero(sites.equals(name))

    def _verdicts(self, batch: Batch, verdicts: Verdicts | None) -> Verdicts:
        if self.model is None:
            return verdicts or Verdicts.normal(batch.reported.shape)
        verdicts = verdicts or self.model.classify(batch)
        return self.overrides.apply(self.model, batch, verdicts) if self.overrides else verdicts

    def _observe_verdicts(
        self, batch: Batch, verdicts: Verdicts, flagged: Bools, now: float
    ) -> tuple[Categorical, Floats]:
        findings, risks = Categorical.full(len(batch)), np.zeros(len(batch))
        for site, among in self._by_site(batch.flows.site[flagged]):
            rows = np.flatnonzero(flagged)[among]
            classes, confidence = Categorical.of(verdicts.classes[rows]), verdicts.confidence[rows].astype(float)
            confidence[verdicts.correction[rows] > 0] = 1  # A label that was just given must alert at once.
            period = batch.numbers[rows][:, np.isin(self.pipeline.numbers, "channel_period")]
            rhythmic = np.asarray((period > 0).any(axis=1))
            findings[rows], risks[rows] = site.observe_verdicts(
                batch.flows.take(rows), classes, confidence, rhythmic, now
            )
        return findings, risks

    def _incident_of(self, id_: str) -> str:
        return finding.incident if (finding := self.finding(id_)) else ""

    def _apply_rules(self, flows: Flows, incidents: Categorical, risks: Floats) -> None:
        order = np.flatnonzero(incidents.known)
        order = order[np.argsort(incidents.codes[order], kind="stable")]
        for rows in filter(len, np.split(order, np.flatnonzero(np.diff(incidents.codes[order])) + 1)):
            site = self.sites[flows.site.values[flows.site.codes[rows[0]]]]
            ruling = self.rulebook.ruling(site.tracker.findings_of(incidents.values[incidents.codes[rows[0]]]))
            if ruling.covered:
                risks[rows] = np.minimum(risks[rows], ruling.ceilings(flows, rows))


def _with_behaviours(verdicts: Verdicts, risks: Floats) -> Verdicts:
    """A connection of a raised incident is an attack, though the model has no name for it."""
    if not len(rows := np.flatnonzero(risks >= ALERT_RISK)):
        return verdicts
    rows = rows[verdicts.classes[rows] == NORMAL]
    classes, confidence = verdicts.classes.copy(), verdicts.confidence.copy()
    classes[rows], confidence[rows] = UNKNOWN, risks[rows] / 100
    return replace(verdicts, classes=classes, confidence=confidence)
