"""Propose, make and undo decisions. A confirmation makes labels; a dismissal a rule, and labels if the model erred."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL, UNKNOWN, Pipeline, normalize_label
from hullwatch.data.label import Label, checked, new_batch
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.verdicts import VERDICTS
from hullwatch.errors import HullwatchError
from hullwatch.incidents.case_story import CaseStory
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.learned import snapshot_of
from hullwatch.incidents.membership import members
from hullwatch.incidents.rule import Rule, Scope, alike
from hullwatch.incidents.rulebook import Rulebook
from hullwatch.incidents.scopes import dismissal, scopes_of, seen
from hullwatch.output.verdict_documents import Document
from hullwatch.profiles.columns import Columns
from hullwatch.service.labels.label_intake import match, send_to_state
from hullwatch.service.labels.outbox_relay import decision_message, rule_message
from hullwatch.store.daemon_status import trains_elsewhere
from hullwatch.store.incidents.decision_effects import apply_decisions, deciding
from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.incidents.reopening import kinds_in
from hullwatch.store.labels.label_groups import classes_in_use
from hullwatch.store.state import State
from hullwatch.text import counted
from hullwatch.triage.connection_lists import sample_of
from hullwatch.triage.wording import decision_words, home_host, verdict_summary

ATTACK = "attack"
"""The name for an attack that neither a behaviour nor an analyst has named."""
LONGEST_NOTE = 500


class NotFoundError(HullwatchError):
    """There is no incident, decision, rule, class or batch of that name."""


class Snapshot(Struct, frozen=True, kw_only=True):
    """An incident or a queued connection as the analyst saw it. A decision applies to no more than that."""

    id: str
    is_incident: bool
    summary: str
    name: str
    """The class that confirming it gives."""
    end: float = 0.0
    standing: tuple[str, str, str] = ("", "", "")
    """Its decision, the rule that covered it and its kind. If one has changed, it is no longer what was seen."""


@dataclass(frozen=True)
class Choice:
    label: str = ""
    """Empty confirms each snapshot under its own name."""
    scope: Scope | None = "channel"
    """Of a dismissal's rule. None makes no rule."""
    until: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Proposal:
    """A decision that is not yet made."""

    snapshot: Snapshot
    decision: Decision
    ids: list[str]
    connections: ScoredBatch | None = field(repr=False)
    stored: int
    """How many of the snapshot's connections are stored. The labels may be an even sample of them."""
    why_no_labels: str

    @property
    def labelling(self) -> str:
        if self.ids:
            of = f", evenly spread over its {self.stored:,}" * (self.stored > len(self.ids))
            return f"That labels {counted(len(self.ids), 'connection')} as {self.decision.label}{of}."
        return f"That labels nothing, because {self.why_no_labels}."


