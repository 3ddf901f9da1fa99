"""Which incident each record of a batch goes to, and which records several incidents hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.scorer import DIGITS

MAX_HOURS = 64
MAX_OVERLAPS = 64
"""For one finding. Beyond that the smaller half is forgotten."""


@dataclass(frozen=True)
class Held:
    """The records that one reading's findings hold. Each array has a value for each."""

    findings: list[Finding]
    rows: Ints
    codes: Ints
    """Places in `findings`."""
    evidence: Floats
    support: Floats
    was_raised: Bools
    """Whether its finding was of medium severity before this batch."""


def note_overlaps(held: Sequence[Held], incidents: Categorical, count: int) -> None:
    """`incidents` has the incident of each of the findings, in their order. The batch has `count` records."""
    holders, first = np.zeros((len(held), count), np.int32), 0
    for layer, each in zip(holders, held, strict=True):
        layer[each.rows], first = incidents.codes[first + each.codes], first + len(each.findings)
        for finding, added in zip(each.findings, np.bincount(each.codes, each.support).tolist(), strict=True):
            finding.support = round(finding.support + added, DIGITS)
    contested = ((holders != holders.max(axis=0)) & (holders != 0)).any(axis=0)
    if not len(rows := np.flatnonzero(contested)):
        return
    distinct = np.sort(holders[:, rows], axis=0)
    distinct[1:][distinct[1:] == distinct[:-1]] = 0
    for own, each in zip(holders, held, strict=True):
        places = np.flatnonzero(contested[each.rows] & (each.support > 0))
        others = distinct[:, np.searchsorted(rows, each.rows[places])]
        layers, columns = np.nonzero((others != 0) & (others != own[each.rows[places]]))
        pairs = each.codes[places[columns]].astype(np.int64) * len(incidents.values) + others[layers, columns]
        pairs, inverse = np.unique(pairs, return_inverse=True)
        for pair, shared in zip(
            pairs.tolist(), np.bincount(inverse, each.support[places[columns]]).tolist(), strict=True
        ):
            code, other = divmod(pair, len(incidents.values))
            finding, id_ = each.findings[code], incidents.values[other]
            finding.overlaps = finding.overlaps | {id_: round(finding.overlaps.get(id_, 0) + shared, DIGITS)}
            if len(finding.overlaps) > MAX_OVERLAPS:
                finding.overlaps = dict(Counter(finding.overlaps).most_common(MAX_OVERLAPS // 2))


def note_hours(held: Held, times: Floats) -> None:
    """`times` are those of the held records."""
    active = held.support > 0
    hours, places = np.unique(np.floor(times[active] / 3600).astype(int), return_inverse=True)
    pairs, codes = np.unique(held.codes[active] * len(hours) + places, return_inverse=True)
    known = hours.tolist()
    for pair, added in zip(pairs.tolist(), np.bincount(codes, held.support[active]).tolist(), strict=True):
        code, hour = pair // len(known), known[pair % len(known)]
        finding = held.findings[code]
        hours = finding.hours | {hour: round(finding.hours.get(hour, 0) + added, DIGITS)}
        finding.hours = hours if len(hours) <= MAX_HOURS else dict(sorted(hours.items())[1:])


def running_maxima(values: Floats, groups: Ints, rows: Ints) -> Floats:
    """Each group's highest value so far, in the order of the rows.

    >>> running_maxima(np.array([2.0, 5.0, 1.0, 3.0]), np.array([0, 1, 0, 0]), np.arange(4)).tolist()
    [2.0, 5.0, 2.0, 3.0]
    """
    return _running_maxima(values, groups.astype(np.int64), rows, rows.argsort(kind="stable"), int(groups.max()) + 1)


@compiled
def _running_maxima(values: Floats, groups: Ints, rows: Ints, order: Ints, group_count: int) -> Floats:
    highest, running, first = np.full(group_count, -np.inf), np.empty(len(values)), 0
    for end, place in enumerate(order, 1):
        highest[groups[place]] = max(highest[groups[place]], values[place])
        while first < end and (end == len(order) or rows[order[end]] != rows[place]):  # A row's values count together.
            running[order[first]], first = highest[groups[order[first]]], first + 1
    return running


def winners(rows: Ints, risks: Floats, evidence: Floats) -> Ints:
    """For each distinct row, the place of its highest risk; among equals, of its strongest and then first finding."""
    best = _best(rows.astype(np.int64), risks, evidence, np.full(rows.max() + 1, -1))
    return np.asarray(best[best >= 0])


@compiled
def _best(rows: Ints, risks: Floats, evidence: Floats, best: Ints) -> Ints:
    for place, row in enumerate(rows):
        rival = best[row]
        if (
            rival < 0
            or risks[place] > risks[rival]
            or (risks[place] == risks[rival] and evidence[place] > evidence[rival])
        ):
            best[row] = place
    return best
