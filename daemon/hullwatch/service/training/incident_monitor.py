"""The trainer's watch on the incident store, which analysts change from other processes."""

from collections.abc import Callable

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.detectors.registry import DETECTORS
from hullwatch.incidents.incident import SEVERITIES
from hullwatch.incidents.rule import Rule
from hullwatch.pace import Every
from hullwatch.service.metrics import Metrics
from hullwatch.store.incidents.decision_effects import apply_adopted_decisions
from hullwatch.store.labels.label_dismissals import store_label_dismissals
from hullwatch.store.state import State


class IncidentMonitor:
    def __init__(
        self, pipeline: Pipeline, state: State, announce: Callable[[str, bytes], None], metrics: Metrics
    ) -> None:
        self._state, self._store, self._announce, self._metrics = state, state.incidents, announce, metrics
        self._store.follow_pipeline(pipeline)
        self._announced: list[Rule] | None = None
        self._revision = self._counted = self._labelled = -1
        self._counting, self._retrying, self._trimming = Every(2), Every(30), Every(600)

    def step(self) -> None:
        """Tell other scorers of the rules, count the undecided incidents, and keep their number bounded."""
        apply_adopted_decisions(self._state)
        # A label may come before a scorer has handed over its finding, so this is also done now and then.
        if (labelled := self._state.labels.revision()) != self._labelled or self._retrying.due():
            self._labelled = labelled
            store_label_dismissals(self._state)
        if (revision := self._store.revision()) != self._revision:
            self._revision = revision
            if (rules := [rule for rule in self._store.rules() if not rule.in_pipeline]) != self._announced:
                self._announced = rules
                self._announce("rules", msgspec.json.encode(rules))
        if revision != self._counted and self._counting.due():
            self._counted, counts = revision, self._store.undecided()
            for kind in DETECTORS:
                for name, severity in SEVERITIES.items():
                    self._metrics.undecided.labels(kind, name).set(counts.get((kind, severity), 0))
            cases = self._state.cases.undecided()
            for name in SEVERITIES.keys() - {"low"}:
                self._metrics.cases.labels(name).set(cases[SEVERITIES[name]])
            for effect, count in self._store.learning().items():
                self._metrics.learning.labels(effect).set(count)
        if self._trimming.due():
            self._store.trim()