@dataclass(frozen=True)
class ReviewService:
    pipeline: Pipeline
    state: State
    author: str
    brokers: str | None = None
    """With brokers, each change is also put into the outbox, for the labels topic."""
    source: str = "analyst"

    def __post_init__(self) -> None:
        if trains_elsewhere(self.state.path):
            raise HullwatchError(
                f"{self.state.path}: a scorer's state. Incidents are decided in the trainer's, so give that as --state."
            )

    def incident(self, id_: str) -> Incident:
        if (incident := self.state.incidents.get(id_.strip().lower())) is None:
            raise NotFoundError(
                f"There is no incident {id_}, and no such case. Check the id; a low one is kept for only a week."
            )
        return incident

    def find(self, id_: str) -> tuple[CaseStory, Incident | None]:
        """The case that an id names or lies in, and the incident if it names one or the case has no other."""
        named = self.state.incidents.get(key := id_.strip().lower())
        case = self.state.cases.get(named.case_id if named else key) or CaseStory([self.incident(id_)])
        return case, named or (case.lead if len(case.incidents) == 1 else None)

    def to_decide(self, ids: Sequence[str]) -> list[Incident]:
        """The incidents that these ids of incidents and of cases stand for."""
        found = (([one] if one else case.to_decide) for case, one in map(self.find, ids))
        return list({each.id: each for incidents in found for each in incidents}.values())

    def last_on(self, case: CaseStory) -> list[Decision]:
        """What stands of the latest step that decided any of its incidents."""
        standing = self.state.decisions.standing([each.id for each in case.incidents]).values()
        last = max(standing, key=lambda each: each.time, default=None)
        return [each for each in standing if last and each.step == last.step]

    def decisions_on(self, id_: str) -> list[Decision]:
        """As `decision_on`, but the id may be a case's."""
        case = None if self.state.incidents.get(id_) else self.state.cases.get(id_)
        return (self.last_on(case) if case else []) or [self.decision_on(id_)]

    def neighbours(self, incident: Incident, limit: int) -> list[Incident]:
        """The other incidents of its host at home, worst first."""
        if not (host := home_host(incident)):
            return []
        found = self.state.incidents.find(IncidentFilter(address=host), limit + 1)
        return [each for each in found if each.id != incident.id][:limit]

    def decision_on(self, id_: str) -> Decision:
        """The decision with this id, or else the one that stands on this incident or connection."""
        if decision := self.state.decisions.get(id_) or self.state.decisions.standing([id_]).get(id_):
            return decision
        if (incident := self.state.incidents.get(id_)) and incident.dismissed_by:
            raise HullwatchError(f"{id_} has no decision of its own. The rule {incident.dismissed_by} covers it.")
        raise NotFoundError(f"There is no decision on {id_}. `hullwatch decisions` lists them.")

    def rules(self) -> list[tuple[Rule, int, int]]:
        """Newest first, each with the number of incidents and of connections that it has matched."""
        matches = self.state.incidents.matches()
        return [(rule, *matches.get(rule.id, (0, 0))) for rule in reversed(self.state.incidents.rules())]

    def covering_rule(self, incident: Incident) -> Rule | None:
        return next((rule for rule in self.state.incidents.rules() if rule.id == incident.dismissed_by), None)

    def also_covered(self, rules: Sequence[Rule], snapshots: Sequence[Snapshot]) -> list[Incident]:
        """The undecided and the confirmed incidents that these rules would silence besides the snapshots."""
        ids = {snapshot.id for snapshot in snapshots}
        return [each for each in self.state.incidents.silenced_by(rules) if each.id not in ids]

    def classes(self) -> list[str]:
        """The attack classes in use."""
        named = (*self.pipeline.classes, *classes_in_use(self.state.labels), *self.state.decisions.classes())
        return [name for name in dict.fromkeys(named) if name != NORMAL]

    def queue(self) -> list[Document]:
        """The verdicts of the unlabelled connections whose labels would teach the most, best first."""
        queued = self.state.queue.verdicts()
        ids = [verdict["event"]["id"] for verdict in queued]
        done = {label.id for label in self.state.labels.listed(ids=ids)}.union(self.state.decisions.standing(ids))
        return [verdict for id_, verdict in zip(ids, queued, strict=True) if id_ not in done]

    def snapshot(self, incident: Incident) -> Snapshot:
        # An incident keeps the model's last word, though that class may since have been renamed or removed.
        known = self.classes()
        names = [name for name in (incident.decision, incident.class_) if name in known]
        name = names[0] if names else ATTACK if _by_model(incident) else incident.kind
        standing = self._standing(incident.id, incident)
        return Snapshot(
            id=incident.id, is_incident=True, summary=incident.message, name=name, end=incident.end, standing=standing
        )

    def queued_snapshot(self, verdict: Document) -> Snapshot:
        id_, class_ = verdict["event"]["id"], verdict["hullwatch"]["class"]
        name = ATTACK if class_ in (NORMAL, UNKNOWN) else class_
        return Snapshot(
            id=id_, is_incident=False, summary=verdict_summary(verdict), name=name, standing=self._standing(id_, None)
        )

    def scopes(self, snapshot: Snapshot) -> list[Scope]:
        return scopes_of(self.incident(snapshot.id), self._findings(snapshot)) if snapshot.is_incident else []

    def rule(
        self, snapshot: Snapshot, scope: Scope, id_: str = "proposed", until: float | None = None, note: str = ""
    ) -> Rule:
        incident, findings = self.incident(snapshot.id), self._findings(snapshot)
        return replace(
            dismissal(id_, scope, incident, findings), until=until, note=note, author=self.author, time=time.time()
        )

    def class_named(self, name: str) -> str:
        """The class that a typed name stands for."""
        if not normalize_label(name):
            raise HullwatchError(f"The name {name!r} has no letter or digit. Give the attack a name, such as scan.")
        if not self.pipeline.is_label(name):
            raise HullwatchError(f"{name!r} means that there is no label. Give the attack a name, such as scan.")
        checked({"id": "any", "label": name})
        return self.pipeline.class_of(name)

    def propose(self, snapshots: Sequence[Snapshot], choice: Choice, only: ScoredBatch | None = None) -> list[Proposal]:
        """What deciding would do. `only` narrows the labels to some of an incident's connections."""
        if len(choice.note) > LONGEST_NOTE:
            raise HullwatchError(f"The note has {len(choice.note):,} characters. Shorten it to {LONGEST_NOTE}.")
        classes = {name: self.class_named(name) for name in {choice.label or snapshot.name for snapshot in snapshots}}
        if len({NORMAL, *self.classes(), *classes.values()}) > MAX_CLASSES:
            raise HullwatchError(f"That would make more than {MAX_CLASSES} classes. Choose or merge existing ones.")
        step, distinct = new_batch(), {snapshot.id: snapshot for snapshot in snapshots}.values()
        ids = (f"{step}-{number}" if len(distinct) > 1 else step for number in count(1))
        return [
            self._proposal(snapshot, choice, classes[choice.label or snapshot.name], id_, step, only)
            for snapshot, id_ in zip(distinct, ids, strict=False)
        ]

    def decide(self, proposals: Sequence[Proposal]) -> list[Decision]:
        """All or none. Each replaces what stood on its subject, until it is undone."""
        decisions = [proposal.decision for proposal in proposals]
        subjects, store = [decision.subject for decision in decisions], self.state.decisions
        with self.changing(subjects):
            for proposal in proposals:
                self._require_unchanged(proposal.snapshot)
            labels = self._withdrawals([*store.standing(subjects).values()])
            labels += [label for each in proposals for label in self._labels(each.decision, each.ids)]
            send_to_state(self.pipeline, self.state, labels)
            for proposal in proposals:
                store.add(proposal.decision, proposal.ids)
                if proposal.ids and (found := proposal.connections):
                    found = found.take(np.flatnonzero(found.batch.reported.any(axis=1)))
                    self.state.labels.attach(self.pipeline, found.batch, found.verdicts.classes.tolist())
            self.copy_to_kafka([*labels, *map(decision_message, decisions)])
        return decisions

    def undo(self, ids: Sequence[str]) -> list[Decision]:
        """Take decisions back. What they had replaced stands again."""
        with self.changing([self._undoable(id_).subject for id_ in ids]):
            return self.take_back(ids)

    def take_back(self, ids: Sequence[str]) -> list[Decision]:
        """As `undo`, while `changing` their subjects."""
        store, subjects = self.state.decisions, [self._undoable(id_).subject for id_ in ids]
        before, after = store.standing(subjects).values(), store.standing(subjects, without=ids).values()
        labels = self._withdrawals([each for each in before if each not in after])
        labels += [x for each in after if each not in before for x in self._labels(each, store.connections(each.id))]
        send_to_state(self.pipeline, self.state, labels)
        store.mark_undone(ids, self.author, time.time())
        undone = [decision for id_ in ids if (decision := store.get(id_))]
        self.copy_to_kafka([*labels, *map(decision_message, undone)])
        return undone

    def reinstate(self, id_: str) -> None:
        """Have an undone decision stand again, while `changing` its subject. Its labels must be back in the log."""
        store = self.state.decisions
        if (decision := store.get(id_)) is None:
            raise NotFoundError(f"The decision {id_} is no longer kept. Decide its incident again.")
        before = store.standing([decision.subject]).get(decision.subject)
        store.mark_undone([id_], "", None)
        if (now := store.standing([decision.subject])[decision.subject]).id != id_:
            raise HullwatchError(f"{now.subject} was {decision_words(now)} since. Undo that first; nothing was done.")
        send_to_state(self.pipeline, self.state, withdrawals := self._withdrawals([before] if before else []))
        self.copy_to_kafka([*withdrawals, decision_message(now)])

    def remove_rule(self, id_: str) -> Rule:
        """Undoes the decision that made it, so its labels go too."""
        if (rule := next((rule for rule in self.state.incidents.rules() if rule.id == id_), None)) is None:
            raise NotFoundError(f"There is no rule {id_}. It may have been removed already.")
        if rule.in_pipeline:
            raise HullwatchError(f"The rule {id_} is a [[suppress]] table. Remove it from the pipeline, and restart.")
        if rule.labelled_finding:
            raise HullwatchError(f"The rule {id_} follows from normal labels. Retract their batch to end it.")
        if self.state.decisions.get(id_):
            self.undo([id_])
        else:
            self.change_rules(removed=[id_])
        return rule

    def change_rules(self, added: Sequence[Rule] = (), removed: Sequence[str] = ()) -> None:
        """Those that an analyst writes."""
        store = self.state.incidents
        with deciding(self.state):
            with self.state.db.transaction():
                store.store_rules(added, removed)
                self.copy_to_kafka([rule_message(rule) for rule in (*added, *(Rule(id=id_) for id_ in removed))])
            store.follow_rules(added, removed)

    @contextmanager
    def changing(self, subjects: Sequence[str] = ()) -> Iterator[None]:
        """All or nothing. Afterwards, rules and incidents follow the decisions that then stand on these subjects."""
        state, _ = self.state, self.state.incidents  # Opening a store would end the transaction.
        with deciding(state):
            before, stored = state.decisions.standing(subjects), state.labels.ever_stored()
            with state.db.transaction():
                yield
            after = state.decisions.standing(subjects)
            apply_decisions(state, [subject for subject in subjects if before.get(subject) != after.get(subject)])
        match(self.pipeline, state, [id_ for _, id_ in state.labels.unmatched(stored)])

    def copy_to_kafka(self, messages: Sequence[Label]) -> None:
        """Call while `changing`."""
        if self.brokers and messages:
            self.state.outbox.add(messages)

    def _proposal(
        self, snapshot: Snapshot, choice: Choice, label: str, id_: str, step: str, found: ScoredBatch | None
    ) -> Proposal:
        rule, ids, stored, why = None, [snapshot.id], len(found) if found else 1, "its connections are no longer stored"
        findings = self._findings(snapshot) if snapshot.is_incident else []
        if snapshot.is_incident:
            incident = self.incident(snapshot.id)
            if found is None:
                found, stored = sample_of(self.state, snapshot.id, snapshot.end)
                if found and not _by_model(incident):
                    showing = _showing(found, seen(incident, findings))
                    found, stored = showing, round(stored * len(showing) / len(found))
            ids = list(dict.fromkeys(found.batch.ids.tolist())) if found else []
            why = why if incident.connections else "it rests on other logs alone"
            if label == NORMAL and choice.scope:
                rule = self.rule(snapshot, choice.scope, id_, choice.until, choice.note)
                if choice.until is not None and choice.until < snapshot.end:
                    raise HullwatchError(f"Incident {snapshot.id} went on after that end date. Give a later one.")
                if not _by_model(incident):
                    ids, why = [], "an attack elsewhere may look the same"
                elif choice.until is not None:
                    ids, why = [], "it has an end date"  # What the model learns would outlast it.
        decision = Decision(
            id=id_,
            step=step,
            subject=snapshot.id,
            is_incident=snapshot.is_incident,
            summary=snapshot.summary,
            label=label,
            labelled=len(ids),
            rule=rule,
            seen_until=snapshot.end if snapshot.is_incident else None,
            seen_kinds=kinds_in(findings).union(alike(snapshot.standing[2]) if snapshot.is_incident else ()),
            # What the ranking learns would outlast an end date.
            snapshot=snapshot_of(self.incident(snapshot.id)) if snapshot.is_incident and choice.until is None else None,
            note=choice.note,
            author=self.author,
            time=time.time(),
        )
        return Proposal(snapshot, decision, ids, found, stored, why)

    def _findings(self, snapshot: Snapshot) -> list[Finding]:
        """Without those that came later, and those that another rule hides. Its own decision's rule is replaced."""
        store, own = self.state.incidents, snapshot.standing[0]
        findings = [finding for finding in store.findings(snapshot.id) if finding.opened <= snapshot.end]
        if not self.incident(snapshot.id).whole:
            return findings
        return Rulebook(rule for rule in store.rules() if rule.id != own).ruling(findings).left or findings

    def _standing(self, subject: str, incident: Incident | None) -> tuple[str, str, str]:
        decision = self.state.decisions.standing([subject]).get(subject)
        return decision.id if decision else "", *((incident.dismissed_by, incident.kind) if incident else ("", ""))

    def _require_unchanged(self, snapshot: Snapshot) -> None:
        now = self._standing(snapshot.id, self.incident(snapshot.id) if snapshot.is_incident else None)
        if now != snapshot.standing:
            decision = self.state.decisions.get(now[0] or now[1]) if now[:2] != snapshot.standing[:2] else None
            change = f"was {decision_words(decision)}" if decision else "has changed"
            raise HullwatchError(f"{snapshot.id} {change} in the meantime. Nothing was decided; look at it again.")

    def _undoable(self, id_: str) -> Decision:
        if (decision := self.state.decisions.get(id_)) is None:
            raise NotFoundError(f"There is no decision {id_}. `hullwatch decisions` lists them.")
        if decision.undone is not None:
            raise HullwatchError(f"The decision {id_} was already undone by {decision.undone_by}.")
        return decision

    def _labels(self, decision: Decision, ids: Sequence[str]) -> list[Label]:
        return [Label(id_, decision.label, source=self.source, batch=decision.id) for id_ in ids]

    def _withdrawals(self, decisions: Sequence[Decision]) -> list[Label]:
        connections = self.state.decisions.connections
        return [Label(id_, None, batch=each.id) for each in decisions for id_ in connections(each.id)]


def _by_model(incident: Incident) -> bool:
    return VERDICTS in DETECTORS[incident.kind].subjects


def _showing(found: ScoredBatch, findings: Sequence[Finding]) -> ScoredBatch:
    """The connections that these findings rest on, as far as they can tell."""
    if not all(finding.key for finding in findings):
        return found
    return found.take(members("none", findings, Columns(found.batch.flows), found.times, found.incidents))
