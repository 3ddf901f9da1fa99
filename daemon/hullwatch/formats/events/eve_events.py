"""Suricata's events beside its flows. The other spellings are Elastic's, and those of other versions of Suricata."""

from typing import Any

import numpy as np

from hullwatch.data import events
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.features.recent_facts import Facts, Hashes, hashes_of, paired
from hullwatch.formats.events.event_log import Conversion, EventLog, FieldMap, Memory, Tables, as_they_are
from hullwatch.formats.events.rpc_names import interface_name, operation_name
from hullwatch.formats.events.spellings import are_executable, first_item, logins, requests
from hullwatch.formats.schema.rows import Rows

EVENT: FieldMap = {
    "time": ("time", "timestamp"),
    "event_type": ("text", "event_type", "suricata.eve.event_type"),
    "link": ("id", "flow_id", "suricata.eve.flow_id"),
    "source_ip": ("text", "src_ip", "source.ip", "source.address"),
    "source_port": ("count", "src_port", "source.port"),
    "destination_ip": ("text", "dest_ip", "destination.ip", "destination.address"),
    "destination_port": ("count", "dest_port", "destination.port"),
}
PORT_RANGES = (1024, 32768)
"""Where the registered ports start, and those that systems give to clients."""
SMB_ACTIONS = {
    "TREE_CONNECT": "connect", "CREATE": "open", "NT_CREATE": "open", "OPEN": "open", "READ": "read", "WRITE": "write",
    "RENAME": "rename", "DELETE": "delete",
}  # fmt: skip
"""By the command, without SMB2_COMMAND_ before it or _ANDX after it."""
KERBEROS_UNSET = ("<empty>", "<none>")


def _turned(rows: Rows, from_server: Bools) -> Rows:
    """The client as the source, in events that give the ends of one packet."""
    if not from_server.any():
        return rows
    columns, ends = rows.columns, dict[str, Any]()
    for one, other in (("source", "destination"), ("destination", "source")):
        own, opposite = columns[f"{one}_ip"], columns[f"{other}_ip"]
        ends[f"{one}_ip"] = Categorical.first_known(own.where(~from_server), opposite.where(from_server))
        ends[f"{one}_port"] = np.where(from_server, columns[f"{other}_port"], columns[f"{one}_port"])
    return rows.with_columns(**ends)


def _to_port(rows: Rows, port: int) -> Rows:
    return _turned(rows, (rows.columns["source_port"] == port) & (rows.columns["destination_port"] != port))


def _are_from_server(rows: Rows) -> Bools:
    """Where an event does not say, the server is the end whose port is in the lower range."""
    source, destination = (np.digitize(rows.columns[f"{end}_port"], PORT_RANGES) for end in ("source", "destination"))
    direction = rows.columns["direction"]
    return np.where(direction.known, direction.equals("to_client"), source < destination)


def _keys(rows: Rows, numbers: Floats) -> Hashes:
    """For a number that has its meaning within one flow."""
    return paired(hashes_of(rows.columns["link"]), np.ascontiguousarray(numbers).view(np.uint64))


def _carried_on(rows: Rows, values: Categorical, keys: Hashes, purpose: str, memory: Memory) -> Categorical:
    """Each row's value, or else the last one that came with its key."""
    order = np.arange(len(rows))
    return Categorical.first_known(values, memory[purpose].exchange(Facts(keys, values, order), keys, order).values)


def _lookups(rows: Rows, memory: Memory) -> Tables:
    columns, answers = rows.columns, rows.columns["answers"]
    if (is_grouped := ~answers.known & (columns["ipv4"].known | columns["ipv6"].known)).any():
        grouped = Categorical.first_known(columns["ipv4"], columns["ipv6"])
        answers = Categorical.first_known(answers, grouped.where(is_grouped))
    query, is_query = (
        columns["query"].map(first_item),
        columns["message"].apply(("query", "request").__contains__, bool),
    )
    lookups = _to_port(rows, 53).with_columns(
        query=query,
        type=columns["type"].map(first_item),
        rcode=columns["rcode"].where(~is_query),
        answers=Categorical.first_known(answers, columns["answer"]),
        is_query=is_query,
        exchange=paired(_keys(rows, columns["id"]), hashes_of(query.map(str.lower))),
    )
    return [(events.Lookups, lookups)]


def _files(rows: Rows, memory: Memory) -> Tables:
    columns, from_server = rows.columns, _are_from_server(rows)
    executable = are_executable(Categorical.first_known(columns["magic"], columns["type"]), columns["name"])
    return [(events.Transfers, _turned(rows, from_server).with_columns(executable=executable, upload=~from_server))]


