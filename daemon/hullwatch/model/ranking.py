"""What decisions have taught about incidents: an SVM that moves the prior's evidence, and the confirmed controllers.

Its kernel is zero between incidents that share nothing, so it falls apart into one small SVM for each thing that is
shared, such as a domain. Within one, the kernel is Gaussian in the period, sizes, count and signs.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.snapshot import Controller, Example, Snapshot

PERIOD_WIDTH, SIZE_WIDTH, COUNT_WIDTH, SIGN_WIDTH = 0.3, 1.5, 4.0, 4.0
"""The kernel's: in factors of e for the first three, and in nats."""
MIN_SIMILARITY = 0.5
"""A decision is about an incident only if the kernel between them reaches this."""
MIN_DISMISSALS = 2
"""Lowering takes so many, and so many for each confirmation that is about the incident too."""
MAX_RAISE = 4.0
MAX_NEW_SIGN = 2.0
"""In nats. A dismissal says nothing of a heavier sign that it lacked, such as a program written to another host."""
MAX_SHAPE_FACTOR = 2.5
"""By which a beacon's period or sizes may differ from a confirmed one's, and it still take that one's name."""
OWNED = ("domain:", "certificate:")
"""What belongs to the other end. Anyone can have its port, its client software or its signature."""
ENDS = (*OWNED, "address:")
PROGRAM_TRAITS = ("client:", "port:")
"""What a program keeps when it moves to another server."""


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
    similarity: float
    """To the nearest."""


class Ranking(Struct, frozen=True):
    """With no decisions it is empty, and leaves the prior as it is."""

    machines: dict[str, Machine] = {}
    """By `key_of` what their examples share."""
    controllers: dict[str, Controller] = {}
    """By indicator."""
    confirmed: frozenset[str] = frozenset()
    """The incidents that nothing may lower, however they change."""
    beacons: dict[str, tuple[Snapshot, ...]] = {}
    """Those that were confirmed, by class."""
    channel_classes: frozenset[str] = frozenset()
    """The classes whose confirmed behaviours were all beacons to one destination."""
    lookalikes: frozenset[str] = frozenset()
    """The domains and certificates of dismissed incidents that had the shape of a confirmed one."""
    hostile: frozenset[str] = frozenset()
    """The domains, certificates and addresses of confirmed incidents."""

    @property
    def can_lower(self) -> bool:
        return any(min(machine.coefficients) < 0 for machine in self.machines.values())

    def decisions(self) -> set[str]:
        return {example.decision for machine in self.machines.values() for example in machine.examples}

    def changed_shares(self, other: "Ranking") -> set[str]:
        """Those whose SVMs differ between the two."""
        keys = (key for key in self.machines | other.machines if self.machines.get(key) != other.machines.get(key))
        return {key.partition("|")[2] for key in keys}

    def judge(self, snapshot: Snapshot) -> Lesson | None:
        """It lowers only what several dismissals are about, and what lies nearer to one of them than to any attack.

        What has only its port, software or signature is further off than what has its other end.
        """
        by_end = self._judge(snapshot, [shared for shared in snapshot.shares if shared.startswith(ENDS)])
        if by_end or (lesson := self._judge(snapshot, snapshot.shares)) is None:
            return by_end
        return lesson if lesson.shift > 0 or self.hostile.isdisjoint(snapshot.shares) else None

    def _judge(self, snapshot: Snapshot, shares: Sequence[str]) -> Lesson | None:
        lessons, attacks, to_attack, to_harmless = list[Lesson](), set[str](), 0.0, 0.0
        for shared in shares:
            if (machine := self.machines.get(key_of(snapshot, shared))) is None:
                continue
            row = kernel([snapshot], [example.snapshot for example in machine.examples])[0]
            is_attack = np.array([example.is_attack for example in machine.examples])
            to_attack = max(to_attack, row[is_attack].max(initial=0))
            to_harmless = max(to_harmless, row[~is_attack].max(initial=0))
            shift, nearest = float(row @ machine.coefficients), np.argsort(-row, kind="stable")
            near = nearest[row[nearest] >= MIN_SIMILARITY].tolist()
            attacks |= {machine.examples[at].snapshot.incident for at in near if is_attack[at]}
            like = [at for at in near if _supports(machine.examples[at], snapshot, shared, shift)]
            if shift and like:
                examples = tuple(machine.examples[at] for at in like)
                lessons.append(
                    Lesson(min(shift, MAX_RAISE), examples, _in_common(snapshot, examples[0]), float(row[like[0]]))
                )
        if to_attack >= to_harmless or snapshot.incident in self.confirmed:
            lessons = [each for each in lessons if each.shift > 0]
        else:
            least = MIN_DISMISSALS * max(len(attacks), 1)
            lessons = [each for each in lessons if each.shift < 0 and each.similarity > to_attack]
            lessons = [each for each in lessons if len(each.like) >= least and not _stands_out(snapshot, each.like)]
        return max(lessons, key=lambda lesson: abs(lesson.shift), default=None)

    def allows_name(self, snapshot: Snapshot, class_: str) -> bool:
        """The connection SVMs name single connections generously. A whole channel is held to a closer likeness.

        It has a confirmed beacon's shape, and something else of it too, unless neither has a trait to tell them apart.
        """
        if snapshot.incident in self.confirmed:
            return True
        if not self.lookalikes.isdisjoint(snapshot.shares):
            return False
        if class_ not in (self.beacons if snapshot.period else self.channel_classes):
            return True
        own, has_traits = set(snapshot.shares), _has_traits(snapshot)
        kin = [each for each in self.beacons[class_] if own & set(each.shares) or not (has_traits or _has_traits(each))]
        return bool(have_shape([snapshot], kin)[0])

    def judge_verdicts(self, snapshot: Snapshot, sources: Iterable[str]) -> Lesson | None:
        """Of connections that only have an attack's shape: whether their other end's behaviours were all dismissed."""
        shares = tuple(shared for shared in snapshot.shares if shared.startswith(OWNED))
        machines = filter(None, (self.machines.get(f"{source}|{shared}") for source in sources for shared in shares))
        like = tuple({each.snapshot.incident: each for machine in machines for each in machine.examples}.values())
        if any(each.is_attack for each in like) or snapshot.incident in self.confirmed:
            return None
        if len(like := tuple(each for each in like if each.snapshot.role == snapshot.role)) < MIN_DISMISSALS:
            return None
        return None if _stands_out(snapshot, like, OWNED) else Lesson(-inf, like, _in_common(snapshot, like[0]), 1.0)


