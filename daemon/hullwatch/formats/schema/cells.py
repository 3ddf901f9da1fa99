"""Arrow's columns to a log's typed ones. A whole column is cast at once, or else each distinct cell is read once."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hullwatch.data.arrays import Bools, Floats, id_column
from hullwatch.data.categorical import Categorical
from hullwatch.formats.schema.arrow_arrays import FLOAT, STRING, Array, is_set, joined, take, to_mask, to_numpy
from hullwatch.formats.schema.fields import Fault, Field, Kind
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Columns, column_of, is_unset, unset_column

ORDINARY = bytes(set(range(0x21, 0x7F)) - set(b"\"'[\\"))
"""Text of only these bytes needs no second look."""
DECIMAL = r"^-?\d{1,30}(\.\d+)?$"
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Cells:
    """Converts the columns of one table, and notes each row's first fault."""

    def __init__(
        self, count: int, tidy: Callable[[Field, str], str] | None = None, uncast: Collection[Kind] = ()
    ) -> None:
        """`tidy` undoes what a syntax did to a cell's text. It sees plain numbers only in `uncast` kinds of field."""
        self.faults: dict[int, Fault] = {}
        self._count, self._tidy, self._uncast = count, tidy, uncast

    def columns(self, log: Log, found: Mapping[Field, Sequence[Array]]) -> Columns:
        return {field.name: self.column(field, found.get(field, ())) for field in log.fields}

    def refuse(self, rows: Bools, fault: Fault) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.faults.setdefault(row, fault)

    def sound(self) -> Bools:
        sound = np.ones(self._count, bool)
        sound[list(self.faults)] = False
        return sound

    def column(self, field: Field, copies: Sequence[Array]) -> Any:
        """A column that the header repeats must repeat its values."""
        if not copies:
            return unset_column(field, self._count)
        first, *others = (self._convert(field, copy) for copy in copies)
        for other in others:
            differs = first.text() != other.text() if isinstance(first, Categorical) else first != other
            fault = Fault("malformed", f"Two columns are named {field.name}, and they differ. Remove one.")
            self.refuse(differs & ~(is_unset(first) & is_unset(other)), fault)
        return first

    def _convert(self, field: Field, cells: Array) -> Any:
        if cells.null_count == len(cells):
            return unset_column(field, len(cells))
        cells = cells if cells.type in (FLOAT, STRING) else _simplified(field, cells)
        if field.is_numeric and (numbers := self._numbers(field, cells)) is not None:
            return np.where(np.isinf(numbers), np.nan, numbers)
        if field.kind == "id" and _is_ordinary(field, cells):
            return _ids(cells)
        if pa.types.is_nested(cells.type):
            return self._read_each(field, cells.to_pylist(), np.arange(len(cells)))
        encoded = cells.dictionary_encode()
        distinct, codes = encoded.dictionary, to_numpy(encoded.indices, np.int32, -1)
        is_verbatim = field.is_traffic and field.kind == "text" and distinct.type == STRING and not self._tidy
        if is_verbatim or (not field.is_numeric and field.kind != "hex" and _is_ordinary(field, distinct)):
            if "" not in (values := distinct.to_pylist()):
                return Categorical(codes + 1, ("", *values))
            return Categorical.of([*values, ""])[codes]
        if field.is_numeric and field.kind not in ("flag", *self._uncast) and distinct.type == STRING:
            # Only the odd ones among a column's numbers are read one by one.
            decimal = to_mask(compute.match_substring_regex(distinct, DECIMAL))
            numbers = np.full(len(distinct) + 1, np.nan)
            numbers[:-1][decimal] = to_numpy(take(distinct, np.flatnonzero(decimal)).cast(FLOAT), np.float64)
            odd = np.flatnonzero(~decimal)
            odd_codes = np.full(len(distinct) + 1, -1)
            odd_codes[odd] = np.arange(len(odd))
            return np.fmax(numbers[codes], self._read_each(field, take(distinct, odd).to_pylist(), odd_codes[codes]))
        return self._read_each(field, distinct.to_pylist(), codes)

    def _numbers(self, field: Field, cells: Array) -> Floats | None:
        if field.kind == "flag":
            return np.where(is_set(cells), to_mask(cells), np.nan) if cells.type == pa.bool_() else None
        if cells.type == STRING:
            types = [FLOAT] * (field.kind not in self._uncast)
            types += [pa.timestamp("ns", "UTC"), pa.timestamp("ns")] * (field.kind in ("time", "date"))
            for kind in types:
                with suppress(pa.ArrowInvalid):
                    cells[:8].cast(kind)  # A cast that fails is slow, so try a few cells first.
                    cells = cells.cast(kind)
                    break
        if cells.type == FLOAT:
            return to_numpy(cells, np.float64, np.nan)
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
            return to_numpy(cells.cast(FLOAT, safe=False), np.float64, np.nan)
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            ticks, unit = to_numpy(cells, np.int64), cells.type.unit
            if unit == "ns" and pa.types.is_timestamp(cells.type):
                ticks, unit = ticks // 1000, "us"
            return np.where(is_set(cells), ticks / TICKS[unit], np.nan)
        return None

    def _read_each(self, field: Field, cells: Sequence[object], codes: Any) -> Any:
        """The column whose rows have these codes among the cells, with -1 for unset."""
        values, faults = [], {}
        for code, cell in enumerate(cells):
            try:
                values.append(field.read(self._tidy(field, cell) if self._tidy and isinstance(cell, str) else cell))
            except Fault as fault:
                values.append(field.unset)
                faults[code] = fault.with_traceback(None)
        for row in np.flatnonzero(np.isin(codes, list(faults))).tolist() if faults else ():
            self.faults.setdefault(row, faults[codes[row]])
        return column_of(field, [*values, field.unset])[codes]


def _simplified(field: Field, cells: Array) -> Array:
    """Text in any of Arrow's types, and whole numbers that stand for text, as strings."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_text = cells.type in (pa.large_string(), pa.string_view())
    if is_text or (not field.is_numeric and (pa.types.is_integer(cells.type) or pa.types.is_temporal(cells.type))):
        return cells.cast(STRING)
    if field.kind == "list" and pa.types.is_list(cells.type) and cells.type.value_type == STRING:
        return cells if cells.values.null_count else joined(cells)
    return cells


def _text_of(cells: Array) -> tuple[Any, bytes]:
    """A string column's offsets from zero, and its bytes."""
    _, ends, data = cells.buffers()
    offsets = np.frombuffer(ends, np.int32, len(cells) + 1, 4 * cells.offset)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]].to_pybytes()


def _is_ordinary(field: Field, cells: Array) -> bool:
    if cells.type != STRING:
        return False
    offsets, text = _text_of(cells)
    return bool((offsets[1:] - offsets[:-1]).max() <= field.longest) and not text.translate(None, ORDINARY)


def _ids(cells: Array) -> Any:
    """From ASCII text, by way of fixed-width bytes."""
    offsets, text = _text_of(cells)
    lengths = np.diff(offsets)
    if not (width := int(lengths.max())):
        return id_column([""] * len(cells))
    padded = np.zeros((len(cells), width), np.uint8)
    padded[np.arange(width) < lengths[:, None]] = np.frombuffer(text, np.uint8)
    return padded.view(f"S{width}").ravel().astype(np.dtypes.StringDType())
