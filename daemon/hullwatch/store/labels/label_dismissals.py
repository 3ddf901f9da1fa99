"""Normal labels on a behaviour's connections dismiss it on its channel, for as long as they stand.

The SVMs learn from such labels, but a behaviour does not ask the SVMs.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.rule import Rule
from hullwatch.incidents.scopes import dismissal
from hullwatch.incidents.summary import summarise
from hullwatch.store.labels.label_log import standing
from hullwatch.store.state import State

LEAST_LABELS = 3
"""One or two may be a slip, unless the finding has no more connections."""
MAJORITY = 2 / 3
NOTE = "Follows from normal labels. Retract them to end it."


def current_dismissals(state: State, find: Callable[[Collection[str]], Iterable[Finding]] | None = None) -> list[Rule]:
    """The analysts' rules, and those that follow from the labels. `find` gives findings by id, if not the store's."""
    stored, votes = state.incidents.rules(), _normal_votes(state)
    rules = [rule for rule in stored if not rule.labelled_finding or rule.labelled_finding in votes]
    if new := votes.keys() - {rule.labelled_finding for rule in rules}:
        for finding in (find or state.incidents.findings_by_id)(sorted(new)):
            count, time = votes[finding.id]
            if count >= min(LEAST_LABELS, finding.connections):
                alone = summarise(finding.incident, [finding], None)
                rule = replace(dismissal(f"labels-{finding.id}", "channel", alone, [finding]), note=NOTE, time=time)
                rules.append(replace(rule, labelled_finding=finding.id, labels=min(count, LEAST_LABELS)))
    return [rule for rule in rules if not rule.labelled_finding or votes[rule.labelled_finding][0] >= rule.labels]


def store_label_dismissals(state: State) -> None:
    """For the state folder that holds the labels."""
    state.incidents.replace_rules(state.incidents.rules(), current_dismissals(state))


def _normal_votes(state: State) -> dict[str, tuple[int, float]]:
    """For each finding whose labels mostly say normal: how many do, and when the last came.

    A decision's labels are left out, since it has a rule of its own, with the scope and the end that were chosen.
    """
    findings = state.labels.records.findings_with(NORMAL)
    labels = [label for label in standing(state.labels.rows(list(findings))).values() if label.live]
    decisions, totals = state.decisions, Counter(findings[label.id] for label in labels)
    decided = {batch for batch in {label.batch for label in labels} if decisions.get(batch)}
    votes: dict[str, tuple[int, float]] = {}
    for label in labels:
        if label.class_ == NORMAL and label.batch not in decided:
            votes[findings[label.id]] = votes.get(findings[label.id], (0, 0.0))[0] + 1, label.time
    return {finding: vote for finding, vote in votes.items() if vote[0] >= MAJORITY * totals[finding]}
