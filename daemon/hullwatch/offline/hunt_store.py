"""What a hunt takes from a state folder, and leaves there. A hunt without one does not import the store."""

from collections.abc import Callable

from hullwatch.data.flows import SAME_RECORD
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.engine import Engine
from hullwatch.incidents.incident import Incident, IncidentUpdate
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.labels.label_dismissals import store_label_dismissals
from hullwatch.store.state import State


class HuntStore:
    def __init__(self, state: State, engine: Engine, updates: Callable[[], list[IncidentUpdate]]) -> None:
        self._state, self._engine, self._updates = state, engine, updates
        store_label_dismissals(state)
        self._stored = EngineStore(state)
        self._stored.load(engine)
        if state.models.current_number():
            engine.swap(state.models.load(engine.pipeline))
        engine.rank_by(fit_ranking(state.decisions.examples()))

    def add(self, scored: ScoredBatch) -> None:
        state = self._state
        with state.recent_db.transaction():
            self._stored.save(self._engine, self._updates())
            new = scored.take(scored.batch.flows.repeated != SAME_RECORD)
            state.recent.add(new, self._engine.pipeline.store.megabytes, state.history.spool)

    def save(self) -> None:
        self._stored.save(self._engine, self._updates())
        Archiver(self._state.history).step()

    def incidents(self, start: float, end: float) -> list[Incident]:
        return self._state.incidents.find(IncidentFilter(since=start, until=end))
