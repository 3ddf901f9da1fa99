"""One story as Zeek and as Suricata log it."""

import json
from dataclasses import fields
from datetime import UTC, datetime

import numpy as np
import pytest

from hullwatch.data.events import Events, EventTable
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.file_reader import read_files
from hullwatch.formats.files.messages import messages_from
from hullwatch.profiles.logs import Logs
from tests.formats.samples import CONN, ZEEK, decode, line, tsv, zeek_header
from tests.formats.test_suricata import FLOW, SURICATA
from tests.rig import hullwatch

NOW, CLIENT, SERVER = CONN["ts"], "10.0.0.1", "192.0.2.7"
SVCCTL = [{"uuid": "367abb81-9844-35f1-ad32-98f038001003", "version": "2.0"}]
URL = "http://ann:hunter2@Shop.example:8080/cart?token=hunter2"


def zeek(port, **rest):
    ends = {"id.orig_h": CLIENT, "id.orig_p": 40000, "id.resp_h": SERVER, "id.resp_p": port}
    return {"ts": NOW, "uid": "C1"} | ends | rest


def eve(kind, port, body, *, back=False, after=0, **rest):
    source, destination = ((CLIENT, 40000), (SERVER, port))[:: -1 if back else 1]
    ends = dict(zip(("src_ip", "src_port", "dest_ip", "dest_port"), source + destination, strict=True))
    time = datetime.fromtimestamp(NOW + after, UTC).isoformat()
    return {"timestamp": time, "flow_id": 77, "event_type": kind} | ends | {kind: body} | rest


def query(number, **rest):
    return eve("dns", 53, {"type": "query", "id": number, "rrname": rf"A\x00{number}.Example", "rrtype": "A"}, **rest)


def answer(number):
    answers = [{"rdata": "b.example"}, {"soa": {}}, {"rdata": "192.0.2.9"}]
    body = query(number)["dns"] | {"type": "answer", "rcode": "NOERROR", "answers": answers}
    return eve("dns", 53, body, back=True)


