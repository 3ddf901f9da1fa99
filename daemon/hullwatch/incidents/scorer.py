"""From signs to evidence, and from evidence to risk. Every weight is the model's, or else the prior."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import log1p
from typing import Any, TypeAlias

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.detectors.detector import Detector, Reading
from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import Observed, Sign
from hullwatch.text import byte_size, duration

Weights: TypeAlias = Mapping[str, float]
ROUTINE = Sign(
    "routine", -3.5, doubt="It has happened at about {hour:02d}:00 UTC on {0:.0f} days, as a scheduled job does."
)
CHANGED = Sign(
    "changed_routine", 1.0, "It used to happen at about {hour:02d}:00 UTC, and has now changed its hour or grown."
)
SIGNS = (ROUTINE, CHANGED, *(sign for each in DETECTORS.values() for sign in (each.base, *each.signs)))
PRIOR: Weights = {sign.name: sign.weight for sign in SIGNS}
RISK_SCALE = 4.0
"""The evidence that takes a risk from medium to high."""
DIGITS = 4
FACT = re.compile(r"\{[a-z]")


def risk_of(evidence: Any) -> Any:
    """Evidence, in nats, on a scale from 0 to 100. Below zero it never rounds up to medium.

    >>> risk_of(np.array([-2, -0.001, 0, 4, 9])).tolist()
    [37.7, 49.9, 50.0, 73.1, 90.4]
    """
    return np.floor(1000 / (1 + np.exp(-evidence / RISK_SCALE))) / 10


def evidence_of(weights: Weights, detector: Detector, reading: Reading) -> Floats:
    """For every record of the batch. Where the detector has nothing to say it is minus infinity."""
    rows, evidence = reading.profiles.at.rows, np.full(len(reading.profiles.keys), -np.inf)
    judged = reading.profiles.traffic.logs.of(*detector.logs)
    if len(rows := rows[(judged if reading.where is None else judged & reading.where)[rows]]):
        deque(_terms(weights, reading, rows, total := np.full(len(rows), weights[detector.base.name])), 0)
        evidence[rows] = total.round(DIGITS)
    return evidence


def signs_at(weights: Weights, detector: Detector, reading: Reading, rows: Ints) -> list[tuple[WeighedSign, ...]]:
    """At each of these records: the signs that show, the largest first. Their weights add up to the evidence."""
    base = weights[detector.base.name]
    found = [[weighed(detector.base, 1, base, {})] * bool(base) for _ in rows]
    measures = {name: list(map(_Number, column[rows].tolist())) for name, column in reading.measures.items()}
    columns = measures | {"note": [""] * len(rows) if reading.notes is None else reading.notes[rows].tolist()}
    facts = [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    for each, terms in _terms(weights, reading, rows, np.full(len(rows), base)):
        sign, needs_facts = each.sign, bool(FACT.search(each.sign.reason + each.sign.doubt))
        for i, (value, added) in enumerate(zip(each.value[rows].tolist(), terms.tolist(), strict=True)):
            if added or (sign.is_ceiling and value):
                found[i].append(weighed(sign, value, added, facts[i]) if needs_facts else _plain(sign, value, added))
    return [tuple(sorted(signs, key=lambda sign: -abs(sign.weight))) for signs in found]


def peer_signs(weights: Weights, finding: Finding) -> tuple[WeighedSign, ...]:
    if not finding.peers or (sign := DETECTORS[finding.kind].peers) is None:
        return ()
    return (_plain(sign, finding.peers + 1, weights[sign.name] * log1p(finding.peers)),)


def weighed(sign: Sign, value: float, added: float, facts: Mapping[str, object]) -> WeighedSign:
    text = (sign.reason if added > 0 else sign.doubt).format(_Number(value), **facts)
    return WeighedSign(sign.name, round(float(value), DIGITS), round(added, DIGITS), text)


@lru_cache(1 << 12)
def _plain(sign: Sign, value: float, added: float) -> WeighedSign:
    """A sign whose sentence has no other facts. Most are the same in many findings, and in many batches."""
    return weighed(sign, value, added, {})


def _terms(weights: Weights, reading: Reading, rows: Ints, total: Floats) -> Iterator[tuple[Observed, Floats]]:
    """Add each sign to `total`, and give what it adds. A ceiling comes last, and takes off what lies above it."""
    for each in sorted(reading.signs, key=lambda each: each.sign.is_ceiling):
        weight, strength = weights[each.sign.name], each.strength[rows]
        if each.sign.is_ceiling or strength.dtype != bool or strength.any():
            added = np.minimum(weight - total, 0) * (strength != 0) if each.sign.is_ceiling else weight * strength
            total += added
            yield each, added


class _Number(float):
    def __format__(self, spec: str) -> str:
        if spec in ("duration", "period"):
            return duration(float(self), short=spec == "period")
        return byte_size(float(self)) if spec == "bytes" else super().__format__(spec)
