"""Records as shippers and exports wrap them: each form from a file, followed line by line, and as messages."""

import csv
import io
import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.limits import MAX_LINE
from tests.formats.samples import CONN, ZEEK, assert_same, decode, line, read, tsv, zeek_header
from tests.formats.test_suricata import FLOW, SURICATA

SHIPPER = {"@timestamp": "2024-01-01T00:00:00Z", "host": {"name": "a"}, "service": {"type": "x"}, "tags": ["a"]}
WRAPPERS = {
    "under a tag": lambda record: line({"north_conn": record}),
    "beside other fields": lambda record: line(SHIPPER | {"json": record}),
    "under a path": lambda record: line({"_id": "7", "_source": {"data": record}}),
    "under dotted names": lambda record: line({f"zeek.{name}": value for name, value in record.items()}),
    "as a string": lambda record: line(SHIPPER | {"log": json.dumps(record) + "\n"}),
    "twice": lambda record: line({"message": json.dumps(record), "event": {"original": json.dumps(record)}}),
    "parsed and as a string": lambda record: line({"message": json.dumps(record), "json": record}),
    "in a string in a string": lambda record: line({"body": json.dumps({"log": json.dumps(record)})}),
    "beside other JSON": lambda record: line({"notes": '{"replicas": 2}', "log": json.dumps(record)}),
    "in a list": lambda record: line({"hits": {"hits": [{"_source": record}]}}),
    "in an array": lambda record: line([record]),
    "syslog": lambda record: b"<13>Mar  1 09:01:10 fw1 sensor[100]: " + line(record),
    "RFC 5424": lambda record: b'<134>1 2024-01-01T00:00:00Z fw1 app 7 - [meta sequenceId="9"] ' + line(record),
    "Logstash": lambda record: b"2024-01-01T00:00:00.000Z %{host} " + line(record),
    "Logstash with ECS": lambda record: b"2024-01-01T00:00:00.000Z {name=fw1, id=7} " + line(record),
    "Fluentd": lambda record: b"2024-01-01T00:00:00+00:00\tsensor.log\t" + line(record),
    "syslog in a string": lambda record: line({"message": "Mar  1 09:01:10 fw1 sensor: " + json.dumps(record)}),
    "pretty": lambda record: json.dumps(record, indent=2).encode(),
    "after NULs": lambda record: bytes(50) + line(record),
    "with a stray byte": lambda record: line({"note": "cafe"} | record).replace(b"cafe", b"caf\xe9"),
}
TSV_WRAPPERS = {
    "syslog": lambda row: b"Mar  1 09:01:00 sensor1 zeek_conn: " + row,
    "rsyslog": lambda row: b"2024-01-01T00:00:00+00:00 sensor1 zeek: " + row.replace(b"\t", b"#011"),
    "as a string": lambda row: line(SHIPPER | {"log": row.decode()}),
    "with a time of the shipper's": lambda row: line({"ts": 5, "host": "a", "message": row.decode()}),
}


def conns(count):
    """Some lack optional fields, and the first is among them."""
    unanswered = {
        name: value for name, value in CONN.items() if name not in ("service", "duration", "orig_bytes", "resp_bytes")
    }
    kinds = [unanswered | {"conn_state": "S0"}, CONN, CONN]
    return [kinds[n % 3] | {"uid": f"C{n}", "ts": CONN["ts"] + n, "id.orig_p": 40000 + n} for n in range(count)]


def flows(count):
    return [FLOW | {"flow_id": 10**15 + n, "src_port": 40000 + n} for n in range(count)]


def every_way_in(pipeline, messages, folder):
    (path := folder / "records.log").write_bytes(b"\n".join(messages))
    from_file, _, rejects = read(pipeline, path)
    follower, lines = decoder_for(pipeline, "", lines=True), path.read_bytes().split(b"\n")
    followed = [follower.decode(part := lines[at : at + 31], [None] * len(part)) for at in range(0, len(lines), 31)]
    sent = decode(pipeline, messages, "")
    assert not [*rejects, *sent.rejects, *(reject for each in followed for reject in each.rejects)]
    return from_file, Batch.concatenate([each.batch for each in followed]), sent.batch