ZEEK_LOGS = {
    "dns": zeek(53, proto="udp", query=r"a\x001.example", qtype_name="A", rcode_name="NOERROR",
                answers=["b.example", "192.0.2.9"]),
    "x509": {"ts": NOW + 0.1, "fingerprint": "0aff", "certificate.version": 3,
             "certificate.subject": r"CN=me,O=A\, Inc.", "certificate.issuer": r"CN=me,O=A\, Inc."},
    "ssl": zeek(443, server_name="A.example", established=True, cert_chain_fps=["0aff", "0bff"]),
    "http": zeek(3128, trans_depth=1, method="GET", host="shop.example", uri=URL, user_agent="Some agent/1",
                 password="hunter2", status_code=200, response_body_len=5, resp_mime_types=["text/html"]),
    "files": zeek(445, fuid="F1", source="SMB", mime_type="application/x-dosexec", filename=r"temp\a.exe",
                  is_orig=True, seen_bytes=900),
    "smb_mapping": zeek(445, path=r"\\server\admin$", service=None, native_file_system=None, share_type="DISK"),
    "dce_rpc": zeek(445, rtt=0.1, named_pipe="svcctl", endpoint="svcctl", operation="CreateServiceW"),
    "kerberos": zeek(88, request_type="AS", client="PC7$/EXAMPLE", service="krbtgt/EXAMPLE", success=False,
                     error_msg="KDC_ERR_PREAUTH_FAILED"),
    "ntlm": zeek(445, username="Ann", hostname="PC7", success=True),
    "ssh": zeek(22, auth_success=True, auth_attempts=2, client="SSH-2.0-OpenSSH_9.6"),
    "dhcp": {"ts": NOW, "uids": ["C1"], "client_addr": CLIENT, "server_addr": SERVER, "mac": "02:00:00:00:00:0A",
             "host_name": "PC7", "assigned_addr": CLIENT},
    "notice": {"ts": NOW, "note": "Scan::Port_Scan", "msg": f"Seen at {URL}", "src": CLIENT, "dst": SERVER},
    "intel": zeek(80, **{"seen.indicator": "a.example", "seen.indicator_type": "Intel::DOMAIN"}),
}  # fmt: skip
EVE = [
    query(1),
    answer(1),
    eve("tls", 443, {"sni": "a.example", "subject": "O=A, Inc., CN=me", "issuerdn": "O=A, Inc., CN=me",
                     "fingerprint": "0a:FF"}),
    eve("http", 3128, {"http_method": "GET", "hostname": "shop.example", "url": URL, "cookie": "hunter2", "length": 5,
                       "http_user_agent": "Some agent/1", "status": 200, "http_content_type": "text/html; a=b"}),
    eve("fileinfo", 445, {"filename": r"temp\a.exe", "magic": "PE32 executable", "size": 900}, app_proto="smb"),
    eve("smb", 445, {"command": "SMB2_COMMAND_SESSION_SETUP", "status": "STATUS_SUCCESS",
                     "ntlmssp": {"user": "Ann", "host": "PC7"}}),
    eve("smb", 445, {"command": "SMB2_COMMAND_TREE_CONNECT", "tree_id": 1, "share": r"\\server\admin$"}),
    eve("smb", 445, {"command": "SMB2_COMMAND_WRITE", "tree_id": 1, "filename": r"temp\a.exe"}),
    eve("smb", 445, {"command": "SMB2_COMMAND_WRITE", "tree_id": 2, "dcerpc": {"interfaces": SVCCTL}}),
    eve("smb", 445, {"command": "SMB2_COMMAND_IOCTL", "tree_id": 2, "dcerpc": {"opnum": 12}}),
    eve("krb5", 88, {"msg_type": "KRB_AS_REQ", "cname": "PC7$"}, back=True),
    eve("krb5", 88, {"msg_type": "KRB_ERROR", "failed_request": "KRB_AS_REQ", "cname": "<empty>",
                     "sname": "krbtgt/EXAMPLE", "error_code": "KDC_ERR_PREAUTH_FAILED"}),
    eve("ssh", 22, {"client": {"software_version": "OpenSSH_9.6"}}),
    eve("dhcp", 67, {"dhcp_type": "ack", "client_mac": "02:00:00:00:00:0a", "hostname": "pc7", "assigned_ip": CLIENT},
        back=True),
    eve("alert", 443, {"signature_id": 9, "signature": "A rule", "category": "Trojan", "severity": 1}, back=True),
]  # fmt: skip
PLACE = ("after", "number")
CERTIFICATE = "CN=me, O=A, Inc."
BOTH = [
    ("dns", {"query": r"a\x001.example", "type": "A", "rcode": "NOERROR", "answers": "b.example,192.0.2.9"}),
    ("tls", {"server_name": "a.example", "subject": CERTIFICATE, "self_signed": 1, "fingerprint": "0aff"}),
    ("http", {"host": "shop.example", "path": "/cart", "proxied": 1, "status": 200, "response_type": "text/html"}),
    ("files", {"name": r"temp\a.exe", "executable": 1, "upload": 1, "protocol": "smb", "size": 900}),
    ("smb", {"share": "ADMIN$", "action": "connect"}),
    ("smb", {"name": r"temp\a.exe", "action": "write", "executable": 1}),
    ("rpc", {"interface": "svcctl", "operation": "CreateServiceW"}),
    ("logins", {"request": "AS", "client": "pc7$", "host_name": "pc7", "success": 0, "service": "krbtgt/example"}),
    ("logins", {"protocol": "ntlm", "client": "ann", "host_name": "pc7", "success": 1}),
    ("ssh", {"client": "OpenSSH_9.6", "destination_port": 22}),
    ("dhcp", {"mac": "02:00:00:00:00:0a", "host_name": "pc7", "assigned_ip": CLIENT}),
]
ZEEKS = [
    ("alerts", {"origin": "notice", "category": "Scan", "signature": "Seen at http://Shop.example:8080/cart"}),
    ("alerts", {"origin": "intel", "id": "a.example"}),
]
SURICATAS = [("alerts", {"origin": "signature", "id": "9", "severity": 1, "from_server": 1, "destination_port": 443})]


def rows(table: EventTable):
    columns = {each.name: getattr(table, each.name).tolist() for each in fields(table) if each.name not in PLACE}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def listed(events):
    return sorted(json.dumps(row) for table in events.tables().values() for row in rows(table))


def zeek_tsv(record):
    def cell(value):
        return ",".join(value) if type(value) is list else value.replace("\\", "\\\\") if type(value) is str else value

    return tsv({name: cell(value) for name, value in record.items()}, record)


def zeek_stream(syntax, copies):
    if syntax == "tsv":
        headers = [each for name, log in ZEEK_LOGS.items() for each in (b"#path\t" + name.encode(), *zeek_header(log))]
        return headers + list(map(zeek_tsv, ZEEK_LOGS.values())) * copies
    wrap = {"json": dict, "nested": lambda record: {"log": record}, "string": lambda record: {"m": json.dumps(record)}}
    return [line(wrap[syntax](record)) for record in ZEEK_LOGS.values()] * copies


