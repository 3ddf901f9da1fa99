"""What decisions have taught about incidents: an SVM that moves the prior's evidence, and the confirmed controllers.

Its kernel is zero between incidents that share nothing, so it falls apart into one small SVM for each thing that is
shared, such as a domain. Within one, the kernel is Gaussian in the period, the sizes and the signs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hullwatch.data.arrays import Floats
from hullwatch.data.snapshot import Controller, Example, Snapshot

PERIOD_WIDTH, SIZE_WIDTH, SIGN_WIDTH = 0.3, 1.5, 4.0
"""The kernel's: in factors of e for the first two, and in nats."""
MIN_SIMILARITY = 0.5
"""A decision is about an incident only if the kernel between them reaches this."""
MIN_DISMISSALS = 2
MAX_RAISE = 4.0


class Machine(Struct, frozen=True):
    examples: tuple[Example, ...]
    coefficients: tuple[float, ...]


class Lesson(NamedTuple):
    """What the ranking makes of one incident."""

    shift: float
    """Of its evidence, in nats."""
    like: tuple[Example, ...]
    """The decisions that are about it, the nearest first."""
    shares: tuple[str, ...]


class Ranking(Struct, frozen=True):
    """With no decisions it is empty, and leaves the prior as it is."""

    machines: dict[str, Machine] = {}
    """By `key_of` what their examples share."""
    controllers: dict[str, Controller] = {}
    """By indicator."""
    confirmed: frozenset[str] = frozenset()

    def decisions(self) -> set[str]:
        return {example.decision for machine in self.machines.values() for example in machine.examples}

    def judge(self, snapshot: Snapshot) -> Lesson | None:
        """It lowers only what several dismissals are about, and what lies nearer to one of them than to any attack."""
        lessons, to_attack, to_harmless = list[Lesson](), 0.0, 0.0
        for shared in snapshot.shares:
            if (machine := self.machines.get(key_of(snapshot, shared))) is None:
                continue
            row = kernel([snapshot], [example.snapshot for example in machine.examples])[0]
            is_attack = np.array([example.is_attack for example in machine.examples])
            to_attack = max(to_attack, row[is_attack].max(initial=0))
            to_harmless = max(to_harmless, row[~is_attack].max(initial=0))
            shift, nearest = float(row @ machine.coefficients), np.argsort(-row, kind="stable")
            like = nearest[(row[nearest] >= MIN_SIMILARITY) & (is_attack[nearest] == (shift > 0))]
            if shift and len(like) >= (1 if shift > 0 else MIN_DISMISSALS):
                lessons.append(Lesson(min(shift, MAX_RAISE), tuple(machine.examples[at] for at in like), (shared,)))
        is_attack_like = to_attack >= to_harmless or snapshot.incident in self.confirmed
        if not (lessons := [lesson for lesson in lessons if (lesson.shift > 0) == is_attack_like]):
            return None
        strongest = max(lessons, key=lambda lesson: abs(lesson.shift))
        return strongest._replace(shares=tuple(shared for lesson in lessons for shared in lesson.shares))


def key_of(snapshot: Snapshot, shared: str) -> str:
    """A dismissed heartbeat says nothing of an upload to the same place."""
    return f"{snapshot.source}|{shared}"


def kernel(some: Sequence[Snapshot], others: Sequence[Snapshot]) -> Floats:
    names = sorted({name for snapshot in (*some, *others) for name in snapshot.signs})
    X, Y = (_points(snapshots, names) for snapshots in (some, others))
    squares = (X**2).sum(axis=1)[:, None] + (Y**2).sum(axis=1) - 2 * X @ Y.T
    return np.asarray(np.exp(-squares.round(9).clip(min=0) / 2))


def _points(snapshots: Sequence[Snapshot], names: Sequence[str]) -> Floats:
    shapes = np.log1p([(each.period, each.sent, each.received) for each in snapshots])
    signs = np.array([[each.signs.get(name, 0.0) for name in names] for each in snapshots])
    return np.hstack([shapes / (PERIOD_WIDTH, SIZE_WIDTH, SIZE_WIDTH), signs / SIGN_WIDTH])
