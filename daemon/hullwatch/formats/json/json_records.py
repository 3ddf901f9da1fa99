"""JSON lines to rows. A record that is read by itself shows its shape, and all lines of that shape are scanned."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import compute

from hullwatch.data.arrays import Bools
from hullwatch.formats.json.envelopes import MIN_TABS, Envelopes, Reading, flatten, parse
from hullwatch.formats.limits import MAX_TEXT
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.arrow_arrays import STRING, Array, is_set, joined, take
from hullwatch.formats.schema.cells import Cells
from hullwatch.formats.schema.fields import Fault, Field, plain
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Parsed, Rows
from hullwatch.formats.tables.table import Table

if TYPE_CHECKING:  # A few lines need no compiled code.
    from hullwatch.formats.json.json_columns import JsonColumns

FEW = 24
"""Fewer lines than this are quicker to read one by one."""
SAMPLES = 24
"""Lines from which shapes are learned in one call, and the most shapes that are kept. A stream may mix many logs."""

Keys = tuple[str, ...]
"""A way into a record. A key that ends with [] holds a list of objects, and the next key is looked up in each."""


@dataclass(frozen=True, eq=False)
class Shape:
    """Where a log's fields are, or else the one string that holds a record."""

    log: Log | None
    path: str
    keys: dict[Field, list[Keys]]
    columns: "JsonColumns"
    pattern: str
    """What a line must have to be tried. In a mixed stream, it spares the scanner the lines of other logs."""


LINE = Field("line", "text", required=True)