def _calls(rows: Rows, memory: Memory) -> Tables:
    """A request gives only its operation's number. Its interface is the one that its flow last bound."""
    numbers, bound = rows.columns["opnum"], rows.columns["uuids"].map(lambda uuids: interface_name(first_item(uuids)))
    interface = _carried_on(rows, bound, hashes_of(rows.columns["link"]), "interface", memory)
    pairs, codes = np.unique(interface.codes + 1j * np.nan_to_num(numbers, nan=-1), return_inverse=True)
    names = [operation_name(interface.values[int(pair.real)], int(pair.imag)) for pair in pairs.tolist()]
    calls = rows.with_columns(interface=interface, operation=Categorical.of(names)[codes])
    return [(events.RemoteCalls, calls.take(bound.known | (numbers >= 0)))]


def _smb(rows: Rows, memory: Memory) -> Tables:
    """An SMB event may also carry a remote call, or an NTLM login."""
    columns = rows.columns
    action = columns["command"].map(
        lambda name: SMB_ACTIONS.get(name[len("SMB2_COMMAND_") :].removesuffix("_ANDX"), "")
    )
    action = Categorical.first_known(
        Categorical.full(len(rows), "rename").where(columns["new_name"].known),
        Categorical.full(len(rows), "delete").where(columns["access"].equals("delete on close")),
        action,
    )
    share = Categorical.first_known(columns["share"], columns["pipe"])
    actions = rows.with_columns(
        action=action,
        share=_carried_on(rows, share, _keys(rows, columns["tree"]), "share", memory),
        executable=are_executable(Categorical.full(len(rows)), columns["name"]),
    )
    yield events.ShareActions, actions.take(action.known & (action.equals("connect") | columns["name"].known))
    yield from _calls(rows, memory)
    status = columns["status"]
    is_login = (columns["client"].known | columns["host_name"].known) & ~status.equals(
        "STATUS_MORE_PROCESSING_REQUIRED"
    )
    succeeded = status.equals("STATUS_SUCCESS")
    ntlm = rows.with_columns(success=np.where(status.known, succeeded, np.nan), error=status.where(~succeeded))
    yield events.Logins, logins(ntlm.take(is_login), "ntlm")


def _kerberos(rows: Rows, memory: Memory) -> Tables:
    """An error may lack the client's name, which its request had. Only replies and errors become rows."""
    columns = rows.columns
    text = {
        name: columns[name].map(lambda text: "" if text in KERBEROS_UNSET else text)
        for name in ("client", "service", "cipher")
    }
    text["client"] = _carried_on(rows, text["client"], hashes_of(columns["link"]), "client", memory)
    message = Categorical.first_known(columns["failed"], columns["message"])
    request = message.map(lambda name: kind if (kind := name[len("KRB_") : -len("_REQ")]) in ("AS", "TGS") else "")
    failed = columns["error"].known | columns["message"].equals("KRB_ERROR")
    exchanges = _to_port(rows, 88).with_columns(**text, request=request, success=~failed)
    return [
        (
            events.Logins,
            logins(exchanges.take(failed | message.apply(lambda name: name.endswith("REP"), bool)), "kerberos"),
        )
    ]


def _leases(rows: Rows, memory: Memory) -> Tables:
    """An offer is no lease."""
    columns = rows.columns
    given, held = (columns[name].where(~columns[name].equals("0.0.0.0")) for name in ("assigned_ip", "held_ip"))
    assigned = Categorical.first_known(given.where(~columns["message"].equals("offer")), held)
    name = _carried_on(rows, columns["host_name"], hashes_of(columns["mac"]), "host_name", memory)
    leases = _to_port(rows, 67).with_columns(assigned_ip=assigned, host_name=name)
    return [(events.Leases, leases.take(assigned.known | columns["host_name"].known))]


def _alerts(rows: Rows, memory: Memory) -> Tables:
    from_server = _are_from_server(rows) & (rows.columns["replies"] != 0)
    return [
        (events.Alerts, _turned(rows, from_server).with_text(origin="signature").with_columns(from_server=from_server))
    ]


def _log(kind: str, convert: Conversion, required: str, columns: FieldMap, **rest: Any) -> EventLog:
    """Elastic keeps a field that its own schema lacks under suricata.eve."""
    own = {column: (type_, name, f"suricata.eve.{name}", *others) for column, (type_, name, *others) in columns.items()}
    needed = ("time", "event_type", *required.split())
    return EventLog.of(f"{kind} events", convert, dict(EVENT) | own, needed, tag=("event_type", kind), **rest)


