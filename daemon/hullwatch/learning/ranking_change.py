"""How a model's ranking differs from its parent's, for the record of versions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hullwatch.model.ranking import Ranking

if TYPE_CHECKING:  # Opening a state folder should not import the learner.
    from hullwatch.learning.jobs import Job

MAX_NAMED = 20


@dataclass(frozen=True)
class Shared:
    """Something that decided incidents have in common, such as `domain:example.com`."""

    value: str
    dismissed: int
    confirmed: int


@dataclass(frozen=True)
class RankingChange:
    alone: bool = False
    """Whether the rest of the model is its parent's."""
    learned: int = 0
    forgotten: int = 0
    """Each counts decisions."""
    decisions: tuple[str, ...] = ()
    shared: tuple[Shared, ...] = ()
    indicators: tuple[str, ...] = ()
    """Some of what is new."""


def ranking_change(job: "Job") -> RankingChange:
    before, now = job.current.ranking if job.current else Ranking(), job.ranking
    known, taught, shared = before.decisions(), now.decisions(), []
    for key, machine in now.machines.items():
        if machine != before.machines.get(key):
            confirmed = sum(each.is_attack for each in machine.examples)
            shared.append(Shared(key.partition("|")[2], len(machine.examples) - confirmed, confirmed))
    return RankingChange(
        job.ranks_only,
        len(taught - known),
        len(known - taught),
        tuple(sorted(taught - known)[-MAX_NAMED:]),
        tuple(shared[:MAX_NAMED]),
        tuple(sorted(now.controllers.keys() - before.controllers.keys())[:MAX_NAMED]),
    )