def assert_story(events, expected, copies=1):
    for kind, values in expected:
        wanted = values | {"source_ip": CLIENT, "destination_ip": SERVER}
        assert sum(row.items() >= wanted.items() for row in rows(events.tables()[kind])) == copies, (kind, values)
    assert "hunter2" not in "".join(listed(events))


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.parametrize("syntax", ["tsv", "json", "nested", "string"])
def test_zeeks_logs_in_one_stream(syntax, copies):
    decoded = decode(ZEEK, zeek_stream(syntax, copies))
    assert (decoded.rejects, decoded.passed_over, len(decoded.events)) == ((), 0, 13 * copies)
    assert_story(decoded.events, BOTH + ZEEKS, copies)
    assert decoded.events.dns.site.tolist() == ["site"] * copies


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.parametrize("pipeline", [SURICATA, ZEEK])
def test_suricatas_events_give_the_same_columns(pipeline, copies):
    decoded = decode(pipeline, list(map(line, EVE)) * copies)
    assert (decoded.rejects, decoded.passed_over) == ((), 0)
    assert_story(decoded.events, BOTH + SURICATAS, copies)


@pytest.mark.parametrize("size", [1, 4, 100])
def test_each_query_is_one_row_whatever_the_batches_and_whether_or_not_it_is_answered(size):
    messages = [line(each) for each in (*map(query, range(6)), answer(4), answer(1), query(6, after=60), *EVE[2:])]
    decoder, parts = decoder_for(SURICATA, "site"), []
    for at in range(0, len(messages), size):
        parts.append(decoder.decode(part := messages[at : at + size], [None] * len(part)).events)
    assert len(Events.concatenate(parts).dns) == 6
    events = Events.concatenate([*parts, decoder.flush().events])
    found = sorted(zip(events.dns.query.tolist(), events.dns.rcode.tolist(), strict=True))
    assert found == [(rf"a\x00{number}.example", "NOERROR" * (number in (1, 4))) for number in range(7)]
    assert_story(events, BOTH[1:])


@pytest.mark.parametrize("copies", [1, 40])
def test_logs_that_share_fields_with_those_that_are_read_are_passed_over(copies):
    others = [zeek(25, trans_depth=1, helo="a"), zeek(5060, trans_depth=0, method="INVITE", uri="sip:a")]
    others.append(zeek(1812, username="ann", mac="02:00:00:00:00:0a", result="failed"))
    decoded = decode(ZEEK, [line(each) for each in (ZEEK_LOGS["http"], ZEEK_LOGS["ntlm"], *others)] * copies)
    assert (decoded.events.counts(), decoded.passed_over) == ({"http": copies, "logins": copies}, 3 * copies)


@pytest.mark.parametrize("copies", [1, 40])
def test_neither_length_nor_stray_bytes_hide_a_request(copies):
    record = line(ZEEK_LOGS["http"] | {"uri": "/" + "a" * 9000, "user_agent": "BYTES"}).replace(b"BYTES", b"\xff")
    requests = decode(ZEEK, [record] * copies).events.http
    assert (requests.path.tolist(), requests.proxied.sum()) == (["/" + "a" * 2047] * copies, 0)


def test_connect_names_the_host_that_the_proxy_was_asked_for():
    (row,) = rows(
        decode(SURICATA, [line(eve("http", 3128, {"http_method": "CONNECT", "url": "A.example:443"}))]).events.http
    )
    assert (row["host"], row["path"], row["proxied"]) == ("a.example", "", 1)


def test_a_file_log_from_before_zeek_5_is_turned_from_client_to_server():
    record = {"ts": NOW, "tx_hosts": [SERVER], "rx_hosts": [CLIENT], "conn_uids": ["C1"], "is_orig": False}
    events = decode(ZEEK, [line(record | {"seen_bytes": 5, "source": source}) for source in ("HTTP", "SSL")]).events
    assert_story(events, [("files", {"link": "C1", "upload": 0})])


def write_logs(folder, logs):
    for name, record in logs.items():
        (folder / f"{name}.log").write_bytes(b"\n".join([*zeek_header(record), zeek_tsv(record), b""]))


@pytest.mark.parametrize("connections", [{}, {"conn": CONN}, {"conn": CONN | {"ts": NOW - 9000}}])
def test_a_folder_gives_its_events_before_or_after_their_connection_or_with_none(tmp_path, connections):
    write_logs(tmp_path, ZEEK_LOGS | connections)
    events = Events.concatenate(chunk.events for _, chunk in read_files(ZEEK, [tmp_path], "site"))
    assert_story(events, BOTH + ZEEKS)
    messages = [value for chunk in messages_from(ZEEK, [tmp_path]) for value in chunk.values["records"]]
    assert listed(decode(ZEEK, messages).events) == listed(events)