@pytest.mark.parametrize("count", [2, 60])
@pytest.mark.parametrize(("pipeline", "records"), [(ZEEK, conns), (SURICATA, flows)], ids=["zeek", "suricata"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_record_reads_as_the_bare_one(tmp_path, wrapper, pipeline, records, count):
    bare = decode(pipeline, list(map(line, records(count))), "").batch
    assert len(bare) == count
    for batch in every_way_in(pipeline, list(map(WRAPPERS[wrapper], records(count))), tmp_path):
        assert_same(batch, bare)


@pytest.mark.parametrize("header", [[], zeek_header()], ids=["headerless", "header"])
@pytest.mark.parametrize("wrapper", TSV_WRAPPERS)
def test_a_wrapped_row_reads_as_the_bare_one(tmp_path, wrapper, header):
    bare = decode(ZEEK, list(map(line, conns(60))), "").batch
    for batch in every_way_in(ZEEK, list(map(TSV_WRAPPERS[wrapper], [*header, *map(tsv, conns(60))])), tmp_path):
        assert_same(batch, bare)


def test_two_different_records_in_one_message_are_refused_until_a_setting_chooses():
    messages = [line({"before": record, "after": record | {"uid": "N" + record["uid"]}}) for record in conns(40)]
    decoded = decode(ZEEK, messages)
    assert (len(decoded.batch), len(decoded.rejects)) == (0, 40)
    assert all(word in decoded.rejects[0].detail for word in ("'before'", "'after'", "records.envelope"))
    assert decode(load_pipeline("zeek", ["records.envelope=after"]), messages).batch.ids[-1] == "NC39"


def test_what_is_passed_over_is_counted_by_kind():
    weird = {"ts": 1, "uid": "C1", "name": "odd"}
    assert decode(ZEEK, [line({"weird": weird}), line(weird | {"_path": "notice"})]).others == {
        "weird records": 1,
        "notice records": 1,
    }
    (kind,) = decode(SURICATA, [line({"event": {"event_type": "netflow"}})]).others
    assert all(words in kind for words in ("netflow events", "'event'", "netflow pipeline"))


def ecs(record):
    """As Filebeat's Zeek module leaves it in Elasticsearch."""
    own = ("local_orig", "local_resp", "missed_bytes", "history")
    sides = {
        side: {"ip": record[f"id.{end}_h"], "port": record[f"id.{end}_p"]}
        | {"bytes": record[f"{end}_ip_bytes"], "packets": record[f"{end}_pkts"]}
        for side, end in (("source", "orig"), ("destination", "resp"))
    }
    return sides | {
        "@timestamp": datetime.fromtimestamp(record["ts"], UTC).isoformat(timespec="milliseconds"),
        "event": {"dataset": "zeek.connection", "duration": int(record["duration"] * 1e9)},
        "service": {"type": "zeek"},
        "network": {"transport": record["proto"], "protocol": record["service"]},
        "zeek": {"session_id": record["uid"], "connection": {"state": "SF"} | {name: record[name] for name in own}},
    }


def kibana_csv(documents):
    def shown(name, cell):
        if name == "@timestamp":
            return datetime.fromisoformat(cell).strftime("%b %-d, %Y @ %H:%M:%S.%f")[:-3]
        return str(cell).lower() if isinstance(cell, bool) else f"{cell:,}" if isinstance(cell, int) else cell

    rows, text = pd.json_normalize(documents).to_dict("records"), io.StringIO()
    csv.writer(text).writerows([[*rows[0], "rule.name"], *([*map(shown, row, row.values()), "-"] for row in rows)])
    return text.getvalue().encode()


EXPORTS = {
    "documents": lambda documents: b"\n".join(map(line, documents)),
    "hits": lambda documents: b"\n".join(line({"_index": "a", "_source": each}) for each in documents),
    "Kibana": kibana_csv,
    "pandas": lambda documents: pd.json_normalize([{"_source": each} for each in documents]).to_csv().encode(),
    "Parquet": lambda documents: pd.DataFrame(documents).to_parquet(),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_elastics_documents_give_zeeks_flows_and_mark_the_payload_sizes_absent(tmp_path, export):
    records = [record for record in conns(60) if "duration" in record]
    (path := tmp_path / "export").write_bytes(EXPORTS[export](list(map(ecs, records))))
    (batch, _, rejects), bare = read(ZEEK, path), decode(ZEEK, list(map(line, records)), "").batch
    assert [ZEEK.numbers[column] for column in np.flatnonzero(batch.absent.all(axis=0))] == ["orig_bytes", "resp_bytes"]
    bare.numbers[:, 1:3] = np.nan
    assert_same(batch, bare)
    assert not rejects


@pytest.mark.parametrize("export", EXPORTS)
def test_elastics_documents_give_suricatas_flows_and_pass_over_its_other_events(tmp_path, export):
    def document(flow, kind):
        eve = {"event_type": kind, "flow_id": str(flow["flow_id"]), "flow": {"state": "closed"}, "tcp": flow["tcp"]}
        return {
            "event": {"start": flow["flow"]["start"], "end": flow["flow"]["end"]},
            "source": {"ip": flow["src_ip"], "port": flow["src_port"], "bytes": 120, "packets": 2},
            "destination": {"ip": flow["dest_ip"], "port": flow["dest_port"], "bytes": 40, "packets": 1},
            "network": {"transport": "tcp"},
            "suricata": {"eve": eve},
        }

    documents = [document(flow, kind) for flow in flows(40) for kind in ("alert", "flow")]
    (path := tmp_path / "export").write_bytes(EXPORTS[export](documents))
    batch, _, rejects = read(SURICATA, path)
    assert_same(batch, decode(SURICATA, list(map(line, flows(40))), "").batch)
    assert not rejects


@pytest.mark.parametrize("first", [b"x" * (MAX_LINE + 200_000), b'{"a": "' + b"x" * 3 * MAX_LINE + b'"}'], ids=len)
@pytest.mark.parametrize("syntax", [line, tsv])
def test_a_first_line_past_the_limit_costs_only_itself(tmp_path, first, syntax):
    lines = [first, *map(syntax, conns(3))]
    (path := tmp_path / "conn.log").write_bytes(b"\n".join(lines))
    followed, sent = decoder_for(ZEEK, "", lines=True).decode(lines, [None] * 4), decode(ZEEK, lines)
    for batch, rejects in (read(ZEEK, path)[::2], (followed.batch, followed.rejects), (sent.batch, sent.rejects)):
        assert (batch.ids.tolist(), [reject.reason for reject in rejects]) == (["C0", "C1", "C2"], ["too_large"])
