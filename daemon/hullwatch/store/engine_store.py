"""What an engine knows, in the state folder. Its profiles and its incidents are saved together or not at all."""

from collections.abc import Sequence

from hullwatch.engine import Engine
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.incidents.tracker import MAX_FINDINGS
from hullwatch.store.database import Database, StoredValue
from hullwatch.store.leases import Leases
from hullwatch.store.profile_store import ProfileStore
from hullwatch.store.state import State

TRIM_EVERY = 1000
"""Updates. Trimming reads the whole table."""


def moves(db: Database) -> StoredValue[int]:
    """Counts the times that a site has come to this folder from another scorer, or has left it."""
    return StoredValue(db, "site moves", 0)


class EngineStore:
    def __init__(self, state: State) -> None:
        self._db, self._incidents, self._profiles = state.recent_db, state.incidents, ProfileStore(state.recent_db)
        self._saved, self._names = TRIM_EVERY, state.sites
        self._leases, self._moves = Leases(self._db), moves(self._db).get()

    def load(self, engine: Engine) -> None:
        engine.sites, engine.salts, self._moves = {}, self._names.salts(), moves(self._db).get()
        engine.stored_findings = self._incidents.findings
        for name in self._profiles.sites():
            self._profiles.load(name, engine.site(name).memory)
        for update in self._incidents.latest(MAX_FINDINGS):
            engine.site(update.incident.site).tracker.restore([update])
        self._incidents.follow_pipeline(engine.pipeline)
        engine.follow(self._incidents.rules())

    def is_outdated(self) -> bool:
        """Whether a site has moved since the last `load`. What the engine holds must then go nowhere."""
        return moves(self._db).get() != self._moves

    def save(self, engine: Engine, updates: Sequence[IncidentUpdate]) -> None:
        """`updates` are all that the engine has given since the last save."""
        with self._db.transaction():
            if self.is_outdated():
                return
            for name, site in engine.sites.items():
                self._profiles.save(name, site.memory)
            overtaken = self._leases.overtaken()  # A trainer's folder then has their incidents from the new scorer.
            self._incidents.save([each for each in updates if each.incident.site not in overtaken])
            self._saved += len(updates)
            if self._saved >= TRIM_EVERY:
                self._saved = 0
                self._incidents.trim()
