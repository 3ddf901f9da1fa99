"""The engine on stored records, for the incidents in them."""

import pickle
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.data.flows import Flows
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.time_faults import TimeFaults
from hullwatch.detectors.finding import Finding
from hullwatch.engine import Engine
from hullwatch.incidents.activity import Activity
from hullwatch.incidents.incident import Incident, IncidentUpdate, by_case
from hullwatch.incidents.membership import members
from hullwatch.profiles.clock import PLAUSIBLE_SECONDS
from hullwatch.profiles.columns import Columns
from hullwatch.store.threat_list_files import ThreatListFiles

if TYPE_CHECKING:
    from hullwatch.store.state import State

UPDATE_ROWS = 500_000
"""The engine forgets old incidents only once it has handed them over, which it is asked to do this often."""
MOST_PLOTTED = 100_000


class Hunt:
    def __init__(self, pipeline: Pipeline, state: "State | None" = None, spool: IO[bytes] | None = None) -> None:
        """With a state, it goes on from its profiles and model. `spool` keeps connections for `activities`."""
        self.engine, self._spool, self._store = Engine(pipeline), spool, None
        if state:
            from hullwatch.offline.hunt_store import HuntStore

            self._store = HuntStore(state, self.engine, self._collect)
        ThreatListFiles(pipeline.network).refresh(self.engine)
        self._earlier = {name: site.time_faults() for name, site in self.engine.sites.items()}
        self._sites_read: set[str] = set()
        self._incidents: dict[str, Incident] = {}
        self._findings: dict[str, dict[str, Finding]] = {}
        self.connections = self.addressed = self.at_home = self._unsaved = 0
        self.start, self.end = np.inf, -np.inf

    def read_events(self, events: Events) -> None:
        """Call just before `read` takes the connections that came with them."""
        self.engine.observe_events(events, time.time())
        self._extend(np.concatenate([table.time for table in events.tables().values()]))
        self._unsaved += len(events)
        if self._unsaved >= UPDATE_ROWS:
            self._save()

    def read(self, batches: Iterable[Batch]) -> None:
        for batch in filter(len, batches):
            scored = self.engine.process(batch, time.time())
            self._count(scored)
            if self._spool:
                pickle.dump((scored.batch.flows, scored.times, scored.incidents), self._spool, pickle.HIGHEST_PROTOCOL)
            if self._store:
                self._store.add(scored)
            elif self.connections % UPDATE_ROWS < len(batch):
                self._collect()
        self._save()

    def incidents(self) -> list[Incident]:
        """Case by case, the worst first. With a state, those of earlier runs too, where they overlap these records."""
        return by_case(self._store.incidents(self.start, self.end) if self._store else self._incidents.values())

    def time_faults(self) -> Iterator[str]:
        for name, site in self.engine.sites.items():
            if name in self._sites_read:
                yield from site.time_faults().since(self._earlier.get(name, TimeFaults())).sentences()

    def activities(self, incidents: Sequence[Incident]) -> list[Activity]:
        parts: list[list[tuple[Flows, Floats]]] = [[(Flows.of(0), np.zeros(0))] for _ in incidents]
        for flows, times, ids in self._spooled():
            subjects = Columns(flows)
            for incident, found in zip(incidents, parts, strict=True):
                if sum(len(each) for _, each in found) < MOST_PLOTTED and (times <= incident.end).any():
                    findings = list(self._findings.get(incident.id, {}).values())
                    if (rows := members(incident.id, findings, subjects, times, ids)).any():
                        found.append((flows.take(rows), times[rows]))
        return [
            Activity.of(Flows.concatenate([f for f, _ in found]), np.concatenate([t for _, t in found]), i.start, i.end)
            for i, found in zip(incidents, parts, strict=True)
        ]

    def _count(self, scored: ScoredBatch) -> None:
        direction = scored.batch.flows.direction
        self.connections += len(scored)
        self._sites_read.add(scored.batch.flows.site[:1].tolist()[0])
        self.addressed += int(direction.known.sum())
        self.at_home += int((direction.known & ~direction.equals("external")).sum())
        self._extend(scored.times)

    def _extend(self, times: Floats) -> None:
        plausible = times[np.abs(times - np.sort(times)[len(times) // 2]) < PLAUSIBLE_SECONDS]
        self.start, self.end = min(self.start, float(plausible.min())), max(self.end, float(plausible.max()))

    def _save(self) -> None:
        self._unsaved = 0
        if self._store:
            self._store.save()
        else:
            self._collect()

    def _collect(self) -> list[IncidentUpdate]:
        for update in (updates := self.engine.updates()):
            self._incidents[update.incident.id] = update.incident
            if self._spool:
                self._findings.setdefault(update.incident.id, {}).update((each.id, each) for each in update.findings)
        return updates

    def _spooled(self) -> Iterator[tuple[Flows, Floats, Strings]]:
        if self._spool:
            size = self._spool.tell()
            self._spool.seek(0)
            while self._spool.tell() < size:
                yield pickle.load(self._spool)
