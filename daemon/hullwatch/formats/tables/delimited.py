"""Delimited lines to rows. PyArrow parses them."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.arrow_arrays import POOL, Array, to_mask, whole
from hullwatch.formats.schema.cells import Cells
from hullwatch.formats.schema.fields import Fault, Field, Kind
from hullwatch.formats.schema.logs import Match
from hullwatch.formats.schema.rows import Parsed
from hullwatch.formats.tables.columns import read_columns, wanted
from hullwatch.formats.tables.layouts import WIDE_GAP, Layout, split
from hullwatch.formats.tables.table import Table

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A fraction to some people, and thousands to others."""
DAY_NUMBER = r"^4\d{4}[.,]\d+$"
"""How a spreadsheet holds a time from 2009 to 2036. As epoch time it would lie in a few hours of 1970."""


def read_rows(format: Table, matches: Sequence[Match], layout: Layout, lines: Lines, parsed: Parsed) -> None:
    """Read lines that each hold one row, with all of its quotes closed."""
    arrays, faults = parse_cells(layout, lines.data, wanted(matches))
    if matches[0].log is format.log:
        for row, fault in faults.items():
            parsed.rejects.append(fault.reject(int(lines.places[row]), lines[row], _label(format, layout, lines[row])))
    elif faults:
        parsed.others[matches[0].log.name] += len(faults)
    if not len(rows := np.delete(np.arange(len(lines)), list(faults))):
        return
    places = matches[0].places.items()
    marks = _decimal_marks((arrays[at] for f, ats in places if f.is_numeric for at in ats if f.kind != "date"), layout)
    uncast: set[Kind] = set(get_args(Kind)) if len(marks) == 2 else {"count"} if layout.delimiter == ";" else set()
    times = [arrays[ats[0]] for field, ats in places if field.kind == "time"] if layout.quote else []
    if any(map(_are_day_numbers, times)):
        fault = Fault("wrong_type", "The times are a spreadsheet's day numbers. Save them as ISO 8601 or epoch time.")
        parsed.rejects += (fault.reject(*line) for line in lines.take(rows))
        return
    cells = partial(Cells, len(rows), partial(_tidy, layout, marks), uncast)
    read_columns(format, matches, arrays, lines.places[rows], cells, lambda row: lines[rows[row]], parsed, layout.path)


def parse_cells(layout: Layout, text: bytes, columns: Iterable[int]) -> tuple[dict[int, Array], dict[int, Fault]]:
    """The columns as text, and the fault of each row with too few or too many cells. The text must be UTF-8."""
    faults = {}

    def misfit(row: Any) -> str:
        cause = f"The row has {row.actual_columns} cells, not {row.expected_columns}. Mend it or remove it."
        faults[row.number - 1] = Fault("malformed", cause)
        return "skip"

    data = text.replace(WIDE_GAP.encode(), layout.delimiter.encode()) if layout.wide_gaps else text
    names, every = list(map(str, columns)), list(map(str, range(len(layout.names))))
    reading = csv.ReadOptions(column_names=every, use_threads=False, block_size=len(data) + 1)
    parsing = csv.ParseOptions(
        delimiter=layout.delimiter,
        quote_char=layout.quote or False,
        newlines_in_values=True,
        invalid_row_handler=misfit,
    )
    converting = csv.ConvertOptions(
        check_utf8=False,
        include_columns=names,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=["", *layout.unset],
        strings_can_be_null=True,
    )
    table = csv.read_csv(pa.BufferReader(data or b"\n"), reading, parsing, converting, POOL)
    return {int(name): whole(table[name]) for name in names}, faults


def _tidy(layout: Layout, marks: str, field: Field, cell: str) -> str:
    text = cell.strip()
    if field.is_traffic and layout.is_zeeks:
        return text.replace("\\\\", "\\")  # Zeek doubles a backslash in TSV, and not in JSON.
    if layout.quote and len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    if not field.is_numeric or layout.delimiter != ";":
        return text
    if GROUPED.fullmatch(text) and (len(marks) == 2 or field.kind == "count"):
        cause = f"{field.name} is {text!r}, which could be a fraction or thousands"
        raise Fault("wrong_type", f"{cause}. Save the file without thousands separators.")
    return text.replace(",", ".") if text.count(",") + text.count(".") == 1 else text


def _are_day_numbers(times: Array) -> bool:
    return all(to_mask(compute.match_substring_regex(cells, DAY_NUMBER)).all() for cells in (times[:10], times))


def _decimal_marks(columns: Iterable[Array], layout: Layout) -> str:
    """Semicolons are what spreadsheets write where the comma marks a fraction. Elsewhere only the point does."""
    if layout.delimiter != ";":
        return "."
    cells = pa.concat_arrays([pa.nulls(0, pa.string()), *columns])
    return "".join(mark for mark in ".," if to_mask(compute.match_substring(cells, mark)).any())


def _label(format: Table, layout: Layout, line: bytes) -> str:
    """The label of a row that has too many cells, because a delimiter in its last one was not quoted."""
    cells = split(line.decode(errors="replace"), layout.delimiter, layout.quote)[len(layout.names) - 1 :]
    is_last = layout.names[-1].strip().lower() == format.pipeline.records.label.lower()
    return layout.delimiter.join(cells) if is_last and cells and cells[0].strip()[:1].isalpha() else ""
