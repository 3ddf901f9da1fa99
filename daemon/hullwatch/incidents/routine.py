"""What a host does at the same hour each day is routine. That speaks for it, and is no acquittal."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.signs import BACKGROUND
from hullwatch.incidents.scorer import CHANGED, ROUTINE, Weights, weighed

MIN_SHARE = 0.15
"""An hour with less than this share of the usual busy hour's activity is quiet."""
MIN_SPELLS, MAX_SPELL_HOURS, SLACK_HOURS = 3, 8, 1
MAX_GROWTH = 3.0


class Spell(NamedTuple):
    first: int
    last: int
    activity: float


def routine_signs(weights: Weights, findings: Iterable[Finding], evidence: float) -> tuple[WeighedSign, ...]:
    """Of an incident's findings of one kind, the strongest of which has this evidence."""
    hours = Counter[int]()
    for finding in findings:
        hours.update(finding.hours)
    if len(hours) < MIN_SPELLS or evidence <= BACKGROUND:
        return ()
    spells = _spells(hours)
    facts = {"hour": spells[0].first % 24}
    if _is_daily(spells):
        return (weighed(ROUTINE, len(spells), max(weights[ROUTINE.name], BACKGROUND - evidence), facts),)
    return (weighed(CHANGED, len(spells), weights[CHANGED.name], facts),) if _is_daily(spells[:-1]) else ()


def _spells(hours: Counter[int]) -> list[Spell]:
    least, spells = MIN_SHARE * sorted(hours.values())[-MIN_SPELLS], list[Spell]()
    for hour, activity in sorted(hours.items()):
        if activity >= least and spells and hour - spells[-1].last <= 1:
            spells[-1] = Spell(spells[-1].first, hour, spells[-1].activity + activity)
        elif activity >= least:
            spells.append(Spell(hour, hour, activity))
    return spells


def _is_daily(spells: list[Spell]) -> bool:
    return (
        len(spells) >= MIN_SPELLS
        and all(spell.last - spell.first < MAX_SPELL_HOURS for spell in spells)
        and all(abs((later.first - earlier.first + 12) % 24 - 12) <= SLACK_HOURS for earlier, later in pairwise(spells))
        and spells[-1].activity <= MAX_GROWTH * median(spell.activity for spell in spells[:-1])
    )