ALERTS = _log(
    "alert",
    _alerts,
    "id",
    {
        "id": ("name", "alert.signature_id", "rule.id"),
        "signature": ("text", "alert.signature", "rule.name"),
        "category": ("text", "alert.category", "rule.category"),
        "severity": ("count", "alert.severity", "event.severity"),
        "direction": ("text", "direction"),
        "replies": ("count", "flow.pkts_toclient"),
        "flow_start": ("time", "flow.start", "event.start"),
    },
    is_private=True,
)
LOGS = (
    _log(
        "dns",
        _lookups,
        "query",
        {
            "query": ("list", "dns.rrname", "dns.queries[].rrname", "dns.question.name"),
            "type": ("list", "dns.rrtype", "dns.queries[].rrtype", "dns.question.type"),
            "message": ("text", "dns.type"),
            "id": ("count", "dns.id"),
            "rcode": ("text", "dns.rcode", "dns.response_code"),
            "answers": ("list", "dns.answers[].rdata", "dns.resolved_ip"),
            "answer": ("text", "dns.rdata"),
            "ipv4": ("list", "dns.grouped.A"),
            "ipv6": ("list", "dns.grouped.AAAA"),
        },
    ),
    _log(
        "tls",
        as_they_are(events.Handshakes),
        "link",
        {
            "server_name": ("text", "tls.sni", "tls.client.server_name"),
            "subject": ("text", "tls.subject", "tls.server.subject"),
            "issuer": ("text", "tls.issuerdn", "tls.server.issuer"),
            "fingerprint": ("text", "tls.fingerprint", "tls.server.hash.sha1"),
            "ja3": ("text", "tls.ja3.hash", "tls.client.ja3"),
            "ja4": ("text", "tls.ja4", "tls.ja4.hash"),
        },
    ),
    _log(  # Suricata logs several of a connection's first packets. The one with the name is the client's hello.
        "quic",
        as_they_are(events.Handshakes),
        "server_name",
        {"server_name": ("text", "quic.sni"), "ja3": ("text", "quic.ja3.hash"), "ja4": ("text", "quic.ja4")},
    ),
    _log(
        "http",
        lambda rows, memory: [(events.Requests, requests(rows))],
        "link",
        {
            "method": ("text", "http.http_method", "http.request.method"),
            "host": ("text", "http.hostname", "url.domain"),
            "target": ("text", "http.url", "url.original"),
            "user_agent": ("text", "http.http_user_agent", "user_agent.original"),
            "status": ("count", "http.status", "http.response.status_code"),
            "response_bytes": ("count", "http.length", "http.response.body.bytes"),
            "response_type": ("text", "http.http_content_type"),
        },
        is_private=True,
    ),
    _log(
        "fileinfo",
        _files,
        "size",
        {
            "size": ("count", "fileinfo.size", "file.size"),
            "name": ("text", "fileinfo.filename", "file.path"),
            "type": ("text", "fileinfo.mimetype"),
            "magic": ("text", "fileinfo.magic"),
            "protocol": ("text", "app_proto", "network.protocol"),
            "direction": ("text", "direction"),
        },
        is_private=True,
    ),
    _log(
        "smb",
        _smb,
        "command",
        {
            "command": ("text", "smb.command"),
            "status": ("text", "smb.status"),
            "tree": ("count", "smb.tree_id"),
            "share": ("text", "smb.share"),
            "pipe": ("text", "smb.named_pipe"),
            "name": ("text", "smb.filename"),
            "new_name": ("text", "smb.rename.to"),
            "access": ("text", "smb.access"),
            "uuids": ("list", "smb.dcerpc.interfaces[].uuid"),
            "opnum": ("count", "smb.dcerpc.opnum"),
            "client": ("text", "smb.ntlmssp.user"),
            "host_name": ("text", "smb.ntlmssp.host"),
        },
    ),
    _log(
        "dcerpc",
        _calls,
        "link",
        {"uuids": ("list", "dcerpc.interfaces[].uuid"), "opnum": ("count", "dcerpc.req.opnum")},
    ),
    _log(
        "krb5",
        _kerberos,
        "message",
        {
            "message": ("text", "krb5.msg_type"),
            "failed": ("text", "krb5.failed_request"),
            "error": ("text", "krb5.error_code"),
            "client": ("text", "krb5.cname"),
            "service": ("text", "krb5.sname"),
            "cipher": ("text", "krb5.ticket_encryption"),
        },
    ),
    _log("ssh", as_they_are(events.SshSessions), "link", {"client": ("text", "ssh.client.software_version")}),
    _log(
        "dhcp",
        _leases,
        "mac",
        {
            "mac": ("text", "dhcp.client_mac"),
            "message": ("text", "dhcp.dhcp_type"),
            "host_name": ("text", "dhcp.hostname"),
            "assigned_ip": ("text", "dhcp.assigned_ip"),
            "held_ip": ("text", "dhcp.client_ip"),
        },
    ),
    ALERTS,
)
