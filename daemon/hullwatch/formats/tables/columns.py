"""Named columns to rows, whether they come from delimited text or from Parquet."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hullwatch.data.arrays import Bools, Ids, Ints
from hullwatch.formats.json.envelopes import ambiguous
from hullwatch.formats.schema.arrow_arrays import Array
from hullwatch.formats.schema.cells import Cells
from hullwatch.formats.schema.fields import Fault, lacking, locate
from hullwatch.formats.schema.logs import Match, find_logs
from hullwatch.formats.schema.rows import Parsed, Rows, is_unset
from hullwatch.formats.tables.table import Table

ROW_NUMBER = re.compile(r"\d{1,9}(?:[.,]0+)?")
MOST_ABSENT = 0.1
"""The share of a pipeline's features that a table may lack, and still be taken for one of its tables."""
NO_VALUES = Fault("missing_features", "The row has no values. Fill it in or remove it.")


def logs_in(format: Table, names: Sequence[str]) -> list[Match] | str:
    """The logs whose rows a table with these names may hold, or else the kind of record that it holds instead."""
    matches, path = find_logs(format.logs, names), format.pipeline.records.envelope
    matches = [match for match in matches if (match.path or ".") == path] or matches
    most_absent = int(MOST_ABSENT * len(format.log.required))
    if not matches and most_absent and len(format.log.missing(names)) <= most_absent:
        return [Match(format.log, "", locate(format.log.fields, names))]
    if not matches and not format.other_kind(dict.fromkeys(names)):
        raise lacking(format.log.missing(names), "The header")
    ranked = sorted(matches, key=lambda match: (format.logs.index(match.log), -len(match.places)))
    return ranked or format.other_kind(dict.fromkeys(names))


def wanted(matches: Sequence[Match]) -> list[int]:
    return sorted({at for match in matches for places in match.places.values() for at in places})


def read_columns(
    format: Table,
    matches: Sequence[Match],
    arrays: Mapping[int, Array],
    places: Ints,
    new_cells: Callable[[], Cells],
    text_at: Callable[[int], bytes],
    parsed: Parsed,
    source: str = "",
) -> None:
    """Give each row to the first log that it fits."""
    left, kinds = np.ones(len(places), bool), None
    for match in matches:
        log, cells = match.log, new_cells()
        best = next(each for each in matches if each.log is log)
        if match is not best:
            continue
        columns = cells.columns(log, {field: [arrays[at] for at in ats] for field, ats in match.places.items()})
        for rival in (each for each in matches if each.log is log and each is not match):
            cells.refuse(_differ(match, rival, arrays, new_cells), ambiguous(match.path, rival.path))
        empty = np.logical_and.reduce([is_unset(columns[field.name]) for field in log.required])
        marked = np.logical_or.reduce([~is_unset(columns[name]) for name in log.marks]) if log.marks else ~empty
        if log is format.log:
            cells.refuse(empty, NO_VALUES)
            marked |= ~cells.sound()
            _forget_row_numbers(columns[format.id])
            kinds = columns[log.tag[0]] if log.tag else None
        else:
            marked = (marked | (len(matches) == 1)) & cells.sound() & ~is_unset(columns[log.required[-1].name])
        claimed = left & marked & log.is_tagged(columns)
        left &= ~claimed
        if faulty := [row for row in cells.faults if claimed[row]]:
            labels = format.labels(columns)
            parsed.rejects += (cells.faults[row].reject(int(places[row]), text_at(row), labels[row]) for row in faulty)
        absent = {field.name: np.ones(len(places), bool) for field in log.fields if field not in match.places}
        rows, kept = Rows(columns, places, absent), claimed & cells.sound()
        parsed.add(log, rows if kept.all() else rows.take(kept), source or match.path)
    if kinds is not None and (tag := format.log.tag):
        parsed.others.update(kinds[left].apply(lambda kind: format.other_kind({tag[0]: kind}) or "other records"))
    elif left.any():
        parsed.others["other records" if len(matches) > 1 else matches[0].log.name] += int(left.sum())


def _differ(match: Match, rival: Match, arrays: Mapping[int, Array], new_cells: Callable[[], Cells]) -> Bools:
    """The rows in which two readings of a log name different addresses or categories."""
    shared = [field for field in match.log.required if not field.is_numeric] or match.log.required
    one, other = (
        new_cells().columns(match.log, {field: [arrays[each.places[field][0]]] for field in shared})
        for each in (match, rival)
    )
    pairs = [(one[field.name], other[field.name]) for field in shared]
    return np.asarray(np.any([np.not_equal(a.tolist(), b.tolist()) & ~is_unset(b) for a, b in pairs], axis=0))


def _forget_row_numbers(ids: Ids) -> None:
    """Every file counts its rows from the start again, so a row's number names no connection."""
    short = np.flatnonzero((ids < ":") & (ids >= "0"))
    ids[short[[bool(ROW_NUMBER.fullmatch(id)) for id in ids[short].tolist()]]] = ""
