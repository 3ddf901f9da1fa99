import json

import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.demo.simulator import Simulator
from hullwatch.formats.decoders import decoder_for
from tests.formats.samples import CONN, ZEEK, assert_same, decode, features, line, read, tsv, zeek_header

DNS = {"ts": 1700000000.0, "uid": "C2", "id.orig_h": "10.0.0.1", "id.resp_p": 53, "proto": "udp", "query": "a.example"}
NESTED = {name: value for name, value in CONN.items() if "." not in name} | {
    "id": {name[3:]: value for name, value in CONN.items() if "." in name}
}
SPELLINGS = {
    "underscores": [line({name.replace(".", "_"): value for name, value in CONN.items()})],
    "nested": [line(NESTED)],
    "milliseconds": [line(CONN | {"ts": 1700000000250})],
    "ISO 8601": [line(CONN | {"ts": "2023-11-14T22:13:20.250000Z"})],
    "ISO 8601 with an offset": [line(CONN | {"ts": "2023-11-15T00:13:20.25+0200"})],
    "tagged": [line({"conn": CONN})],
    "Vector": [line({"message": line(CONN).decode(), "host": "a"})],
    "Vector with TSV": [line({"message": row.decode()}) for row in (*zeek_header(), tsv(CONN))],
    "TSV": [*zeek_header(), tsv(CONN)],
    "TSV in one message": [b"\n".join([*zeek_header(), tsv(CONN), b"#close\t2023"])],
    "TSV without its header": [tsv(CONN)],
    "TSV with ip_proto": [tsv(CONN) + b"\t6"],
    "TSV reordered": [*zeek_header(sorted(CONN)), tsv(CONN, sorted(CONN))],
}


def test_the_features_and_context_of_a_record_worked_by_hand():
    batch = decode(ZEEK, [line(CONN)], "oslo").batch
    expected = {
        "duration": 1.5, "orig_bytes": 300, "upload_share": 0.25, "local_orig": 1, "local_resp": 0, "port": "443",
        "sent_packet_size": 100, "received_packet_size": 250, "resp_syn": 1, "orig_reset": 0, "conn_state": "SF",
    }  # fmt: skip
    assert features(ZEEK, batch).items() >= expected.items()
    assert {name: column.tolist()[0] for name, column in batch.flows.set_columns().items()} == {
        "site": "oslo", "start": 1700000000.25, "end": 1700000001.75, "transport": "tcp", "protocol": "ssl",
        "source_ip": "10.0.0.1", "source_port": 40000, "source_bytes": 1000, "source_packets": 10,
        "destination_ip": "192.0.2.7", "destination_port": 443, "destination_bytes": 3000, "destination_packets": 12,
        "delay": 1.5, "refused": 0, "source_local": 1, "destination_local": 0,
    }  # fmt: skip


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_connection(spelling):
    decoded = decode(ZEEK, SPELLINGS[spelling])
    assert_same(decoded.batch, decode(ZEEK, [line(CONN)]).batch)
    assert (decoded.rejects, decoded.passed_over) == ((), 0)


@pytest.mark.parametrize("unset", ["-", "NONE"])
def test_tsv_and_json_give_the_same_features_for_a_whole_stream(unset):
    messages = Simulator(3).take(1500, {"scan": 0.1, "beacon": 0.05})[0]
    rows = [tsv(json.loads(message), unset=unset) for message in messages]
    assert_same(decode(ZEEK, [*zeek_header(unset=unset), *rows]).batch, decode(ZEEK, messages).batch)


def test_other_logs_are_counted_and_passed_over():
    others = [line(DNS), line({"dns": DNS}), line({"message": line(DNS).decode()}), *zeek_header(DNS), tsv(DNS, DNS)]
    decoded = decode(ZEEK, [*others, tsv(CONN), tsv(DNS, DNS), line(CONN | {"uid": "C3"})])
    assert (decoded.batch.ids.tolist(), decoded.others, decoded.rejects) == (["C1", "C3"], {"dns records": 5}, ())


