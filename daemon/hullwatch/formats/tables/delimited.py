"""Delimited lines to rows. PyArrow parses them; a cell that it cannot convert is looked at by itself."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, csv

from hullwatch.data.arrays import Bools, Ints
from hullwatch.formats.fields import Fault, Field, locate
from hullwatch.formats.limits import MAX_TEXT
from hullwatch.formats.rows import Aside, Rows
from hullwatch.formats.tables.layouts import WIDE_GAP, Layout

POOL = pa.system_memory_pool()
"""Arrow's own allocator keeps what it frees."""
PLAIN = rf"^[!#-&(-~]{{0,{MAX_TEXT}}}$"
"""Text that needs no second look: short ASCII, with no space or quote."""
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A fraction to some people, and thousands to others."""


def read_rows(
    fields: Sequence[Field], layout: Layout, lines: Sequence[bytes], places: Sequence[int], aside: Aside
) -> Rows:
    """Read lines that each hold one row, with all of its quotes closed."""
    found = locate(fields, layout.names)
    table, faults = parse_cells(layout, lines, sorted({at for columns in found.values() for at in columns}))
    numeric = (table[str(at)] for field, columns in found.items() if field.kind == "number" for at in columns)
    cells = Cells(np.delete(np.arange(len(lines)), list(faults)), faults, layout, _decimal_marks(numeric, layout))
    columns = {field.name: cells.column(field, [table[str(at)] for at in found.get(field, ())]) for field in fields}
    empty = np.logical_and.reduce([_is_unset(columns[field.name]) for field in fields if field.required])
    cells.refuse(empty, Fault("missing_features", "The row has no values. Fill it in or remove it."))
    aside.rejects += [fault.reject(places[row], lines[row]) for row, fault in faults.items()]
    rows = Rows(columns, np.array(places)[cells.rows])
    return rows.take(~np.isin(cells.rows, list(faults))) if faults else rows


def parse_cells(layout: Layout, lines: Sequence[bytes], wanted: Iterable[int]) -> tuple[Any, dict[int, Fault]]:
    """An Arrow table of the wanted columns as text, and the fault of each line with too few or too many cells."""
    faults = {}

    def misfit(row: Any) -> str:
        cause = f"The row has {row.actual_columns} cells, not {row.expected_columns}. Mend it or remove it."
        faults[row.number - 1] = Fault("malformed", cause)
        return "skip"

    # The handler of misfits needs UTF-8. A replaced byte is refused later, if its column is read.
    # The empty first line keeps Arrow from taking a row's first bytes for a BOM.
    text = b"\n".join([b"", *lines, b""]).decode(errors="replace")
    data = (text.replace(WIDE_GAP, layout.delimiter) if layout.wide_gaps else text).encode()
    names, every = list(map(str, wanted)), list(map(str, range(len(layout.names))))
    reading = csv.ReadOptions(column_names=every, use_threads=False, block_size=len(data) + 1)
    parsing = csv.ParseOptions(
        delimiter=layout.delimiter,
        quote_char=layout.quote or False,
        newlines_in_values=True,
        invalid_row_handler=misfit,
    )
    converting = csv.ConvertOptions(
        include_columns=names,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=["", *layout.unset],
        strings_can_be_null=True,
    )
    return csv.read_csv(pa.BufferReader(data), reading, parsing, converting, POOL), faults


class Cells:
    """Converts the columns of one table, and notes each row's first fault."""

    def __init__(self, rows: Ints, faults: dict[int, Fault], layout: Layout, marks: str) -> None:
        self.rows, self._faults, self._quoted, self._marks = rows, faults, bool(layout.quote), marks

    def column(self, field: Field, copies: Sequence[Any]) -> NDArray[Any]:
        """A column that the header repeats must repeat its values."""
        if not copies:
            return np.array([field.unset], field.dtype).repeat(len(self.rows))
        first, *others = (self._convert(field, copy) for copy in copies)
        for other in others:
            fault = Fault("malformed", f"Two columns are named {field.name}, and they differ. Remove one.")
            self.refuse((first != other) & ~(_is_unset(first) & _is_unset(other)), fault)
        return first

    def refuse(self, which: Bools, fault: Fault) -> None:
        for row in self.rows[which].tolist():
            self._faults.setdefault(row, fault)

    def _convert(self, field: Field, cells: Any) -> NDArray[Any]:
        if field.kind in ("number", "time") and len(self._marks) < 2:
            try:
                numbers = cells.cast(pa.float64()).to_numpy()
                return np.where(np.isfinite(numbers), numbers, np.nan)
            except pa.ArrowInvalid:
                pass
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        codes: Ints = encoded.indices.to_numpy()
        distinct = encoded.dictionary.fill_null("")
        if field.kind in ("text", "name") and compute.all(compute.match_substring_regex(distinct, PLAIN)).as_py():
            return np.array(distinct.to_numpy(zero_copy_only=False), object)[codes]
        values, faults = [], {}
        for code, cell in enumerate(distinct.to_pylist()):
            try:
                values.append(self._read(field, cell.strip()))
            except Fault as fault:
                values.append(field.unset)
                faults[code] = fault.with_traceback(None)
        for at in np.flatnonzero(np.isin(codes, list(faults))) if faults else ():
            self._faults.setdefault(int(self.rows[at]), faults[codes[at]])
        return np.array(values, field.dtype)[codes]

    def _read(self, field: Field, text: str) -> float | str:
        if self._quoted and len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
            text = text[1:-1]
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise Fault("malformed", f"{field.name} is not UTF-8 text. Save the input as UTF-8.")
        if field.dtype is float and "," in self._marks:
            if "." in self._marks and GROUPED.fullmatch(text):
                cause = f"{field.name} is {text!r}, among numbers with both points and commas"
                raise Fault("wrong_type", f"{cause}. Save the file without thousands separators.")
            text = text.replace(",", ".") if text.count(",") + text.count(".") == 1 else text
        return field.read(text)


def _decimal_marks(columns: Iterable[Any], layout: Layout) -> str:
    """Semicolons are what spreadsheets write where the comma marks a fraction. Elsewhere only the point does."""
    if layout.delimiter != ";":
        return "."
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
    return "".join(mark for mark in ".," if compute.any(compute.match_substring(cells, mark)).as_py())


def _is_unset(column: NDArray[Any]) -> Bools:
    unset: Bools = (column == "") | (column == "-") if column.dtype == object else np.isnan(column)
    return unset
