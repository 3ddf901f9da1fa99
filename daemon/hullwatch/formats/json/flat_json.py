"""Flat JSON records with a log's own names, as sensors write them, straight into columns.

Arrow takes twice as long for such a record, and parsing is most of the time that `hunt` spends on JSON. This reads only
the plainest JSON: ASCII without escapes, and no nesting. Any other line, and any faulty one, is left to the libraries.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.formats.json.envelopes import parse
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.arrow_arrays import FLOAT, STRING, Array, take, to_numpy
from hullwatch.formats.schema.cells import Cells
from hullwatch.formats.schema.fields import Fault, plain
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Rows, is_unset

NUMBER, FLAG, TEXT, IGNORED, NULL, OTHER = range(6)
MOST_IGNORED = 128
EXACT_DIGITS = 15
"""So many digits, and the power of ten to divide them by, are exact as floats. So their quotient is rounded rightly."""
QUOTE, BACKSLASH, SPACE, COLON, COMMA, OPEN, CLOSE, MINUS, PLUS, POINT, ZERO, E = b'"\\ :,{}-+.0e'
IS_PLAIN = np.isin(np.arange(256), list(set(range(SPACE, 0x7F)) - {QUOTE, BACKSLASH}))
WORDS = np.frombuffer(b"true false null ", np.uint8)
KEY = np.dtype([("start", "i8"), ("length", "i8"), ("kind", "i8"), ("required", "i8"), ("next", "i8"), ("line", "i8")])
"""A name's place among all names' bytes, the key that came after it last time, and the last line that had it."""


class FlatJson:
    def __init__(self, log: Log) -> None:
        self._log, self._ignored = log, list[str]()
        self._spellings = {plain(name) for field in log.fields for name in (field.name, *field.aliases)}
        self._index_keys()

    def read(self, lines: Lines) -> tuple[Rows | None, Lines]:
        """The rows, and the lines that are left."""
        rows, left = self._read(lines)
        if left and self._learn_keys(left):
            rows, left = self._read(lines)
        return rows, left

    def _read(self, lines: Lines) -> tuple[Rows | None, Lines]:
        log, data = self._log, np.frombuffer(lines.data, np.uint8)
        shape = len(log.fields), len(lines)
        numbers, spans, found = np.empty(shape), np.empty((*shape, 2), np.int32), np.empty(len(lines), np.int64)
        has_spans = np.zeros(len(log.fields), bool)
        if not (count := _scan(data, lines.offsets, self._names, self._keys, numbers, spans, has_spans, found)):
            return None, lines
        texts, columns, cells = {}, {}, Cells(count)
        for at, field in enumerate(log.fields):
            text = [_strings(lines.data, spans[at, :count])] if has_spans[at] else []
            if not field.is_numeric:
                texts[field] = text
                continue
            columns[field.name] = numbers[at, :count]
            if text:
                inexact = np.flatnonzero(spans[at, :count, 0] < spans[at, :count, 1])
                numbers[at, inexact] = to_numpy(take(text[0], inexact).cast(FLOAT), np.float64)
                cells.refuse(np.isinf(numbers[at, :count]), Fault("wrong_type", ""))
        columns |= {field.name: cells.column(field, text) for field, text in texts.items()}
        sound = cells.sound() & log.is_tagged(columns)
        if log.marks:
            sound &= ~np.logical_and.reduce([is_unset(columns[name]) for name in log.marks])
        rows, left = Rows(columns, lines.places[found[:count]]), np.ones(len(lines), bool)
        left[found[:count][sound]] = False
        return rows if sound.all() else rows.take(sound), lines.take(left)

    def _learn_keys(self, lines: Lines) -> bool:
        """From a few records, take the keys that spell no field as ones to ignore. Returns whether any are new."""
        known = len(self._ignored)
        for row in {0, len(lines) // 2, len(lines) - 1}:
            with suppress(Fault):
                if type(record := parse(lines[row])) is dict and all(f.name in record for f in self._log.required):
                    others = (key for key in record if plain(key) and plain(key) not in self._spellings)
                    self._ignored = list(dict.fromkeys([*self._ignored, *others]))[:MOST_IGNORED]
        if is_new := len(self._ignored) > known:
            self._index_keys()
        return is_new

    def _index_keys(self) -> None:
        fields = self._log.fields
        names = [name.encode() for name in (*(field.name for field in fields), *self._ignored)]
        self._names, self._keys = np.frombuffer(b"".join(names), np.uint8), np.zeros(len(names) + 1, KEY)
        keys = self._keys[:-1]  # The last stands before a record's first key.
        keys["length"], keys["kind"] = list(map(len, names)), IGNORED
        keys["start"] = keys["length"].cumsum() - keys["length"]
        keys["kind"][: len(fields)] = [FLAG if f.kind == "flag" else NUMBER if f.is_numeric else TEXT for f in fields]
        keys["required"][: len(fields)] = [field.required for field in fields]


def _strings(data: bytes, spans: Ints) -> Array:
    """The bounds part the data into the spans and the gaps between them."""
    bounds = pa.Array.from_buffers(STRING, spans.size - 1, [None, pa.py_buffer(spans), pa.py_buffer(data)])
    return take(bounds, np.arange(0, spans.size, 2))


@compiled
def _scan(
    data: Ints, offsets: Ints, names: Ints, keys: Any, numbers: Floats, spans: Ints, has_spans: Bools, found: Ints
) -> int:
    """Fill a row for each line that can be read, note that line in `found`, and return the number of rows.

    A text, or a number that is too long to be worked out here, gets a span. Every line ends with a line feed, at which
    each loop stops.
    """
    row = required = 0
    for key in range(len(keys)):
        keys[key]["line"], required = -1, required + keys[key]["required"]
    for line in range(len(offsets) - 1):
        for field in range(len(numbers)):
            numbers[field, row], spans[field, row, 0], spans[field, row, 1] = np.nan, offsets[line], offsets[line]
        at, key, lacking, separator = offsets[line], len(keys) - 1, required, OPEN
        while data[at] == separator:
            start = _after_spaces(data, at + 1)
            end = _string_end(data, start)
            if end < 0:
                break
            key, at = _key(data, start + 1, end, names, keys, key), _after_spaces(data, end + 1)
            if key < 0 or data[at] != COLON or keys[key]["line"] == line:
                break
            keys[key]["line"], wanted = line, keys[key]["kind"]
            kind, value, start, end, at = _value(data, _after_spaces(data, at + 1))
            if kind == OTHER or not (kind in (wanted, NULL) or wanted == IGNORED):
                break
            if kind == wanted:
                numbers[key, row], lacking = value, lacking - keys[key]["required"]
                if start < end:
                    spans[key, row, 0], spans[key, row, 1], has_spans[key] = start, end, True
            at, separator = _after_spaces(data, at), COMMA
            if data[at] == CLOSE and at + 2 == offsets[line + 1] and not lacking:
                found[row], row = line, row + 1
    return row


@compiled
def _key(data: Ints, start: int, end: int, names: Ints, keys: Any, previous: int) -> int:
    """Which key this is, or -1. Records tend to list theirs in one order."""
    key = keys[previous]["next"]
    for _ in range(len(keys) - 1):
        if keys[key]["length"] == end - start:
            first, differences = keys[key]["start"], 0
            for at in range(end - start):
                differences |= data[np.uint64(start + at)] ^ names[np.uint64(first + at)]
            if not differences:
                keys[previous]["next"] = key
                return int(key)
        key = key + 1 if key + 2 < len(keys) else 0
    return -1


@compiled
def _value(data: Ints, at: int) -> tuple[int, float, int, int, int]:
    """A value's kind, its number, the start and the end of its span, and the place after it."""
    if data[at] == QUOTE:
        end = _string_end(data, at)
        return TEXT if end > 0 else OTHER, 0.0, at + 1, end, end + 1
    if data[at] < E:
        return _number(data, at)
    for kind, value, first in ((FLAG, 1.0, 0), (FLAG, 0.0, 5), (NULL, 0.0, 11)):
        length = 0
        while WORDS[first + length] != SPACE and data[at + length] == WORDS[first + length]:
            length += 1
        if WORDS[first + length] == SPACE:
            return kind, value, 0, 0, at + length
    return OTHER, 0.0, 0, 0, at


