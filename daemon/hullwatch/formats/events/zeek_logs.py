"""Zeek's logs beside conn.log. The other spellings are Elastic's, and those of older versions of Zeek."""

from typing import Any

import numpy as np

from hullwatch.data import events
from hullwatch.data.categorical import Categorical
from hullwatch.features.recent_facts import Facts, hashes_of
from hullwatch.formats.events.event_log import Conversion, EventLog, FieldMap, Memory, Tables, as_they_are
from hullwatch.formats.events.spellings import are_executable, first_item, logins, requests
from hullwatch.formats.schema.rows import Rows

PROTO = r"tcp|udp|icmp|unknown_transport"
CONNECTION: FieldMap = {
    "link": ("id", "uid", "zeek.session_id"),
    "source_ip": ("text", "id.orig_h", "source.ip", "source.address"),
    "source_port": ("count", "id.orig_p", "source.port"),
    "destination_ip": ("text", "id.resp_h", "destination.ip", "destination.address"),
    "destination_port": ("count", "id.resp_p", "destination.port"),
}
SMB_ACTIONS = ("open", "read", "write", "rename", "delete")
CERTIFICATE = ("subject", "issuer", "fingerprint")
FLAG, NUMBER, MAYBE_NUMBER = "[TF]", r"\d+", r"-|[\d.e+-]+"


def _certificates(rows: Rows, memory: Memory) -> Tables:
    """ssl.log names a certificate by its fingerprint, or before Zeek 4.1 by its file's id."""
    keys = hashes_of(rows.columns["file"]), hashes_of(rows.columns["fingerprint"])
    key = np.where(keys[0] != 0, *keys)
    for name in CERTIFICATE:
        memory[name].exchange(Facts(key, rows.columns[name], rows.places), key[:0], rows.places[:0])
    return ()


def _handshakes(rows: Rows, memory: Memory) -> Tables:
    columns = rows.columns | {"fingerprint": rows.columns["fingerprints"].map(first_item)}
    key = hashes_of(Categorical.first_known(columns["files"].map(first_item), columns["fingerprint"]))
    for name in CERTIFICATE if key.any() else ():
        logged = memory[name].exchange(Facts(key[:0], Categorical.full(0), rows.places[:0]), key, rows.places).values
        columns[name] = Categorical.first_known(columns[name], logged)
    says_so = columns["validation"].apply(lambda text: text.replace("-", " ") == "self signed certificate", bool)
    return [(events.Handshakes, Rows(columns | {"self_signed": np.where(says_so, 1, np.nan)}, rows.places))]


def _files(rows: Rows, memory: Memory) -> Tables:
    """By default smb_files.log has no writes, so they are taken from here."""
    rows = rows.take(~rows.columns["protocol"].apply(("SSL", "DTLS").__contains__, bool))
    columns, is_upload = rows.columns, rows.columns["upload"] == 1
    if columns["senders"].known.any():  # Before Zeek 5.1.
        senders, receivers = columns["senders"].map(first_item), columns["receivers"].map(first_item)
        links = np.array(columns["links"].apply(first_item), columns["link"].dtype)
        ends = {"source_ip": (senders, receivers), "destination_ip": (receivers, senders)}
        rows = rows.with_columns(
            link=np.where(links == "", columns["link"], links),
            **{name: Categorical.first_known(columns[name], a.where(is_upload), b) for name, (a, b) in ends.items()},
        )
    rows = rows.with_columns(executable=are_executable(columns["type"], columns["name"]))
    writes = rows.take(is_upload & columns["protocol"].equals("SMB"))
    return [(events.Transfers, rows), (events.ShareActions, writes.with_text(action="write"))]


def _smb_files(rows: Rows, memory: Memory) -> Tables:
    action = rows.columns["action"].map(
        lambda name: word if (word := name.split("_")[-1].lower()) in SMB_ACTIONS else ""
    )
    executable = are_executable(Categorical.full(len(rows)), rows.columns["name"])
    return [(events.ShareActions, rows.with_columns(action=action, executable=executable).take(action.known))]


def _leases(rows: Rows, memory: Memory) -> Tables:
    columns = rows.columns
    links = np.array(columns["links"].apply(first_item), np.dtypes.StringDType())
    held = columns["source_ip"].where(~columns["source_ip"].equals("0.0.0.0"))
    return [
        (
            events.Leases,
            rows.with_columns(link=links, assigned_ip=Categorical.first_known(columns["assigned_ip"], held)),
        )
    ]