class JsonRecords:
    def __init__(self, format: Table) -> None:
        self._format, self._envelopes = format, Envelopes(format)
        self._shapes: list[Shape] = []
        self._is_mixed = False

    def read(self, lines: Lines, parsed: Parsed) -> list[Lines]:
        """Returns the lines that were found inside these, and are still to be read."""
        inner: list[Lines] = []
        if len(lines) >= FEW:
            known, self._shapes = self._shapes, []
            for shape in known:
                lines = self._read_shape(shape, lines, parsed, inner)
            for sample in range(SAMPLES):
                if len(lines) >= FEW and (new := self._shape_of(lines[sample * len(lines) // SAMPLES])):
                    lines = self._read_shape(new, lines, parsed, inner)
        return [*inner, self._read_each(lines, parsed) if lines else lines]

    def _read_each(self, lines: Lines, parsed: Parsed) -> Lines:
        records: dict[tuple[Log, str], tuple[list[list[Any]], list[int]]] = defaultdict(lambda: ([], []))
        inner: list[bytes] = []
        inner_places = []
        for place, line in lines:
            reading = None
            try:
                value = parse(line)
                if type(value) is list and all(type(item) is dict for item in value):
                    reading = Reading("", lines=tuple(map(msgspec.json.encode, value)))
                    parsed.remarks += not value
                elif isinstance(found := self._envelopes.open(flatten(value)), str):
                    parsed.others[found] += 1
                    continue
                else:
                    reading = found
                inner += reading.lines
                inner_places += [place] * len(reading.lines)
                if reading.log and not reading.lines:
                    cells = values_of(reading)
                    records[reading.log, reading.path][0].append(cells)
                    records[reading.log, reading.path][1].append(place)
            except Fault as fault:
                if reading and reading.log and reading.log is not self._format.log:
                    parsed.others[reading.log.name] += 1
                else:
                    parsed.rejects.append(fault.reject(place, line, self._label(reading)))
        for (log, path), (values, places) in records.items():
            parsed.add(log, Rows.of(log, values, places), path)
        return Lines.of(inner, inner_places)

    def _label(self, reading: Reading | None) -> str:
        names = {field.name: name for field, name in reading.names} if reading else {}
        label = reading.values.get(names.get(self._format.pipeline.records.label, "")) if reading else ""
        return label if isinstance(label, str) else ""

    def _shape_of(self, line: bytes) -> Shape | None:
        try:
            record = parse(line)
            reading = self._envelopes.open(flatten(record))
            if isinstance(reading, str) or reading.in_list:
                return None
            if reading.lines:
                return _shape(None, record, {LINE: reading.path}, "")
            values_of(reading)
        except Fault:
            return None
        return _shape(
            reading.log, record, dict(reading.names), reading.path.strip("."), self._format.pipeline.records.aliases
        )

    def _read_shape(self, shape: Shape, lines: Lines, parsed: Parsed, inner: list[Lines]) -> Lines:
        """Returns the lines of other shapes, and the faulty ones."""
        if len(lines) < FEW:
            return lines
        done = np.zeros(len(lines), bool)
        fitting = (lines.first_bytes == ord("{")) & (lines.last_bytes == ord("}"))
        if shape.pattern and (self._is_mixed or (shape.log and shape.log.tag)):
            fitting &= lines.match(shape.pattern)
        rows, column = shape.columns.read(lines, np.flatnonzero(fitting))
        arrays = {field: _first_set(map(column, keys), len(rows)) for field, keys in shape.keys.items()}
        if (fits := _fits(shape.log, arrays)).any():
            if not fits.all():
                rows, arrays = rows[fits], {field: take(cells, np.flatnonzero(fits)) for field, cells in arrays.items()}
            if shape.log is None:
                held = Lines.of_strings(arrays[LINE], lines.places[rows])
                is_record = held.last_bytes == ord("}")
                if not is_record.all() and self._format.delimited_messages:
                    is_record |= held.count("\t") >= MIN_TABS
                is_record &= held.count("\n") == 1
                inner.append(held.take(is_record))
                rows = rows[is_record]
            else:
                cells = Cells(len(rows))
                read = Rows(cells.columns(shape.log, {f: [array] for f, array in arrays.items()}), lines.places[rows])
                sound = cells.sound() & shape.log.is_tagged(read.columns)
                parsed.add(shape.log, read if sound.all() else read.take(sound), shape.path)
                rows = rows[sound]
            done[rows] = True
        if done.any() and len(self._shapes) < SAMPLES:
            self._shapes.append(shape)
            self._is_mixed |= shape.log is not self._shapes[0].log
        return lines.take(~done)


def values_of(reading: Reading) -> list[Any]:
    """In the order of the log's fields."""
    assert reading.log is not None
    values = {field: field.read(reading.values[name]) for field, name in reading.names}
    return [values.get(field, field.unset) for field in reading.log.fields]


def _shape(
    log: Log | None, record: dict[str, Any], names: dict[Field, str], path: str, given: Container[str] = ()
) -> Shape | None:
    """None for a record with unusual spellings, because those of the fields that it lacks cannot be guessed.

    `given` are the pipeline's own aliases.
    """
    from hullwatch.formats.json.json_columns import JsonColumns

    keys: dict[Field, list[Keys]] = {}
    tree: dict[str, Any] = {}
    objects: list[Keys] = []
    start, _ = _walk(record, path) if path else ((), None)
    # Each key that is looked for costs time, so Elastic's are left out among records with the sensor's own names.
    is_native = all(plain(name.removeprefix(path)) == plain(field.name) for field, name in names.items())
    for field in log.fields if log else (LINE,):
        aliases = [name for name in field.aliases if not is_native or "." not in name or name in given]
        spellings = [start + each for name in (field.name, *aliases) for each in _spellings(name)]
        if field in names:
            found, value = _walk(record, names[field])
            if not found or (log and found not in spellings):
                return None
            keys[field] = [found]
        elif "." in field.name and not _is_free(record, (*start, *field.name.split("."))):
            return None  # This record has a plain value where others may have the object that holds the field.
        else:
            keys[field], value = [each for each in dict.fromkeys(spellings) if _is_free(record, each)], None
            # An object that has the field's name must stay one, or a value in its place would be overlooked.
            objects += [each for each in spellings if type(_walk(record, ".".join(each))[1]) is dict]
        kind = _arrow_type(field, value)
        keys[field] = [each for each in keys[field] if _plant(tree, each, STRING if "[]" in "".join(each) else kind)]
        if field in names and not keys[field]:
            return None
    for each in objects:
        _plant(tree, each, {})
    keys = {field: found for field, found in keys.items() if found}
    pattern = _pattern(log, {field: keys[field][0] for field in names}) if log else ""
    return Shape(log, path, keys, JsonColumns(tree), pattern)


def _pattern(log: Log, found: dict[Field, Keys]) -> str:
    """The log's tag, or else the key of a mark that the record has, or else that of the last required field."""
    if log.tag:
        name, kind = log.tag
        return f'{name}": ?"{kind}"' if found.get(log.by_name[name]) == (name,) else ""
    field = next((log.by_name[name] for name in log.marks if log.by_name[name] in found), log.required[-1])
    return re.escape(found[field][-1]) + '"'


def _spellings(name: str) -> list[Keys]:
    if "[]" in name:
        return [tuple(name.split("."))]
    return [(name,), (name.replace(".", "_"),), tuple(name.split("."))]


def _walk(value: Any, name: str) -> tuple[Keys, Any]:
    """The keys behind a dotted name, and its value."""
    if name in value:
        return (name,), value[name]
    for key, inner in value.items():
        if type(inner) is dict and name.startswith(f"{key}.") and (found := _walk(inner, name[len(key) + 1 :]))[0]:
            return (key, *found[0]), found[1]
        if type(inner) is list and name.startswith(f"{key}[]."):
            return (f"{key}[]", name[len(key) + 3 :]), None
    return (), None


def _is_free(value: Any, keys: Keys) -> bool:
    """Whether a field could be added there."""
    if keys[0].endswith("[]"):
        return type(items := value.get(keys[0][:-2], [])) is list and all(type(item) is dict for item in items)
    return keys[0] not in value or (
        len(keys) > 1 and type(value[keys[0]]) is dict and _is_free(value[keys[0]], keys[1:])
    )


def _plant(tree: dict[str, Any], keys: Keys, kind: Any) -> bool:
    """Add a leaf, unless another one is in its way."""
    for key in keys[:-1]:
        if type(tree := tree.setdefault(key, {})) is not dict:
            return False
    return bool(tree.setdefault(keys[-1], kind) == kind)


def _arrow_type(field: Field, value: Any) -> Any:
    if type(value) is list or (value is None and field.kind == "list" and field.longest > MAX_TEXT):
        return pa.list_(pa.string())
    if type(value) is bool or (value is None and field.kind == "flag"):
        return pa.bool_()
    if type(value) is str or (value is None and not field.is_numeric):
        return pa.string()
    return pa.float64() if field.is_numeric else pa.int64()


def _first_set(spellings: Iterable[Array | None], count: int) -> Array:
    filled = [cells for cells in spellings if cells is not None]
    if len({cells.type for cells in filled}) > 1:
        filled = [joined(cells) if pa.types.is_list(cells.type) else cells for cells in filled]
    return compute.coalesce(*filled) if len(filled) > 1 else (filled or [pa.nulls(count, STRING)])[0]


def _fits(log: Log | None, arrays: dict[Field, Array]) -> Bools:
    """The rows with the log's required fields and a mark."""
    fits = np.ones(len(next(iter(arrays.values()))), bool)
    for cells in (cells for field, cells in arrays.items() if field.required and cells.null_count):
        fits &= is_set(cells)
    if log and log.marks:
        fits &= np.logical_or.reduce([is_set(cells) for field, cells in arrays.items() if field.name in log.marks])
    return fits
