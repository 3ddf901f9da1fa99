"""What an engine knows, in the state folder. Its profiles and its incidents are saved together or not at all."""

from collections.abc import Sequence

from hullwatch.engine import Engine
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.incidents.tracker import MAX_FINDINGS
from hullwatch.store.profile_store import ProfileStore
from hullwatch.store.state import State

TRIM_EVERY = 1000
"""Updates. Trimming reads the whole table."""


class EngineStore:
    def __init__(self, state: State) -> None:
        self._db, self._incidents, self._profiles = state.recent_db, state.incidents, ProfileStore(state.recent_db)
        self._saved, self._salts = TRIM_EVERY, state.sites.salts()

    def load(self, engine: Engine) -> None:
        engine.sites, engine.salts = {}, self._salts
        for name in self._profiles.sites():
            self._profiles.load(name, engine.site(name).memory)
        for update in self._incidents.latest(MAX_FINDINGS):
            engine.site(update.incident.site).tracker.restore([update])
        self._incidents.follow_pipeline(engine.pipeline)
        engine.follow(self._incidents.rules())

    def save(self, engine: Engine, updates: Sequence[IncidentUpdate]) -> None:
        """`updates` are all that the engine has given since the last save."""
        with self._db.transaction():
            for name, site in engine.sites.items():
                self._profiles.save(name, site.memory)
            self._incidents.save(updates)
            self._saved += len(updates)
            if self._saved >= TRIM_EVERY:
                self._saved = 0
                self._incidents.trim()