def _has_traits(snapshot: Snapshot) -> bool:
    return any(shared.startswith(PROGRAM_TRAITS) for shared in snapshot.shares)


def _in_common(snapshot: Snapshot, example: Example) -> tuple[str, ...]:
    return tuple(shared for shared in snapshot.shares if shared in example.snapshot.shares)


def _supports(example: Example, snapshot: Snapshot, shared: str, shift: float) -> bool:
    """A dismissal says nothing of a behaviour, a signature or a heavy sign that it lacked, nor of another role."""
    if shift > 0:
        return example.is_attack and not example.is_set_aside
    dismissed = example.snapshot
    # Unrelated programs get one fingerprint from one library. Where there was a name, that is what was dismissed.
    if shared.startswith("client:") and any(each.startswith("domain:") for each in dismissed.shares):
        return False
    if any(weight > MAX_NEW_SIGN and name not in dismissed.signs for name, weight in snapshot.signs.items()):
        return False
    return not example.is_attack and snapshot.role == dismissed.role and set(snapshot.grounds) <= set(dismissed.grounds)


def _stands_out(snapshot: Snapshot, dismissals: Sequence[Example], kinds: tuple[str, ...] = ("",)) -> bool:
    """Whether it lacks something that the habit always has, as one that copies its port but not its certificate."""
    theirs = (shared for each in dismissals for shared in each.snapshot.shares if shared.startswith(kinds))
    counts = Counter(shared for shared in theirs if shared not in snapshot.shares)
    return any(count >= MIN_DISMISSALS > len(dismissals) - count for count in counts.values())


def have_shape(snapshots: Sequence[Snapshot], others: Sequence[Snapshot]) -> Bools:
    """Which are near one of the others. Those with no period are judged by their sizes."""
    own, shapes = (
        np.log1p([(each.period, each.sent, each.received) for each in some]).reshape(-1, 3)
        for some in (snapshots, others)
    )
    found, ignored = np.zeros(len(own), bool), (own == 0) & (True, False, False)
    for shape in shapes:
        found[~found] = ((np.abs(own[~found] - shape) <= np.log(MAX_SHAPE_FACTOR)) | ignored[~found]).all(axis=1)
    return found


def key_of(snapshot: Snapshot, shared: str) -> str:
    """A dismissed heartbeat says nothing of an upload to the same place."""
    return f"{snapshot.source}|{shared}"


def kernel(some: Sequence[Snapshot], others: Sequence[Snapshot]) -> Floats:
    names = sorted({name for snapshot in (*some, *others) for name in snapshot.signs})
    X, Y = (_points(snapshots, names) for snapshots in (some, others))
    squares = (X**2).sum(axis=1)[:, None] + (Y**2).sum(axis=1) - 2 * X @ Y.T
    return np.asarray(np.exp(-squares.round(9).clip(min=0) / 2))


def _points(snapshots: Sequence[Snapshot], names: Sequence[str]) -> Floats:
    shapes = np.log1p([(each.period, each.sent, each.received, each.connections) for each in snapshots])
    signs = np.array([[each.signs.get(name, 0.0) for name in names] for each in snapshots])
    return np.hstack([shapes / (PERIOD_WIDTH, SIZE_WIDTH, SIZE_WIDTH, COUNT_WIDTH), signs / SIGN_WIDTH])
