"""The compiled scanner, against the standard library's parser."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest

from hullwatch.formats.json.json_columns import JsonColumns
from hullwatch.formats.lines import Lines

TREE = {
    "text": pa.string(),
    "number": pa.float64(),
    "whole": pa.int64(),
    "flag": pa.bool_(),
    "texts": pa.list_(pa.string()),
    "inner": {"text": pa.string()},
    "items[]": {"text": pa.string()},
}
KEYS = [("text",), ("number",), ("whole",), ("flag",), ("texts",), ("inner", "text"), ("items[]", "text")]
RECORD = {
    "text": 'a"\\/\b\n\x00é€',
    "other": [1.5e-7, {"text": [[], {}]}, None, True, "x"],
    "number": -0.0001239776611328125,
    "whole": 1234567890123456789,
    "flag": False,
    "texts": ["a", "", "b,c"],
    "inner": {"number": 1, "text": ""},
    "items": [{"text": "one"}, {}, {"text": None}, {"text": "two"}],
}


def read(lines):
    rows, column = JsonColumns(TREE).read(Lines.of(lines, range(len(lines))), np.arange(len(lines)))
    columns = [[None] * len(rows) if (cells := column(keys)) is None else cells.to_pylist() for keys in KEYS]
    return dict(zip(rows.tolist(), zip(*columns, strict=True), strict=True))


def expected(line):
    record = json.loads(line, parse_constant=pytest.fail)
    number, whole, items = (record.get(key) for key in ("number", "whole", "items"))
    return (
        record.get("text"),
        None if number is None else float(number),
        None if whole is None else str(whole),
        record.get("flag"),
        record.get("texts"),
        (record.get("inner") or {}).get("text"),
        items and [item["text"] for item in items if item.get("text") is not None],
    )


def test_every_spelling_of_a_record_is_read():
    records = [RECORD, {}, dict.fromkeys(RECORD), {"texts": [], "items": []}, *({k: v} for k, v in RECORD.items())]
    styles = [{}, {"ensure_ascii": False}, {"separators": (",", ":")}, {"separators": ("\t, ", " :\r")}]
    lines = [json.dumps(record, **style).encode() for record in records for style in styles]
    lines += [rb'{"text":"\/\u00E9","number":1E+2}', b'{ "inner" : { } , "texts" : [ ] }']
    assert read(lines) == dict(enumerate(map(expected, lines)))


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"number":%b}' % text for text in (b"NaN", b"01", b"1.", b"-", b"1e", b"+1", b"1e999", b'"1"', b"[1]")),
        *(b'{"other":%b}' % text for text in (b"[1,]", b"[1}", b"tru", rb'"\x"', rb'"\u12"', b'"\t"', b"[" * 999)),
        *(b'{"whole":1.5}', b'{"whole":-0}', b'{"texts":[null]}', b'{"inner":"a"}', rb'{"text":"\ud800"}'),
        *(b'{"text":"a","text":"b"}', rb'{"te\u0078t":"a"}', b'{"text":"a",}', b"{}{}", b'{"text"}', b'{"text":"a\\'),
    ],
)
def test_a_doubtful_line_is_left_and_costs_its_neighbours_nothing(line):
    sound = json.dumps(RECORD).encode()
    assert read([sound, line, sound, line]) == {0: expected(sound), 2: expected(sound)}


def test_a_damaged_line_is_left_or_read_as_the_standard_parser_reads_it():
    rng, lines = random.Random(0), []
    for _ in range(5000):
        line = bytearray(json.dumps(RECORD).encode())
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(1, len(line))
            line[at : at + rng.choice((0, 1, 1, 9))] = rng.choices(b'{}[]",:\\ 0-.eu1tn', k=rng.randint(0, 2))
        lines.append(bytes(line))
    found = read(lines)
    assert 500 < len(found) < 4000
    assert found == {row: expected(lines[row]) for row in found}
