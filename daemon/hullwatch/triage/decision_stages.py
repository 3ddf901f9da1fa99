"""How far a decision, or its undoing, has come. It is pending until the daemon serves a model that reflects it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.labels.label_groups import BatchCounts, batch_counts
from hullwatch.store.state import State
from hullwatch.triage.overview import Overview

TRANSIT_SECONDS = 60
"""How long a scorer may take to hand a labelled connection to the trainer, or to serve its model."""


@dataclass(frozen=True)
class Stage:
    name: Literal["pending", "learned", "in force", "quarantined", "replaced", "missing", "undone"]
    sentence: str


def stages(state: State, overview: Overview, decisions: Sequence[Decision]) -> dict[str, Stage]:
    """By the decision's id."""
    counts = batch_counts(state.labels, [decision.id for decision in decisions]) if decisions else {}
    standing = {each.id for each in state.decisions.standing([each.subject for each in decisions]).values()}
    found, set_aside = {}, {each.id for each in state.decisions.set_aside()}
    for decision in decisions:
        if decision.undone is not None:
            found[decision.id] = _undoing(decision, decision.undone, counts[decision.id], overview)
        elif decision.id in set_aside:
            found[decision.id] = Stage("quarantined", "A rollback set it aside, so the ranking does not learn it.")
        elif decision.id in standing:
            found[decision.id] = _standing(decision, counts[decision.id], overview)
        else:
            found[decision.id] = Stage("replaced", "A later decision replaced it.")
    return found


def _standing(decision: Decision, counts: BatchCounts, overview: Overview) -> Stage:
    if decision.imported:
        return _pending("The ranking has yet to learn it", overview) if overview.outage else Stage("in force", "")
    if not decision.labelled:
        if decision.rule and overview.outage:
            return _pending("The daemon has yet to apply its rule", overview)
        return Stage("in force", "It labels no connection.")
    if counts.quarantine:
        return Stage("quarantined", f"Its labels are in quarantine, because {counts.quarantine}.")
    if counts.stored and not counts.standing:
        return Stage("replaced", "Later labels say otherwise.")
    if not counts.matched:
        if overview.outage or overview.unsent or time.time() - max(decision.time, overview.started) < TRANSIT_SECONDS:
            return _pending("Its connections have yet to reach the trainer", overview)
        return Stage("missing", "The trainer does not hold its labelled connections: they were retracted or evicted.")
    if counts.model is None or counts.learned < counts.matched:
        return _pending("The next retrain learns it", overview)
    if not overview.serves(counts.model):
        return _pending(f"Model {counts.model} has learned it, and is not yet in service", overview)
    return Stage("learned", f"Model {counts.model} has learned it.")


def _undoing(decision: Decision, undone: float, counts: BatchCounts, overview: Overview) -> Stage:
    if counts.stored or (overview.outage and undone > overview.updated):
        return _pending("Undone here, and the daemon has yet to follow", overview)
    if decision.labelled and overview.outdated and undone > overview.learned_until:
        return _pending("Undone, and the next retrain forgets its labels", overview)
    is_recent = undone > min(overview.learned_until, time.time() - TRANSIT_SECONDS)
    if decision.labelled and is_recent and overview.scorers and overview.model and not overview.serves(overview.model):
        return _pending(f"Undone, and model {overview.model} is not yet in service", overview)
    return Stage("undone", f"Undone by {decision.undone_by}.")


def _pending(what: str, overview: Overview) -> Stage:
    return Stage("pending", f"{what}. {overview.outage or ''}".strip())
