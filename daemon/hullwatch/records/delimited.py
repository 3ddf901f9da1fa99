"""Delimited lines to rows. PyArrow parses them; a cell that it cannot convert is looked at by itself."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from hullwatch.records.fields import Fault, Field, locate
from hullwatch.records.layouts import Layout
from hullwatch.records.rows import Aside, Rows

POOL = pa.system_memory_pool()
"""Arrow's own allocator keeps what it frees."""


def read_rows(
    fields: Sequence[Field], layout: Layout, lines: Sequence[bytes], places: Sequence[int], aside: Aside
) -> Rows:
    """Read lines that each hold one row, with all of its quotes closed."""
    found = locate(fields, layout.names)
    faults: dict[int, Fault] = {}
    table = parse_cells(layout, lines, sorted({at for columns in found.values() for at in columns}), faults)
    rows = np.delete(np.arange(len(lines)), list(faults))
    columns = {}
    for field in fields:
        copies = [_convert(field, table[str(at)], layout, rows, faults) for at in found.get(field, ())]
        columns[field.name] = copies[0] if copies else np.full(len(rows), field.unset, _dtype(field))
        for copy in copies[1:]:
            differ = Fault("malformed", f"Two columns are named {field.name}, and they differ. Remove one.")
            faults |= dict.fromkeys(rows[(copy != copies[0]) & ((copy == copy) | (copies[0] == copies[0]))], differ)
    aside.rejects += [fault.reject(places[row], lines[row]) for row, fault in faults.items()]
    result = Rows(columns, np.array(places)[rows])
    return result.take(~np.isin(rows, list(faults))) if faults else result


def parse_cells(layout: Layout, lines: Sequence[bytes], wanted: Sequence[int], faults: dict[int, Fault]) -> Any:
    def misfit(row: Any) -> str:
        cause = f"The row has {row.actual_columns} cells, not {row.expected_columns}. Mend it or remove it."
        faults[row.number - 1] = Fault("malformed", cause)
        return "skip"

    # The handler of misfit rows needs UTF-8. A replaced byte is refused later, if its column is read.
    text = b"\n".join([*lines, b""]).decode(errors="replace").encode()
    if layout.wide_gaps:
        text = text.replace(b"   ", layout.delimiter.encode())
    names = [str(at) for at in wanted]
    return csv.read_csv(
        pa.BufferReader(b"\n" + text),
        csv.ReadOptions(
            column_names=[str(at) for at in range(len(layout.names))], use_threads=False, block_size=len(text) + 2
        ),
        csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char=layout.quote or False,
            newlines_in_values=True,
            invalid_row_handler=misfit,
        ),
        csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", *layout.unset],
            strings_can_be_null=True,
        ),
        POOL,
    )


def _convert(field: Field, cells: Any, layout: Layout, rows: NDArray[Any], faults: dict[int, Fault]) -> NDArray[Any]:
    if field.kind in ("number", "time"):
        try:
            numbers = cells.cast(pa.float64()).to_numpy()
            return np.where(np.isfinite(numbers), numbers, np.nan)
        except pa.ArrowInvalid:
            pass
    encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    codes = encoded.indices.to_numpy()
    outcomes = list(_read_each(field, encoded.dictionary.to_pylist(), layout))
    bad = np.array([isinstance(outcome, Fault) for outcome in outcomes], dtype=bool)
    for at in np.flatnonzero(bad[codes]):
        faults.setdefault(int(rows[at]), outcomes[codes[at]])
    values = [field.unset if wrong else outcome for outcome, wrong in zip(outcomes, bad, strict=True)]
    return np.array(values, _dtype(field)).take(codes)


def _read_each(field: Field, cells: Sequence[str | None], layout: Layout) -> Iterator[Any]:
    """Each cell's value or its fault."""
    decimal_comma = layout.delimiter == ";" and field.unset != ""
    for cell in cells:
        text = (cell or "").strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and layout.quote:
            text = text[1:-1]
        if "\N{REPLACEMENT CHARACTER}" in text:
            yield Fault("malformed", f"{field.name} is not UTF-8 text. Save the input as UTF-8.")
            continue
        try:
            yield field.read(text.replace(",", ".") if decimal_comma and re.fullmatch(r"[^.,]*,[^.,]*", text) else text)
        except Fault as fault:
            yield fault


def _dtype(field: Field) -> type:
    return object if field.unset == "" else float
