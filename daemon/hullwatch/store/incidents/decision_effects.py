"""Bring the rules and the incidents into line with the decisions that stand."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

from hullwatch.store.database import locked
from hullwatch.store.state import State

AWAITED_SECONDS = 7 * 86_400
"""How long a restored folder looks out for a decided incident among the records that it reads again."""


def deciding(state: State) -> AbstractContextManager[None]:
    """A lock of its own, since a decision changes both databases."""
    return locked(state.path / "decisions.lock")


def apply_decisions(state: State, subjects: Sequence[str]) -> None:
    """Call while `deciding`. It may be repeated."""
    standing, incidents = state.decisions.standing(subjects), state.incidents
    rules, stored = {each.id: each.rule for each in standing.values() if each.rule}, incidents.dismissals()
    ended = (state.decisions.ids_on(subjects) - rules.keys()) & {rule.id for rule in stored}
    if (added := [rule for rule in rules.values() if rule not in stored]) or ended:
        incidents.change_dismissals(added, list(ended))
    # A dismissal with an end date rests on its rule alone, so that the incident can come back.
    labels = {subject: each.label for subject, each in standing.items() if not (each.rule and each.rule.until)}
    with state.recent_db.transaction():
        for subject in filter(incidents.get, subjects):
            incidents.set_decision(subject, labels.get(subject, ""))


def apply_adopted_decisions(state: State) -> None:
    """Those that came from the labels topic. Their rules act at once, and each incident is marked when it comes."""
    if awaited := state.decisions.awaited():
        with deciding(state):
            oldest = time.time() - AWAITED_SECONDS
            done = [subject for subject, since in awaited.items() if since < oldest or state.incidents.get(subject)]
            apply_decisions(state, list(awaited))
            if done:
                state.decisions.stop_awaiting(done)
