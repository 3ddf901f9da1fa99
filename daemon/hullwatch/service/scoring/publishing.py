"""Score connections, and publish the verdicts that the user asked for, and the incidents."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.engine import Engine
from hullwatch.incidents.incident import CRITICAL, LOW, MEDIUM, Incident, IncidentUpdate
from hullwatch.model.model import Model
from hullwatch.output.incident_documents import incident_document
from hullwatch.output.verdict_documents import documents
from hullwatch.profiles import one_sided
from hullwatch.service.metrics import Metrics
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from hullwatch.store.threat_list_files import ThreatListFiles
from hullwatch.transport.interfaces import Sink

log = logging.getLogger(__name__)

LIST_WAIT_SECONDS = 0.05
DOCUMENT_ROWS = 2048
"""So many verdicts' documents are made at a time, since each takes 7 kB on the way."""
REMEMBERED = 100_000
"""Incidents whose last severity is kept in mind."""


class Publisher:
    """The scoring stage of every role that gives verdicts."""

    gives_verdicts = classifies = True

    def __init__(
        self,
        pipeline: Pipeline,
        engine: Engine,
        sink: Sink,
        state: State,
        metrics: Metrics,
        forward: Callable[[Sequence[IncidentUpdate]], None] | None = None,
    ) -> None:
        """`forward` takes incidents to a trainer in another process, where analysts see them."""
        self._pipeline, self._engine, self._sink, self._metrics = pipeline, engine, sink, metrics
        self._incidents, self._stored, self._forward = state.incidents, EngineStore(state), forward
        self._lists = ThreatListFiles(pipeline.network)
        self._unsaved: list[IncidentUpdate] = []
        self._one_sided: set[str] = set()
        self._revision = 0
        """The incident store's, when this process last looked or wrote."""
        self.restore()

    def observe(self, batch: Batch, events: Events) -> Batch:
        self._lists.refresh(self._engine, LIST_WAIT_SECONDS)
        return self._engine.observe(batch, time.time(), events)

    def score(self, model: Model, batch: Batch, verdicts: Verdicts | None) -> ScoredBatch:
        self._follow_analysts()
        scored = self._engine.process(batch, time.time(), verdicts)
        wanted = np.flatnonzero(self._wanted(scored))
        for first in range(0, len(wanted), DOCUMENT_ROWS):
            published = scored.take(wanted[first : first + DOCUMENT_ROWS])
            self._sink.publish(published.batch.ids.tolist(), documents(self._pipeline, model, published))

        metrics, verdicts = self._metrics, scored.verdicts
        for class_, count in Counter(verdicts.classes.tolist()).items():
            metrics.verdicts.labels(class_).inc(count)
        for counter, rows in (
            (metrics.partial, ~batch.reported.all(axis=1)),
            (metrics.novel, verdicts.novel),
            (metrics.corrected, verdicts.correction),
            (metrics.suppressed, scored.suppressed),
        ):
            counter.inc(int(np.count_nonzero(rows)))
        metrics.latency.observe(time.time() - batch.flows.sent)
        return scored

    def flush(self) -> None:
        self._lists.refresh(self._engine, LIST_WAIT_SECONDS)
        self._follow_analysts()
        updates = [] if self._stored.is_outdated() else self._engine.updates()
        self._unsaved += updates
        self._publish([self._with_decision(update.incident) for update in updates])
        if updates and self._forward:
            self._forward(updates)

    def save(self) -> None:
        up_to_date = self._revision == self._incidents.revision()
        self._stored.save(self._engine, self._unsaved)
        self._unsaved = []
        sites = {name for name, site in self._engine.sites.items() if one_sided.is_one_sided(site.memory)}
        for name in sorted(sites - self._one_sided):
            log.warning("%s: %s", name or self._pipeline.name, one_sided.WARNING)
        self._one_sided |= sites
        if up_to_date:
            self._revision = self._incidents.revision()

    def restore(self) -> None:
        self._revision = self._incidents.revision()
        self._stored.load(self._engine)
        self._lists.refresh(self._engine)
        self._unsaved = []
        raised = self._incidents.find(IncidentFilter(severity=MEDIUM), REMEMBERED)
        self._severities = {incident.id: _open_severity(incident) for incident in raised}
        """Of the incidents that have been published. One that is decided or dismissed counts as low."""
        self._alerted = dict.fromkeys(self._severities)

    def _wanted(self, scored: ScoredBatch) -> Bools:
        if (publish := self._pipeline.output.publish) != "incidents":
            return scored.alerts | (publish == "all")
        first = np.zeros(len(scored), bool)
        for row in np.flatnonzero(scored.alerts).tolist():
            first[row] = scored.incidents[row] not in self._alerted
            self._alerted[scored.incidents[row]] = None
        _bound(self._alerted)
        return first

    def _follow_analysts(self) -> None:
        """Take up the rules and decisions that another process has stored."""
        if (revision := self._incidents.revision()) != self._revision:
            self._engine.follow(self._incidents.rules())
            # Only a trainer is kept up to date on the sites that have moved away.
            changed = self._incidents.changed(self._revision, with_elsewhere=self._forward is None)
            self._publish(changed, by_traffic=False)
            self._revision = revision

    def _with_decision(self, incident: Incident) -> Incident:
        if incident.severity == LOW:
            return incident
        return self._incidents.decided(incident, self._engine.findings_of(incident))

    def _publish(self, incidents: Sequence[Incident], *, by_traffic: bool = True) -> None:
        """A low or suppressed incident is published only to replace what was said of it before."""
        incidents = [
            each for each in incidents if (each.severity > LOW and not each.suppressed) or each.id in self._severities
        ]
        for incident in incidents:
            before = self._severities.pop(incident.id, LOW)
            # What the ranking lowers is not counted again when that is undone.
            self._severities[incident.id] = CRITICAL if incident.lowered else _open_severity(incident)
            if by_traffic and _open_severity(incident) > before:
                self._metrics.incidents.inc(before == LOW)
                self._metrics.raised.labels(incident.kind, incident.severity_name).inc()
        _bound(self._severities)
        if incidents:
            found = [incident_document(self._pipeline, incident, time.time()) for incident in incidents]
            self._sink.publish_incidents([incident.id for incident in incidents], found)


def _open_severity(incident: Incident) -> int:
    return LOW if incident.decision or incident.dismissed_by else incident.severity


def _bound(remembered: dict[str, Any]) -> None:
    for id_ in list(islice(remembered, max(len(remembered) - REMEMBERED, 0))):
        del remembered[id_]
