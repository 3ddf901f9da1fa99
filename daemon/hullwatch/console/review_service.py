"""What an analyst can see and do, on a state folder that is open for one request."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL, Pipeline
from hullwatch.console.cases import Case
from hullwatch.console.decision_status import Progress, progress_of
from hullwatch.data.label import Label, checked, new_batch
from hullwatch.errors import HullwatchError
from hullwatch.service.label_intake import send_to_kafka, send_to_state
from hullwatch.service.label_selection import select
from hullwatch.store.decisions import Decision, DecisionStore
from hullwatch.store.model_store import Version
from hullwatch.store.recent import Selection
from hullwatch.store.state import State

SOURCE = "console"
ATTACK = "attack"
"""The name for an attack that the analyst has not named."""

_one_at_a_time = Lock()


@dataclass(frozen=True)
class ReviewService:
    pipeline: Pipeline
    state: State
    brokers: str | None

    @cached_property
    def decisions(self) -> DecisionStore:
        return DecisionStore(self.state.recent_db)

    @cached_property
    def model(self) -> Version | None:
        return self.state.models.current()

    def attacks(self) -> list[str]:
        """The classes that a case can be corrected to."""
        known = dict.fromkeys([*self.pipeline.classes, *self.state.labels.classes()])
        return [name for name in known if name != NORMAL] or [ATTACK]

    def cases(self, tab: str, limit: int, offset: int, name: str) -> list[Case]:
        if tab == "incidents":
            return list(map(Case.of_incident, self.state.review.incidents(limit, offset, name)))
        if tab == "decisions":
            return [Case.of_verdict(d.verdict, d.subject, d.count) for d in self.decisions.latest(limit, offset)]
        queued = list(map(Case.of_verdict, self.state.review.queue()))
        labelled = {label.id for label in self.state.labels.listed(ids=[case.connection for case in queued])}
        return [case for case in queued if case.connection not in labelled][offset : offset + limit]

    def case(self, key: str, shown: Sequence[Case]) -> Case | None:
        """A case as it is now. A connection that has left the queue lives on in the list where it was shown."""
        if incident := self.state.review.incident(key):
            return Case.of_incident(incident)
        return next((case for case in shown if case.key == key), None)

    def progress(self, decision: Decision) -> Progress:
        return progress_of(decision, self.state.labels)

    def decide(self, case: Case, name: str) -> Decision:
        """Label a case's connections. To say the same again changes nothing, so one undo is always enough."""
        checked({"id": case.connection, "label": name})
        name = self.pipeline.class_of(name)
        if len({NORMAL, *self.attacks(), name}) > MAX_CLASSES:
            raise HullwatchError(f"{name} would make more than {MAX_CLASSES} classes. Choose an existing one.")
        with _one_at_a_time:
            last = self.decisions.standing([case.key]).get(case.key)
            if last and (last.label, last.count) == (name, case.count) and self.progress(last).holds:
                return last
            decision = Decision(new_batch(), case.key, name, self._connections(case), case.count, case.verdict)
            self._send([Label(id_, name, source=SOURCE, batch=decision.batch) for id_ in decision.ids])
            self.decisions.add(decision)
        return decision

    def undo(self, batch: str) -> Decision:
        """Withdraw a decision's labels. Whatever they replaced stands again."""
        with _one_at_a_time:
            if (decision := self.decisions.of_batch(batch)) is None:
                raise HullwatchError("That decision is already undone.")
            self._send([Label(id_, None, batch=batch) for id_ in decision.ids])
            self.decisions.remove(batch)
        return decision

    def _connections(self, case: Case) -> list[str]:
        if not case.is_incident:
            return [case.connection]
        found, _ = select(self.state, Selection(incident=case.key))
        if not found:
            raise HullwatchError(
                f"Incident {case.key}: its connections are no longer stored, so there is nothing to learn from."
                " Raise store.megabytes to keep them longer."
            )
        return list(dict.fromkeys(found.batch.ids.tolist()))

    def _send(self, labels: Sequence[Label]) -> None:
        if self.brokers:
            send_to_kafka(self.pipeline, self.brokers, labels)
        else:
            send_to_state(self.pipeline, self.state, labels)