def _notices(rows: Rows, memory: Memory) -> Tables:
    """A notice that is about no single connection may still name its hosts."""
    columns = rows.columns
    notices = rows.with_text(origin="notice").with_columns(
        source_ip=Categorical.first_known(columns["source_ip"], columns["from_ip"]),
        destination_ip=Categorical.first_known(columns["destination_ip"], columns["to_ip"]),
        destination_port=np.where(np.isnan(columns["destination_port"]), columns["port"], columns["destination_port"]),
        category=columns["id"].map(lambda note: note.partition("::")[0]),
    )
    return [(events.Alerts, notices)]


def _log(path: str, convert: Conversion, required: str, columns: FieldMap, **rest: Any) -> EventLog:
    """Elastic keeps a field that its own schema lacks under the log's name."""
    own = {column: (kind, name, f"zeek.{path}.{name}", *others) for column, (kind, name, *others) in columns.items()}
    every = {"time": ("time", "ts", f"zeek.{path}.ts", "@timestamp")} | dict(rest.pop("ends", CONNECTION)) | own
    return EventLog.of(f"{path} records", convert, every, ("time", *required.split()), **rest)


LOGS = (
    _log(
        "dns",
        as_they_are(events.Lookups),
        "link query",
        {
            "query": ("text", "query", "dns.question.name"),
            "type": ("text", "qtype_name"),
            "rcode": ("text", "rcode_name"),
            "answers": ("list", "answers"),
        },
        cells={"proto": PROTO, "AA": FLAG, "rejected": FLAG},
    ),
    _log(
        "x509",
        _certificates,
        "subject",
        {
            "subject": ("text", "certificate.subject"),
            "issuer": ("text", "certificate.issuer"),
            "fingerprint": ("text", "fingerprint"),
            "file": ("id", "id"),
        },
        ends={},
        cells={"certificate.version": r"\d", "certificate.not_valid_after": MAYBE_NUMBER},
        ahead=600,
    ),
    _log(  # quic.log too.
        "ssl",
        _handshakes,
        "link",
        {
            "server_name": ("text", "server_name", "zeek.ssl.server.name", "tls.client.server_name"),
            "established": ("flag", "established"),
            "subject": ("text", "subject", "tls.server.subject"),
            "issuer": ("text", "issuer", "tls.server.issuer"),
            "validation": ("text", "validation_status", "zeek.ssl.validation.status"),
            "fingerprints": ("list", "cert_chain_fps"),
            "files": ("list", "cert_chain_fuids"),
            "ja3": ("text", "ja3", "tls.client.ja3"),
            "ja4": ("text", "ja4"),
        },
        marks=("established", "server_name"),
        cells={
            **{"id.resp_p": NUMBER, "version": r"[^\d\t][^\t]*|\d{1,2}", "resumed": FLAG, "established": FLAG},
            **{"client_initial_dcid": r"[\da-f]+|-|\(empty\)", "history": r"[a-zA-Z]{2,}|[IiSsHhZzRrCcOoUuXx]"},
        },
    ),
    _log(
        "http",
        lambda rows, memory: [(events.Requests, requests(rows))],
        "link depth",
        {
            "depth": ("count", "trans_depth"),
            "method": ("text", "method", "http.request.method"),
            "host": ("text", "host", "url.domain"),
            "target": ("text", "uri", "url.original"),
            "user_agent": ("text", "user_agent", "user_agent.original"),
            "status": ("count", "status_code", "http.response.status_code"),
            "request_bytes": ("count", "request_body_len", "http.request.body.bytes"),
            "response_bytes": ("count", "response_body_len", "http.response.body.bytes"),
            "response_type": ("list", "resp_mime_types"),
            "tags": ("list", "tags"),
        },
        marks=("host", "tags"),  # sip.log and smtp.log have neither.
        is_private=True,
        cells={"id.resp_p": NUMBER, "trans_depth": NUMBER, "request_body_len": NUMBER, "response_body_len": NUMBER},
    ),
    _log(
        "files",
        _files,
        "size",
        {
            "size": ("count", "seen_bytes"),
            "type": ("text", "mime_type"),
            "name": ("text", "filename"),
            "protocol": ("text", "source"),
            "upload": ("flag", "is_orig"),
            "senders": ("list", "tx_hosts", "zeek.files.tx_host"),
            "receivers": ("list", "rx_hosts", "zeek.files.rx_host"),
            "links": ("list", "conn_uids", "zeek.files.session_ids"),
        },
        is_private=True,
        cells={"fuid": r"F\w+", "seen_bytes": NUMBER, "timedout": FLAG},
    ),
    _log(
        "smb_files",
        _smb_files,
        "link action name",
        {"action": ("text", "action"), "share": ("text", "path"), "name": ("text", "name")},
        cells={"action": r"SMB::\w+"},
    ),
    _log(
        "smb_mapping",
        lambda rows, memory: [(events.ShareActions, rows.with_text(action="connect"))],
        "link share_type",
        {"share": ("text", "path"), "share_type": ("text", "share_type")},
        cells={"share_type": "DISK|PIPE|PRINT|UNKNOWN"},
    ),
    _log(
        "dce_rpc",
        as_they_are(events.RemoteCalls),
        "link interface operation",
        {"interface": ("text", "endpoint"), "operation": ("text", "operation")},
        cells={"rtt": MAYBE_NUMBER, "operation": r"[\w-]*[a-z][\w-]*"},
    ),
    _log(
        "kerberos",
        lambda rows, memory: [(events.Logins, logins(rows, "kerberos"))],
        "link request",
        {
            "request": ("text", "request_type"),
            "client": ("text", "client"),
            "service": ("text", "service"),
            "cipher": ("text", "cipher"),
            "success": ("flag", "success"),
            "error": ("text", "error_msg", "zeek.kerberos.error.msg"),
        },
        cells={"id.resp_p": NUMBER, "request_type": "AS|TGS|-", "success": "[TF-]", "till": MAYBE_NUMBER},
    ),
    _log(
        "ntlm",
        lambda rows, memory: [(events.Logins, logins(rows, "ntlm"))],
        "link",
        {
            "client": ("text", "username"),
            "host_name": ("text", "hostname"),
            "server": ("text", "server_nb_computer_name"),
            "success": ("flag", "success"),
        },
        marks=("hostname", "server_nb_computer_name"),
        cells={"id.resp_p": NUMBER, "success": "[TF-]"},
    ),
    _log(
        "ssh",
        as_they_are(events.SshSessions),
        "link attempts",
        {
            "attempts": ("count", "auth_attempts", "zeek.ssh.auth.attempts"),
            "success": ("flag", "auth_success", "zeek.ssh.auth.success"),
            "client": ("text", "client"),
        },
        cells={"auth_success": "[TF-]", "auth_attempts": NUMBER, "direction": "INBOUND|OUTBOUND|-"},
    ),
    _log(
        "dhcp",
        _leases,
        "links mac",
        {
            "links": ("list", "uids", "uid", "zeek.session_id"),
            "mac": ("text", "mac", "zeek.dhcp.address.mac"),
            "host_name": ("text", "host_name", "zeek.dhcp.hostname"),
            "source_ip": ("text", "client_addr", "zeek.dhcp.address.client"),
            "destination_ip": ("text", "server_addr", "zeek.dhcp.address.server"),
            "assigned_ip": ("text", "assigned_addr", "assigned_ip", "zeek.dhcp.address.assigned"),
        },
        ends={},
        marks=("assigned_addr", "client_addr", "host_name"),
        cells={"mac": r"(?:\w\w:)+\w\w|-", "lease_time": MAYBE_NUMBER, "msg_types": r"[A-Z_,]+"},
    ),
    _log(
        "notice",
        _notices,
        "id",
        {
            "id": ("text", "note"),
            "signature": ("text", "msg"),
            "from_ip": ("text", "src"),
            "to_ip": ("text", "dst"),
            "port": ("count", "p"),
        },
        marks=("msg", "src"),
        is_private=True,
        cells={"note": r"\w+::\w+"},
    ),
    _log(
        "intel",
        lambda rows, memory: [(events.Alerts, rows.with_text(origin="intel"))],
        "id",
        {
            "id": ("text", "seen.indicator"),
            "category": ("text", "seen.indicator_type"),
            "signature": ("text", "seen.where"),
        },
        cells={"seen.indicator_type": r"Intel::\w+"},
    ),
)
"""In the order in which a block's logs are read: x509.log before ssl.log."""
FILES = (*(log.name.split()[0] for log in LOGS), "quic")
