"""Bring the rules and the incidents into line with the decisions that stand."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from hullwatch.store.database import locked
from hullwatch.store.state import State


def deciding(state: State) -> AbstractContextManager[None]:
    """A lock of its own, since a decision changes both databases."""
    return locked(state.path / "decisions.lock")


def apply_decisions(state: State, subjects: Sequence[str]) -> None:
    """Call while `deciding`. It may be repeated."""
    standing, incidents = state.decisions.standing(subjects), state.incidents
    rules, stored = {each.id: each.rule for each in standing.values() if each.rule}, incidents.rules()
    ended = (state.decisions.ids_on(subjects) - rules.keys()) & {rule.id for rule in stored}
    if (added := [rule for rule in rules.values() if rule not in stored]) or ended:
        incidents.change_rules(added, list(ended))
    incidents.follow_decisions(subjects)


def apply_adopted_decisions(state: State) -> None:
    """Those that came from the labels topic. An incident that is not here yet finds its decision when it is stored."""
    if subjects := state.decisions.unapplied():
        with deciding(state):
            apply_decisions(state, subjects)
            state.incidents.follow_rules([rule for rule in state.incidents.rules() if rule.id in subjects], subjects)
            state.decisions.mark_applied(subjects)
