"""How far a decision has come on its way into the model."""

import time
from dataclasses import dataclass
from typing import Literal

from hullwatch.store.decisions import Decision
from hullwatch.store.label_log import LabelLog

PROBES = 16
"""A batch's labels travel together and in order, so a few of them, with the last, speak for all."""
PATIENCE = 60
"""Seconds that labels may take through Kafka."""


@dataclass(frozen=True)
class Progress:
    stage: Literal["sent", "waiting", "learned", "quarantined", "replaced", "missing"]
    sentence: str

    @property
    def holds(self) -> bool:
        return self.stage in ("sent", "waiting", "learned")


SENT = Progress("sent", "The daemon has yet to pick it up.")


def progress_of(decision: Decision, store: LabelLog) -> Progress:
    listed = list(store.listed(ids=decision.ids[:: -(len(decision.ids) // PROBES + 1)]))
    if why := next((label.quarantine for label in listed if label.batch == decision.batch and label.quarantine), None):
        return Progress("quarantined", f"In quarantine, because {why}.")
    standing = [label for label in listed if not label.quarantine]
    # The store does not repeat a label that already stands, so an earlier batch may speak for this one.
    if statuses := {label.status for label in standing if label.class_ == decision.label}:
        if "unmatched" in statuses:
            return SENT
        if "waiting" in statuses:
            return Progress("waiting", "The next retrain will learn it.")
        return Progress("learned", "The current model has learned it.")
    if later := [label for label in standing if label.time > decision.time]:
        return Progress("replaced", f"A later label says {later[0].class_}.")
    if time.time() - decision.time < PATIENCE:
        return SENT
    return Progress("missing", "The trainer does not hold its labels. They were retracted, or have not reached it.")
