"""The daemon's engine and learner on a state folder, with the review service that the console uses."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.incidents.incident import Incident
from hullwatch.store.state import State
from tests.campus import ZEEK, Campus


class Watch(Campus):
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
def watching():
    with TemporaryDirectory() as folder, State(Path(folder), ZEEK, create=True) as state:
        yield Watch(state)