@pytest.mark.parametrize(
    "broken",
    [
        line({name: value for name, value in CONN.items() if name != "id.resp_h"}),
        line({"ts": 1, "uid": "C9"}),
        line({"hello": "world"}),
        line({"message": "hello"}),
        line(CONN | {"ts": "yesterday"}),
        b"hello\tworld",
        b"# hello",
        tsv(CONN, list(CONN)[:13]),
        tsv(CONN, [name for name in CONN if name != "service"]),
    ],
)
def test_a_broken_conn_record_is_not_mistaken_for_another_log_and_spoils_no_later_one(broken):
    decoded = decode(ZEEK, [broken, tsv(CONN)])
    assert ([reject.place for reject in decoded.rejects], decoded.passed_over, len(decoded.batch)) == ([0], 0, 1)


def test_a_line_that_is_not_json_in_a_json_log_is_rejected_and_not_taken_for_a_title(tmp_path):
    (path := tmp_path / "conn.log").write_bytes(b"\n".join([b"oops", line(CONN), b"", line(CONN)[9:], line(CONN)]))
    batch, _, rejects = read(ZEEK, path)
    assert (len(batch), [(reject.place, reject.reason) for reject in rejects]) == (
        2,
        [(1, "malformed"), (4, "malformed")],
    )


def test_logs_joined_with_cat_may_change_their_columns(tmp_path):
    older = [name for name in reversed(CONN) if name != "local_resp"]
    (path := tmp_path / "conn.log").write_bytes(
        b"\n".join([*zeek_header(), tsv(CONN), b"#close\tx", *zeek_header(older), tsv(CONN, older)])
    )
    batch, _, rejects = read(ZEEK, path)
    np.testing.assert_equal(batch.numbers[:, :6], [[1.5, 300, 900, 0.25, 1, 0], [1.5, 300, 900, 0.25, 1, np.nan]])
    assert not rejects


def test_a_pipeline_can_make_a_feature_of_any_other_field():
    pipeline = load_pipeline("zeek", ["sensors.link.numbers=['vlan']"])
    batch = decode(pipeline, [line(CONN | {"vlan": 7}), line(CONN)]).batch
    np.testing.assert_equal(batch.numbers[:, -1], [7, np.nan])


def test_the_order_of_services_does_not_matter():
    batch = decode(ZEEK, [line(CONN | {"service": service}) for service in ("ssl,http", "http,ssl")]).batch
    assert {features(ZEEK, batch, row)["service"] for row in (0, 1)} == {"http,ssl"}


def test_iot23_labels_after_three_spaces_name_the_attack(tmp_path):
    *top, names = zeek_header()
    rows = [tsv(CONN) + ending for ending in (b"   Benign   -", b"   Malicious   C&C", b"   Malicious   -")]
    (path := tmp_path / "conn.log").write_bytes(b"\n".join([*top, names + b"   label   detailed-label", *rows]))
    assert [ZEEK.class_of(label) for label in read(ZEEK, path)[1]] == ["normal", "c&c", "malicious"]


def test_addresses_ids_and_clock_time_are_no_features():
    messages = Simulator(4).take(500, {"scan": 0.1})[0]
    records = [record | {"ts": round(record["ts"]), "duration": 1} for record in map(json.loads, messages)]
    moved = [
        r | {"ts": r["ts"] - 10**8, "uid": "D" + r["uid"]} | {n: "fe80::" + r[n] for n in ("id.orig_h", "id.resp_h")}
        for r in records
    ]
    here, there = (decode(ZEEK, list(map(line, some))).batch for some in (records, moved))
    np.testing.assert_equal((here.numbers, here.categories.text()), (there.numbers, there.categories.text()))


def test_each_site_has_windows_of_its_own():
    decoders = [decoder_for(ZEEK, site) for site in ("oslo", "lima")]
    batch = Batch.concatenate([decoders[site].decode([line(CONN)], [None]).batch for site in (0, 0, 1)])
    assert [features(ZEEK, batch, row)["repeats"] for row in range(3)] == [1, 2, 1]
    assert batch.flows.site.tolist() == ["oslo", "oslo", "lima"]


