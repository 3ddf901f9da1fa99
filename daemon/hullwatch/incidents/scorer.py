"""From signs to evidence, and from evidence to risk. Every weight is the model's, or else the prior."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.detectors.detector import Detector, Reading
from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import Sign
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


def risk_of(evidence: Any) -> Any:
    """Evidence, in nats, on a scale from 0 to 100. Below zero it never rounds up to medium.

    >>> risk_of(np.array([-2, -0.001, 0, 4, 9])).tolist()
    [37.7, 49.9, 50.0, 73.1, 90.4]
    """
    return np.floor(1000 / (1 + np.exp(-evidence / RISK_SCALE))) / 10


def evidence_of(weights: Weights, detector: Detector, reading: Reading) -> Floats:
    """For every record of the batch. Where the detector has nothing to say it is minus infinity."""
    taken = reading.profiles.taken
    rows, evidence = (
        np.flatnonzero(taken if reading.where is None else taken & reading.where),
        np.full(len(taken), -np.inf),
    )
    if len(rows):
        evidence[rows] = sum(added for _, _, added in _terms(weights, detector, reading, rows)).round(DIGITS)  # type: ignore[union-attr]
    return evidence


def signs_at(weights: Weights, detector: Detector, reading: Reading, rows: Ints) -> list[tuple[WeighedSign, ...]]:
    """At each of these records: the signs that show, the largest first. Their weights add up to the evidence."""
    terms = [(sign, value.tolist(), added.tolist()) for sign, value, added in _terms(weights, detector, reading, rows)]
    measures = {name: column[rows].tolist() for name, column in reading.measures.items()}
    notes = [""] * len(rows) if reading.notes is None else reading.notes[rows].tolist()
    found = []
    for i, note in enumerate(notes):
        facts = {name: _Number(column[i]) for name, column in measures.items()} | {"note": note}
        shown = (
            weighed(sign, value[i], added[i], facts)
            for sign, value, added in terms
            if added[i] or (sign.is_ceiling and value[i])
        )
        found.append(tuple(sorted(shown, key=lambda sign: -abs(sign.weight))))
    return found


def peer_signs(weights: Weights, finding: Finding) -> tuple[WeighedSign, ...]:
    if not finding.peers or (sign := DETECTORS[finding.kind].peers) is None:
        return ()
    return (weighed(sign, finding.peers + 1, weights[sign.name] * float(np.log1p(finding.peers)), {}),)


def weighed(sign: Sign, value: float, added: float, facts: Mapping[str, object]) -> WeighedSign:
    text = (sign.reason if added > 0 else sign.doubt).format(_Number(value), **facts)
    return WeighedSign(sign.name, round(float(value), DIGITS), round(added, DIGITS), text)


def _terms(weights: Weights, detector: Detector, reading: Reading, rows: Ints) -> Iterator[tuple[Sign, Floats, Floats]]:
    """Each sign with its values, and what it adds. A ceiling comes last, and takes off what lies above it."""
    total = np.full(len(rows), weights[detector.base.name])
    yield detector.base, np.ones(len(rows)), total
    for each in sorted(reading.signs, key=lambda each: each.sign.is_ceiling):
        weight, strength = weights[each.sign.name], each.strength[rows]
        added = np.minimum(weight - total, 0) * (strength != 0) if each.sign.is_ceiling else weight * strength
        total = total + added
        yield each.sign, each.value[rows], added


class _Number(float):
    def __format__(self, spec: str) -> str:
        if spec in ("duration", "period"):
            return duration(float(self), short=spec == "period")
        return byte_size(float(self)) if spec == "bytes" else super().__format__(spec)
