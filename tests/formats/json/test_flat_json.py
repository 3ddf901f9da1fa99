"""Whatever the flat reader takes, it reads as the standard library does."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hullwatch.formats.json.flat_json import FlatJson
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.logs import Log

LOG = Log("records", (Field("n", "number", True), Field("up", "flag"), Field("name", "text", aliases=("title",))))
SOUND = b'{"n":-12.5e1,"up":true,"name":"ab","extra":null}'


def read(*lines):
    """The values of the lines that are taken, by their places."""
    rows, left = FlatJson(LOG).read(Lines.of(lines, range(len(lines))))
    taken = rows.places.tolist() if rows else []
    assert sorted(taken + left.places.tolist()) == list(range(len(lines)))
    values = zip(*(rows.columns[field.name].tolist() for field in LOG.fields), strict=True) if rows else ()
    return dict(zip(taken, values, strict=True))


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,25})?([eE][-+]?[0-9]{1,2})?", fullmatch=True))
def test_a_number_is_the_nearest_float(text):
    assert read(SOUND, b'{"n": %b, "up": false }' % text.encode()) == {0: (-125, 1, "ab"), 1: (float(text), 0, "")}


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"n":%b}' % each for each in b'01 1. .5 - +1 1e 1e+ 0x1 NaN 1e999 "1" true null [1] 1,'.split()),
        *(b'{"n":1,"name":%b}' % each for each in (b'"a\\"b"', '"é"'.encode(), b'"a\tb"', b'"a', b"7", b"{}")),
        *(b'{"n":1,%b}' % each for each in (b'"n":2', b'"up":tru', b'"up":truer', b'"title":"a"', b'"Name":"a"')),
        *(b"", b"{", b"{}", b'{"n":1}}', b'{"n":1} {"n":2}', b'{"n" 1}', b'{"name":"a"}', b'{"n":1,"extra":[}'),
    ],
)
def test_any_other_line_is_left_and_costs_its_neighbours_nothing(line):
    assert read(SOUND, line, SOUND) == {0: (-125, 1, "ab"), 2: (-125, 1, "ab")}


def test_no_change_of_one_byte_is_misread():
    changed = [
        SOUND[:at] + byte + SOUND[at + cut :]
        for at in range(len(SOUND))
        for cut in (0, 1)
        for byte in (b"", *(bytes([code]) for code in range(256) if code != ord("\n")))
    ]
    taken = read(*changed)
    assert 100 < len(taken) < len(changed) / 2
    for place, values in taken.items():
        record = json.loads(changed[place])
        np.testing.assert_equal(values, (record["n"], record.get("up", np.nan), record.get("name", "")))
