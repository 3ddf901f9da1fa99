"""The daemon's engine and learner on a state folder, with the review service that the console uses."""

import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hullwatch.config.loading import load_pipeline
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.incidents.incident import Incident
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.state import State
from tests.campus import RARE_REFRESHES, ZEEK, Campus

RANKING_ONLY = load_pipeline("zeek", [RARE_REFRESHES, "retrain.min_labels=1000000", "retrain.corrections=false"])
"""Decisions teach the ranking and the indicators, and their labels teach the connection SVMs nothing."""


class Watch(Campus):
    def __init__(self, state, pipeline) -> None:
        super().__init__(state)
        self._daemon = SimulatedDaemon(pipeline, state, time.time())

    def read(self, steps) -> dict[str, Incident]:
        """Returns the incidents that were raised after any of these steps."""
        engine, raised = self.daemon.engine, {}
        for events, batch in steps:
            engine.observe_events(events, self.daemon.now)
            scored, updates = self.daemon.score(batch), engine.updates()
            self.state.incidents.save(updates)
            self.state.recent.add(scored, ZEEK.store.megabytes)
            raised |= {each.incident.id: each.incident for each in updates if is_shown(each.incident)}
        return raised

    def learn(self) -> None:
        self.retrain()
        self.daemon.engine.follow(self.state.incidents.rules())
        self.state.incidents.save(self.daemon.engine.updates())


def is_shown(incident: Incident) -> bool:
    return incident.risk >= ALERT_RISK and not incident.dismissed_by


@contextmanager
def watching(pipeline=ZEEK):
    with TemporaryDirectory() as folder, State(Path(folder), ZEEK, create=True) as state:
        yield Watch(state, pipeline)