@compiled
def _number(data: Ints, start: int) -> tuple[int, float, int, int, int]:
    """As `_value`, by the grammar of RFC 8259, section 6."""
    first = start + int(data[start] == MINUS)
    digits, at = _digits(data, first, 0)
    is_sound = at == first + 1 or (at > first and data[first] != ZERO)
    scale, is_long = 1.0, at - first > EXACT_DIGITS
    if data[at] == POINT:
        digits, end = _digits(data, at + 1, digits)
        for _ in range(end - at - 1):
            scale *= 10
        is_sound &= end > at + 1
        at, is_long = end, end - first - 1 > EXACT_DIGITS
    if data[at] | SPACE == E:
        first = at + 1 + int(data[at + 1] in (PLUS, MINUS))
        at, is_long = _digits(data, first, 0)[1], True
        is_sound &= at > first
    if not is_sound:
        return OTHER, 0.0, 0, 0, at
    if is_long:
        return NUMBER, 0.0, start, at, at
    return NUMBER, (-digits if data[start] == MINUS else digits) / scale, 0, 0, at


@compiled
def _digits(data: Ints, at: int, value: Any) -> tuple[int, int]:
    while ZERO <= data[np.uint64(at)] <= ZERO + 9:
        value, at = 10 * value + np.int64(data[np.uint64(at)]) - ZERO, at + 1
    return value, at


@compiled
def _string_end(data: Ints, at: int) -> int:
    """The closing quote of the string that opens here, or -1."""
    if data[at] != QUOTE:
        return -1
    at += 1
    while IS_PLAIN[data[np.uint64(at)]]:
        at += 1
    return at if data[at] == QUOTE else -1


@compiled
def _after_spaces(data: Ints, at: int) -> int:
    while data[np.uint64(at)] == SPACE:
        at += 1
    return at
