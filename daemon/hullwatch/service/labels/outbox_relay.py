"""Copy the state folder's changes to the labels topic, and take from it those that this folder lacks."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import msgspec

from hullwatch.config.pipeline import Pipeline, normalize_label
from hullwatch.data.label import Label
from hullwatch.errors import HullwatchError
from hullwatch.incidents.rule import Rule
from hullwatch.service.labels.label_intake import labels_topic
from hullwatch.service.labels.label_matcher import store_labels
from hullwatch.store.database import locked
from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.state import State

POLL_SECONDS, RETRY_SECONDS = 0.5, 5.0
OVERDUE_SECONDS = 15.0
"""Until then, sending a change is left to the command or the console that made it."""

log = logging.getLogger(__name__)


def decision_message(decision: Decision) -> Label:
    return Label(decision.id, None, batch=decision.id, decision=msgspec.to_builtins(decision))


def rule_message(rule: Rule) -> Label:
    return Label(rule.id, None, batch=rule.id, rule=msgspec.to_builtins(rule))


def check_brokers(pipeline: Pipeline, brokers: str | None) -> None:
    """Refuse an address or settings that could never work, before anything is kept for them. It contacts no one."""
    if brokers:
        from hullwatch.transport.kafka.cluster import Cluster  # The Kafka client is slow to import.

        Cluster(brokers, pipeline.kafka)


def send_outbox(pipeline: Pipeline, state: State, brokers: str) -> None:
    """In the order of the changes. If another process is at it, that one sends them."""
    if state.outbox.unsent():
        with (
            suppress(BlockingIOError),
            locked(state.path / "outbox.lock", wait=False),
            labels_topic(pipeline, brokers) as send,
        ):
            while change := state.outbox.oldest():
                send(change[1])
                state.outbox.mark_sent(change[0])


@contextmanager
def relaying(pipeline: Pipeline, folder: Path, brokers: str | None, after: float = 0.0) -> Iterator[None]:
    """Send in the background each change that has waited `after` seconds, if there are brokers."""
    check_brokers(pipeline, brokers)
    stopping = Event()
    if brokers:
        Thread(target=_relay, args=(pipeline, folder, brokers, after, stopping), name="outbox", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def store_from_topic(state: State, pipeline: Pipeline, labels: Sequence[Label]) -> dict[int, str]:
    """As `store_labels`, for the trainer. It passes over its own folder's changes, and adopts the others' decisions."""
    own = state.outbox.made_here({label.change for label in labels if label.change})
    places = [place for place, label in enumerate(labels) if label.change not in own]
    refused, run = dict[int, str](), list[int]()
    for place in places:
        run.append(place)
        if (fields := labels[place].decision) or place == places[-1]:
            faults = store_labels(state, pipeline, [labels[each] for each in run])
            refused |= {run[index]: why for index, why in faults.items()}
            run = []
        if fields and (fault := _adopt(state, pipeline, fields)):
            refused[place] = f"Not a decision: {fault}."
        if (written := labels[place].rule) and (fault := _adopt_rule(state, written)):
            refused[place] = f"Not a rule: {fault}."
    return refused


def store_on_scorer(state: State, pipeline: Pipeline, labels: Sequence[Label]) -> dict[int, str]:
    """As `store_labels`. It keeps the decisions for its incidents' documents; their rules come with the model."""
    for fields in filter(None, (label.decision for label in labels)):
        _adopt(state, pipeline, fields)
    return store_labels(state, pipeline, labels)


def _adopt(state: State, pipeline: Pipeline, fields: object) -> str | None:
    """Returns the fault, if there is one."""
    try:
        decision = msgspec.convert(fields, Decision)
    except msgspec.ValidationError as error:
        return str(error)
    if decision.label != normalize_label(decision.label) or not pipeline.is_label(decision.label):
        return f"{decision.label[:100]!r} is no class"
    if decision.rule and decision.rule.id != decision.id:
        return "its rule has another id"
    state.decisions.adopt(decision, state.labels.ids_in(decision.id))
    return None


def _adopt_rule(state: State, fields: object) -> str | None:
    """Returns the fault, if there is one."""
    try:
        rule = msgspec.convert(fields, Rule)
    except msgspec.ValidationError as error:
        return str(error)
    if rule.in_pipeline or rule.labelled_finding or state.decisions.get(rule.id):
        return "it belongs to a pipeline, to labels or to a decision"
    state.incidents.store_rules([rule] if rule.patterns else [], [rule.id])
    state.decisions.mark_unapplied(rule.id)
    return None


def _relay(pipeline: Pipeline, folder: Path, brokers: str, after: float, stopping: Event) -> None:
    reported = ""
    while not stopping.is_set():
        try:
            with State(folder) as state:
                while not stopping.wait(POLL_SECONDS):
                    if (unsent := state.outbox.unsent()) and abs(time.time() - unsent[0]) >= after:
                        send_outbox(pipeline, state, brokers)
                        reported = ""
        except (HullwatchError, OSError, sqlite3.DatabaseError) as error:
            if reported != (reported := str(error)):
                log.warning("Decisions are kept, and wait to be copied to Kafka. %s", error)
            stopping.wait(RETRY_SECONDS)
