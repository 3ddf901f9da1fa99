"""Train the ranking on the decisions that stand. It follows from them alone, so an undo restores it exactly."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from hullwatch.data.snapshot import Controller, Example, Snapshot
from hullwatch.detectors.verdicts import LEARNED
from hullwatch.model.ranking import ENDS, MIN_DISMISSALS, OWNED, Machine, Ranking, have_shape, kernel, key_of
from hullwatch.svm.offset_svm import fit_offset

ATTACK_MARGIN, DISMISSAL_MARGIN, C = 3.0, 5.0, 8.0
"""In nats: how far beyond medium a decision puts its incident, and the most that one decision can move it."""
MAX_DISMISSALS = 100
"""Of those that share one thing, the latest so many count."""


def fit_ranking(examples: Sequence[Example]) -> Ranking:
    """`examples` has the oldest first."""
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        for shared in set(example.snapshot.shares):
            groups[key_of(example.snapshot, shared)].append(example)
    machines = {key: machine for key, group in sorted(groups.items()) if (machine := _machine(group))}
    confirmed = frozenset(example.snapshot.incident for example in examples if example.is_attack)
    taught = [each for each in examples if not each.is_set_aside]
    ends = (shared for each in examples if each.is_attack for shared in each.snapshot.shares)
    hostile = frozenset(shared for shared in ends if shared.startswith(ENDS))
    return Ranking(machines, controllers_of(taught), confirmed, *_naming(taught), hostile)


def _naming(examples: Sequence[Example]) -> tuple[dict[str, tuple[Snapshot, ...]], frozenset[str], frozenset[str]]:
    """`Ranking.beacons`, `channel_classes` and `lookalikes`."""
    beacons, mixed = defaultdict[str, list[Snapshot]](list), set[str]()
    for example in (each for each in examples if each.is_attack):
        snapshot = example.snapshot
        if snapshot.period:
            beacons[example.class_].append(snapshot)
        if snapshot.source != LEARNED.source and not (snapshot.period and snapshot.shares):
            mixed.add(example.class_)
    confirmed = [each.snapshot for each in examples if each.is_attack and each.snapshot.sent]
    dismissed = [each.snapshot for each in examples if not each.is_attack]
    alike = compress(dismissed, have_shape(dismissed, confirmed))
    lookalikes = frozenset(shared for each in alike for shared in each.shares if shared.startswith(OWNED))
    return (
        {class_: tuple(own) for class_, own in beacons.items()},
        frozenset(beacons.keys() - mixed),
        lookalikes.difference(*(each.shares for each in confirmed)),
    )


def _machine(group: list[Example]) -> Machine | None:
    attacks, dismissals = ([each for each in group if each.is_attack == side] for side in (True, False))
    if not attacks and len(dismissals) < MIN_DISMISSALS:
        return None
    kept = [*attacks, *dismissals[-MAX_DISMISSALS:]]
    coefficients = np.zeros(len(kept))
    if taught := [at for at, each in enumerate(kept) if not each.is_set_aside]:
        snapshots, y = [kept[at].snapshot for at in taught], np.where([kept[at].is_attack for at in taught], 1, -1)
        prior = np.array([each.evidence for each in snapshots])
        margins = np.where(y > 0, ATTACK_MARGIN, DISMISSAL_MARGIN)
        coefficients[taught] = fit_offset(kernel(snapshots, snapshots), y, prior, margins, C)
    return Machine(tuple(kept), tuple(coefficients.round(4).tolist()))


def controllers_of(examples: Sequence[Example]) -> dict[str, Controller]:
    """What was dismissed more often than it was confirmed is no indicator."""
    votes, found = Counter[str](), dict[str, Controller]()
    for example in examples:
        snapshot = example.snapshot
        for indicator in snapshot.indicators:
            votes[indicator] += 1 if example.is_attack else -1
            if example.is_attack:
                found[indicator] = Controller(snapshot.incident, snapshot.host, snapshot.end)
    return {indicator: controller for indicator, controller in sorted(found.items()) if votes[indicator] >= 0}
