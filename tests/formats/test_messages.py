import json
import subprocess
import sys

import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.demo.simulator import Simulator
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.messages import messages_from, record_from
from tests.formats.samples import CONN, TOY, ZEEK, assert_same, decode, features, line, read

WIRE = {"id": "a", "seconds": 2, "sent_bytes": 1500, "proto": "tcp"}


def wire(**changes):
    return line(WIRE | changes)


def test_a_sensor_fills_only_its_own_columns():
    batch = decode(TOY, [wire(peers=7)], "wire").batch
    np.testing.assert_equal(batch.numbers, [[2, 1500, np.nan, np.nan]])
    assert (batch.ids.tolist(), batch.categories.tolist(), batch.reported.tolist()) == (
        ["a"],
        [["tcp"]],
        [[True, False]],
    )


@pytest.mark.parametrize(
    "message",
    [
        json.dumps(WIRE, indent=2).encode(),
        json.dumps(WIRE | {"seconds": "2", "extra": [{}]}, indent=2).encode(),
        b"\xef\xbb\xbf" + wire() + b"\r\n",
        line({"ID": "a", "Seconds": 2.0, "sent bytes": "1.5e3", "PROTO": "tcp"}),
        line({"id": "a", "seconds": 2, "sent": {"bytes": 1500}, "proto": "tcp"}),
    ],
)
def test_other_spellings_give_the_same_batch(message):
    assert_same(decode(TOY, [message], "wire").batch, decode(TOY, [wire()], "wire").batch)


@pytest.mark.parametrize("unset", [None, ""])
def test_null_or_empty_is_unset(unset):
    batch = decode(TOY, [wire(seconds=unset, proto=unset)], "wire").batch
    assert np.isnan(batch.numbers[0, 0])
    assert batch.categories.text()[0, 0] == ""