def test_a_dns_log_alone_is_hunted_and_its_broken_lines_fail_nothing(tmp_path):
    record = ZEEK_LOGS["dns"]
    (log := tmp_path / "dns.log").write_bytes(b"\n".join([line(record), b'{"ts": 1, "u', line(record | {"ts": "x"})]))
    said = hullwatch("hunt", "zeek", log).stderr
    assert "dns.log, line 2: Not JSON" in said
    assert "1 of other logs, passed over 2" in said
    checked = hullwatch("check", "zeek", log).stdout
    assert ("Logs: dns 1." in checked, "No conn.log" in checked, "No dns.log" in checked) == (True, True, False)


def test_both_sensors_files_are_merged_by_time_and_count_the_same_bytes(tmp_path):
    (folder := tmp_path / "zeek").mkdir()
    hours = [NOW + 3600 * hour for hour in range(5)]
    (folder / "conn.log").write_bytes(b"\n".join(line(CONN | {"ts": at, "uid": f"C{at}"}) for at in hours))
    counters = {"pkts_toserver": 10, "bytes_toserver": 1140, "pkts_toclient": 12, "bytes_toclient": 3168}
    flows = [FLOW | {"flow": counters | {"start": at, "end": at + 1.5}} for at in hours]
    (tmp_path / "eve.json").write_bytes(b"\n".join(map(line, [EVE[2], *flows])))
    batches = [chunk.batch.flows for _, chunk in read_files(ZEEK, [folder, tmp_path / "eve.json"])]
    read = type(batches[0]).concatenate(batches)
    assert read.start.tolist() == np.repeat(hours, 2).tolist()
    assert (set(read.source_bytes), set(read.destination_bytes)) == ({1000}, {3000})
    assert sorted(read.domain.tolist()) == [""] * 5 + ["a.example"] * 5


@pytest.mark.parametrize(("pipeline", "stream"), [(ZEEK, "tsv"), (ZEEK, "string"), (SURICATA, "eve")])
def test_the_lines_that_are_kept_for_a_restart_have_no_secrets_and_still_name_connections(pipeline, stream):
    ftp = eve("ftp", 21, {"command": "PASS", "command_data": "hunter2"})
    lines = list(map(line, [ftp, *EVE])) if stream == "eve" else zeek_stream(stream, 1)
    kept = decoder_for(pipeline, "site", lines=True).decode(lines, [None] * len(lines)).lines_to_keep
    assert b"hunter2" not in b"".join(kept)
    restarted = decoder_for(pipeline, "site", lines=True)
    restarted.decode(kept, [None] * len(kept))
    later = [line(FLOW)] if stream == "eve" else [line(CONN)]
    assert restarted.decode(later, [None]).batch.flows.domain.tolist() == ["shop.example"]


@pytest.mark.parametrize(
    "wrap", [line, lambda record: line({"a": {"b": record}}), lambda record: line({"m": tsv(record).decode()})]
)
def test_a_connection_is_written_after_its_end_and_its_timeout_in_any_envelope(wrap):
    records = [CONN, CONN | {"conn_state": "S1"}, CONN | {"proto": "udp", "service": "dns"}]
    times = decoder_for(ZEEK, "site").write_times([*map(wrap, records), line(ZEEK_LOGS["dns"]), b"nothing"])
    assert (times - NOW).tolist() == [6.5, 301.5, 11.5, 0, -np.inf]


@pytest.mark.parametrize("cut", range(7))
def test_a_stream_keeps_its_order_across_logs_wherever_it_is_cut(cut):
    names = ["http", "conn", "dns", "http", "conn", "conn", "dns"]
    lines, decoder = [line(ZEEK_LOGS.get(name, CONN)) for name in names], decoder_for(ZEEK, "site")
    first, second = (decoder.decode(part, [None] * len(part)) for part in (lines[:cut], lines[cut:]))
    events = Events.concatenate([first.events, second.events.behind(len(first.batch))])
    found = {name: rows.tolist() for name, rows in Logs(3, events).rows.items()}
    assert found == {"conn": [1, 4, 5], "http": [0, 3], "dns": [2, 6]}


@pytest.mark.parametrize("cut", range(6))
def test_an_unanswered_query_comes_where_its_wait_ends(cut):
    visits = [eve("tls", 443, {"sni": "a.example"}, after=after) for after in (10, 40, 90)]
    lines, decoder = (
        list(map(line, [query(1), visits[0], FLOW, visits[1], FLOW, visits[2]])),
        decoder_for(SURICATA, "x"),
    )
    first, second = (decoder.decode(part, [None] * len(part)) for part in (lines[:cut], lines[cut:]))
    events = Events.concatenate([first.events, second.events.behind(len(first.batch))])
    found = {name: rows.tolist() for name, rows in Logs(2, events).rows.items()}
    assert found == {"conn": [1, 4], "tls": [0, 2, 5], "dns": [3]}