@pytest.mark.parametrize("unit", [10**3, 10**6, 10**9])
def test_epoch_time_may_be_in_any_unit(unit):
    assert decode(ZEEK, [line(CONN | {"ts": 1700000000250 * unit // 1000})]).batch.flows.start.tolist() == [CONN["ts"]]


def test_icmp_over_ipv6_has_its_own_name_in_a_verdict_and_a_zone_is_dropped():
    batch = decode(
        ZEEK, [line(CONN | {"proto": "icmp", "id.orig_h": host}) for host in ("fe80::1%eth0", "10.0.0.1")]
    ).batch
    assert (batch.flows.transport.tolist(), batch.flows.source_ip.tolist()[0]) == (["ipv6-icmp", "icmp"], "fe80::1")
    assert features(ZEEK, batch)["proto"] == "icmp"


@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize("conn_header", [False, True])
def test_interleaved_logs_of_one_width_are_told_apart_by_their_cells(lines, conn_header):
    conn = CONN | {"ip_proto": 6}
    x509 = {"ts": 1.0, "fingerprint": "ab12"} | {f"certificate.{n}": "3" for n in range(20)}
    rdp = dict(list(conn.items())[:6]) | {f"rdp_{n}": "T" for n in range(16)}
    headers = [*zeek_header(conn) * conn_header, b"#path\tx509", *zeek_header(x509), b"#path\trdp", *zeek_header(rdp)]
    rows = [tsv(record, record) for record in (x509, conn, rdp, conn | {"uid": "C2"})] * 20
    first = decoder_for(ZEEK, "", lines=lines).decode([*headers, *rows], [None] * (len(headers) + 80))
    after_restart = decode(ZEEK, [first.headers.encode(), *rows])
    for decoded in (first, after_restart):
        assert (decoded.batch.ids.tolist(), decoded.passed_over, decoded.rejects) == (["C1", "C2"] * 20, 40, ())


def test_a_report_on_an_open_connection_does_not_take_the_id_of_its_final_record():
    report = CONN | {"duration": 600}
    batch = decode(ZEEK, [line(report | {"_path": "conn_long"}), line({"open_conn": report}), line(CONN)]).batch
    assert batch.ids.tolist() == ["C1-open-600", "C1-open-600", "C1"]
    np.testing.assert_equal(batch.flows.ongoing, [1, 1, np.nan])


@pytest.mark.parametrize("syntax", ["TSV", "JSON"])
def test_absent_columns_are_marked_and_named_once(syntax):
    cut = dict(list(CONN.items())[:12]) | {"local_orig": True, "local_resp": False}
    decoder, header = decoder_for(ZEEK, ""), zeek_header(cut) * (syntax == "TSV")
    first, second = (decoder.decode([*header, tsv(cut, cut) if header else line(cut)], [None] * 4) for _ in range(2))
    assert ("history, orig_pkts, orig_ip_bytes" in first.notes[0], second.notes) == (True, ())
    absent = {
        name for name, is_absent in zip(features(ZEEK, first.batch), first.batch.absent[0], strict=True) if is_absent
    }
    assert {"orig_syn", "sent_packet_size", "upload_share", "source_unanswered_rate"} < absent
    assert absent.isdisjoint({"duration", "conn_state", "repeats"})
    assert all(np.isnan(features(ZEEK, first.batch)[name]) for name in absent)


@pytest.mark.parametrize("after", [(), ("tunnel_parents",), ("tunnel_parents", "orig_cc", "resp_cc", "sensor")])
@pytest.mark.parametrize("history", ["ShADadFf", None])
def test_bros_older_columns_need_no_header(tmp_path, after, history):
    names = [*(name for name in CONN if name not in ("local_resp", "tunnel_parents")), *after]
    row = tsv(CONN | {"history": history}, names)
    (path := tmp_path / "conn.log").write_bytes(row + b"\n")
    expected = decode(ZEEK, [*zeek_header(names), row]).batch
    assert expected.flows.destination_bytes.tolist() == [3000]
    assert_same(decode(ZEEK, [row]).batch, expected)
    assert_same(read(ZEEK, path)[0].with_flows(site=["site"]), expected)


def test_a_row_with_only_the_fields_that_all_logs_share_is_passed_over_unless_it_says_that_it_is_a_connection():
    sparse = {name: value for name, value in CONN.items() if name in ("ts", "uid", "proto") or "." in name}
    decoded = decode(ZEEK, list(map(line, [sparse, CONN, {"rdp": sparse}, {"conn": sparse}])))
    assert (len(decoded.batch), decoded.passed_over, [reject.place for reject in decoded.rejects]) == (1, 2, [3])