BAD = {
    "empty": (b"", "malformed"),
    "not JSON": (b"hello\nthere", "malformed"),
    "a list": (b"[1, 2]", "malformed"),
    "cut short": (wire()[:-3], "malformed"),
    "cut short over lines": (json.dumps(WIRE, indent=2).encode()[:-3], "malformed"),
    "NaN": (wire(seconds=float("nan")), "malformed"),
    "not UTF-8": (wire().replace(b"tcp", b"\xff"), "malformed"),
    "lone surrogate": (wire(proto="\ud800"), "malformed"),
    "out of range": (wire().replace(b"1500", b"1e999"), "wrong_type"),
    "huge integer": (wire(seconds=10**400), "wrong_type"),
    "text for a number": (wire(seconds="long"), "wrong_type"),
    "truth for a number": (wire(seconds=True), "wrong_type"),
    "list for a number": (wire(seconds=[1]), "wrong_type"),
    "object for a number": (wire(seconds={"a": 1}), "wrong_type"),
    "number for a category": (wire(proto=6), "wrong_type"),
    "another sensor's": (line({"id": "x", "error_rate": 0, "peers": 1}), "missing_features"),
    "one feature short": (wire().replace(b"seconds", b"minutes"), "missing_features"),
    "no id": (wire(id=None), "no_id"),
    "long id": (wire(id="é" * 129), "too_large"),
    "long category": (wire(proto="x" * 257), "too_large"),
    "long record": (wire(extra="x" * 2**20), "too_large"),
    "deep": (wire()[:-1] + b',"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too_large"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_message_is_rejected_and_its_neighbours_are_decoded(kind):
    message, reason = BAD[kind]
    decoded = decode(TOY, [wire(id="before"), message, wire(id="after")], "wire")
    assert [(reject.place, reject.reason) for reject in decoded.rejects] == [(1, reason)]
    assert (decoded.batch.ids.tolist(), decoded.places.tolist()) == (["before", "after"], [0, 2])


def test_a_bad_line_costs_its_message_only_that_line():
    many = b"\n".join([b"junk", wire(id="b"), b"", wire()[:-3], wire(id="c")])
    decoded = decode(TOY, [wire() + b"\n" + wire(id=7), many], "wire")
    assert (decoded.batch.ids.tolist(), decoded.places.tolist()) == (["a", "7", "b", "c"], [0, 0, 1, 1])
    assert [reject.text for reject in decoded.rejects] == ["junk", wire()[:-3].decode()]


def test_the_key_is_the_id_only_of_a_single_record_without_one():
    nameless = wire(id=None)
    values = [wire(), nameless, nameless + b"\n" + nameless, nameless, nameless]
    decoded = decode(TOY, values, "wire", [b"k0", b"k1", b"k2", b"\xff", b"k" * 257])
    assert decoded.batch.ids.tolist() == ["a", "k1"]
    assert [reject.reason for reject in decoded.rejects] == ["no_id", "no_id", "no_id", "too_large"]


def test_a_key_that_names_the_site_is_no_id():
    decoded = decode(TOY, [wire(id=None, error_rate=0, peers=1)], "oslo", [b"oslo"])
    assert [reject.reason for reject in decoded.rejects] == ["no_id"]


@pytest.mark.parametrize("uid", [None, "", "-"])
def test_flows_without_ids_get_distinct_ones_that_are_the_same_on_every_reading(uid):
    messages = [line(CONN | {"uid": uid, "id.orig_p": port}) for port in (1, 2, 1)]
    first, second, again = decode(ZEEK, messages).batch.ids
    assert first == again != second


def test_replayed_messages_decode_to_what_the_file_holds(tmp_path):
    (path := tmp_path / "conn.log").write_bytes(b"\n".join(Simulator(1).take(300, {"scan": 0.1})[0]))
    (messages,) = messages_from(ZEEK, [path])
    assert_same(decode(ZEEK, messages.values["records"], "").batch, read(ZEEK, path)[0])


def test_replay_gives_each_joined_sensor_its_own_features_and_no_label(tmp_path):
    (path := tmp_path / "flows").write_text("2,tcp,1500,0.25,,smurf\n")
    (messages,) = messages_from(TOY, [path])
    assert json.loads(messages.values["wire"][0]) == WIRE | {"id": messages.ids[0]}
    assert json.loads(messages.values["crowd"][0]) == {"id": messages.ids[0], "error_rate": 0.25, "peers": None}
    assert messages.labels.tolist() == ["smurf"]


def test_a_labels_record_reports_only_the_sensors_that_it_gives():
    assert_same(record_from(TOY, "a", WIRE), decode(TOY, [wire()], "wire").batch)


def test_a_labels_zeek_record_is_given_no_traffic_that_it_never_had():
    batch, whole = record_from(ZEEK, "C1", CONN), decode(ZEEK, [line(CONN)]).batch
    assert batch.reported.tolist() == [[True, True, False]]
    assert features(ZEEK, batch)["received_packet_size"] == 250
    assert np.isnan(features(ZEEK, batch)["repeats"])
    np.testing.assert_equal(record_from(ZEEK, "C1", features(ZEEK, whole)).numbers, whole.numbers)


@pytest.mark.parametrize(
    ("record", "words"), [({}, "lacks seconds"), ({"peers": 1}, "lacks error_rate"), (WIRE | {"seconds": "x"}, "'x'")]
)
def test_a_bad_record_in_a_label_is_explained(record, words):
    with pytest.raises(HullwatchError, match=words):
        record_from(TOY, "a", record)


def test_the_label_cannot_be_a_feature():
    with pytest.raises(HullwatchError, match="'hot' cannot be a feature"):
        decoder_for(load_pipeline("nsl-kdd", ["records.label=hot"]), "content")


def test_decoding_loads_no_heavy_library():
    script = (
        "import sys; from tests.formats.samples import *;"
        "assert len(decode(ZEEK, [line(CONN), b'junk', tsv(CONN)] * 50).batch) == 100;"
        "print(*{'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
