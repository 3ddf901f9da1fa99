"""Train the ranking on the decisions that stand. It follows from them alone, so an undo restores it exactly."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from hullwatch.data.snapshot import Controller, Example
from hullwatch.model.ranking import MIN_DISMISSALS, Machine, Ranking, kernel, key_of
from hullwatch.svm.offset_svm import fit_offset

MARGIN, C = 3.0, 8.0
"""In nats: how far beyond medium a decision puts its incident, and the most that one decision can move it."""
MAX_DISMISSALS = 100
"""Of those that share one thing, the latest so many count."""


def fit_ranking(examples: Sequence[Example]) -> Ranking:
    """`examples` has the oldest first."""
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        for shared in example.snapshot.shares:
            groups[key_of(example.snapshot, shared)].append(example)
    machines = {key: machine for key, group in sorted(groups.items()) if (machine := _machine(group))}
    attacks = [example.snapshot for example in examples if example.is_attack]
    return Ranking(machines, _controllers(examples), frozenset(each.incident for each in attacks if each.shares))


def _machine(group: list[Example]) -> Machine | None:
    attacks, dismissals = ([each for each in group if each.is_attack == side] for side in (True, False))
    if not attacks and len(dismissals) < MIN_DISMISSALS:
        return None
    kept = [*attacks, *dismissals[-MAX_DISMISSALS:]]
    snapshots, y = [each.snapshot for each in kept], np.array([1.0 if each.is_attack else -1.0 for each in kept])
    coefficients = fit_offset(
        kernel(snapshots, snapshots), y, np.array([each.evidence for each in snapshots]), MARGIN, C
    )
    return Machine(tuple(kept), tuple(coefficients.round(4).tolist()))


def _controllers(examples: Sequence[Example]) -> dict[str, Controller]:
    """What was dismissed more often than it was confirmed is no indicator."""
    votes, found = Counter[str](), dict[str, Controller]()
    for example in examples:
        snapshot = example.snapshot
        for indicator in snapshot.indicators:
            votes[indicator] += 1 if example.is_attack else -1
            if example.is_attack:
                found[indicator] = Controller(snapshot.incident, snapshot.host, snapshot.end)
    return {indicator: controller for indicator, controller in sorted(found.items()) if votes[indicator] >= 0}
