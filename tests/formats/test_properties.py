"""The decoders under arbitrary input."""

import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.file_reader import read_files
from hullwatch.formats.files.label_files import read_labels
from hullwatch.formats.files.messages import record_from
from hullwatch.formats.json import json_records
from hullwatch.formats.tables.draft import draft_pipeline
from tests.formats.samples import CONN, TOY, ZEEK, assert_same, decode, line, tsv, zeek_header
from tests.formats.test_messages import WIRE
from tests.formats.test_suricata import FLOW, alert, mapping
from tests.formats.test_tables import ARFF, CLEAN

STREAMS = {
    "table": (TOY, WIRE | {"error_rate": 0.5, "peers": 1}, [*CLEAN.encode().split(), *ARFF.encode().splitlines()]),
    "zeek": (ZEEK, CONN, [*zeek_header(), tsv(CONN), line({"conn": CONN}), line({"message": tsv(CONN).decode()})]),
    "suricata": (mapping({"1": "scan"}), FLOW, [alert(1, "a", "b")]),
}
TRAPS = [
    b'"',
    b"'",
    b",",
    b";",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"e999",
    b"-",
    b"#",
    b"{",
]
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["0001-01-01T00:00+23:59", 1e308])
)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2), max_leaves=3
)


def altered(record):
    choices = {name: altered(value) | JSON if isinstance(value, dict) else JSON for name, value in record.items()}
    change = st.sampled_from(list(record)).flatmap(lambda name: st.tuples(st.just(name), choices[name]))
    return st.lists(change, max_size=3).map(lambda changes: record | dict(changes))


@st.composite
def damaged(draw, samples):
    value = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(value)))
        value = (
            value[:at] + draw(st.sampled_from(TRAPS) | st.binary(max_size=3)) + value[at + draw(st.integers(0, 3)) :]
        )
    return value


def values_for(format):
    _, record, samples = STREAMS[format]
    return st.lists(st.binary() | damaged([line(record), *samples]) | altered(record).map(line), max_size=8)


VALUES = {format: values_for(format) for format in STREAMS}


def assert_sound(batch):
    assert not any(
        np.isinf(c).any() for c in (batch.numbers, *batch.flows.columns().values()) if isinstance(c, np.ndarray)
    )
    texts = [
        *batch.ids,
        *batch.categories.text().ravel(),
        *(v for c in batch.flows.columns().values() if not isinstance(c, np.ndarray) for v in c.tolist()),
    ]
    assert all(len(text.encode()) <= 3 * 256 for text in texts)
    assert all(0 < len(id.encode()) <= 256 for id in batch.ids)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # Other tests' sockets may be collected here.
@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize("format", STREAMS)
@given(data=st.data())
@pytest.mark.slow
def test_any_bytes_give_a_sound_batch_and_spare_a_good_neighbour(format, lines, data):
    pipeline, record, _ = STREAMS[format]
    values = [*data.draw(VALUES[format]), line(record)]
    decoded = decoder_for(pipeline, "site", lines=lines).decode(values, [b"k%d" % n for n in range(len(values))])
    assert_sound(decoded.batch)
    assert decoded.places.tolist() == sorted(decoded.places)
    assert (decoded.places[-1], len(decoded.places), len(decoded.labels)) == (
        len(values) - 1,
        *[len(decoded.batch)] * 2,
    )
    assert all(
        json.dumps([r.detail, r.text], ensure_ascii=False).encode() and "\n" not in r.detail for r in decoded.rejects
    )


@pytest.mark.parametrize("format", STREAMS)
@given(data=st.data())
@pytest.mark.slow
def test_messages_decode_alike_together_and_one_by_one(format, data):
    pipeline, record, _ = STREAMS[format]
    values = [*data.draw(VALUES[format]), line(record)]
    whole, decoder = decoder_for(pipeline, "site").decode(values, [None] * len(values)), decoder_for(pipeline, "site")
    singles = [decoder.decode([value], [None]) for value in values]
    assert_same(whole.batch, Batch.concatenate([single.batch for single in singles]))
    assert [reject.place for reject in whole.rejects] == [at for at, one in enumerate(singles) for _ in one.rejects]


@pytest.mark.parametrize("format", STREAMS)
@given(data=st.data())
def test_every_json_message_is_a_row_a_reject_or_passed_over(format, data):
    pipeline, record, _ = STREAMS[format]
    values = data.draw(st.lists((altered(record) | JSON).map(line), max_size=6))
    decoded = decoder_for(pipeline, "site").decode(values, [None] * len(values))
    assert len(decoded.batch) + len(decoded.rejects) + decoded.passed_over == len(values)


@settings(max_examples=60)
@pytest.mark.parametrize("format", STREAMS)
@given(data=st.data())
@pytest.mark.slow
def test_any_file_or_labels_record_is_read_or_refused_in_one_line(tmp_path_factory, format, data):
    pipeline, record, _ = STREAMS[format]
    (path := tmp_path_factory.getbasetemp() / format).write_bytes(b"\n".join(data.draw(VALUES[format])))
    given_record = json.loads(line(data.draw(altered(record))))
    for read in (
        lambda: [assert_sound(chunk.batch) for _, chunk in read_files(pipeline, [path])],
        lambda: assert_sound(record_from(pipeline, "a", given_record)),
        lambda: read_labels(pipeline, path, dict),
        lambda: draft_pipeline(path),
    ):
        refusal = ""
        try:
            read()
        except HullwatchError as error:
            refusal = str(error)
        assert "\n" not in refusal


@pytest.mark.parametrize("format", STREAMS)
@given(data=st.data())
@pytest.mark.slow
def test_the_columnar_readers_read_just_what_is_read_one_by_one(format, data):
    pipeline, record, _ = STREAMS[format]
    wrap = data.draw(st.sampled_from([dict, lambda inner: {"a": inner}, lambda inner: {"a": json.dumps(inner)}]))
    values = [line(wrap(each)) for each in (record, *data.draw(st.lists(altered(record), max_size=6)), record)]
    slow = decode(pipeline, values)
    for changes in ({"FEW": 1}, {"FEW": 3}):
        with mock.patch.multiple(json_records, **changes):
            fast = decode(pipeline, values)
        assert_same(fast.batch, slow.batch)
        assert (fast.others, fast.notes) == (slow.others, slow.notes)
        assert [reject.place for reject in fast.rejects] == [reject.place for reject in slow.rejects]
