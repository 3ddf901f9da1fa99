"""Zeek's conn log, and Suricata's flows at a site that runs both. The other spellings are Elastic's."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Floats, Ids, Strings
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.formats.events import eve_events, zeek_logs
from hullwatch.formats.flow_columns import flows_of, transport_name
from hullwatch.formats.flow_format import FieldTable, FlowFormat, needs_of
from hullwatch.formats.schema.fields import ZEEK_UNSET, Field, attack_name, plain
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Columns, Parsed, Rows, is_unset, unset_column
from hullwatch.formats.suricata import Suricata

REFUSED = {"REJ", "RSTOS0", "RSTRH"}
OPEN_STATES = {"S1", "S2", "S3", "OTH"}
CLOSED_TCP, OPEN_TCP, DNS, OTHER = 5, 300, 10, 60
"""Seconds from a connection's last packet until Zeek writes its row."""
HISTORY = {
    "orig_syn": "S", "resp_syn": "h", "orig_data": "D", "resp_data": "d", "orig_fin": "F", "resp_fin": "f",
    "orig_reset": "R", "resp_reset": "r", "retransmitted": "Tt", "irregular": "CcIiQq",
}  # fmt: skip
"""Features that say whether the history holds any of these letters."""
COUNTERS = ("orig_ip_bytes", "orig_pkts", "resp_ip_bytes", "resp_pkts")
ONLY_IN_CONN = ("conn_state", "history", "orig_bytes", "resp_bytes", *COUNTERS)
IN_MANY_LOGS = {"ts", "uid", "id", "idorigh", "idorigp", "idresph", "idrespp", "proto", "service", "duration"}
ENDPOINTS = {"uid", "idorigh", "idorigp", "idresph", "idrespp"}
ONGOING = re.compile(r"(?:open_conn|conn_long)(?![a-z])")
"""In the name of a log that repeats a connection while it stays open."""

FROM_FLOWS = {
    "ts": "start", "id.orig_p": "source_port", "id.resp_p": "destination_port", "proto": "transport",
    "orig_l2_addr": "source_mac",
    "orig_ip_bytes": "source_bytes", "orig_pkts": "source_packets",
    "resp_ip_bytes": "destination_bytes", "resp_pkts": "destination_packets",
}  # fmt: skip
SERVICES = {"tls": "ssl", "dcerpc": "dce_rpc", "krb5": "krb"}
"""Zeek's names for Suricata's."""

UID = ("id", "zeek.session_id")
CLIENT = ("text", "source.ip", "source.address")


class Zeek(FlowFormat):
    id = "uid"
    delimited_messages = r"\t|#separator|#011"
    other_files = r"conn-summary|loaded_scripts|stderr|stdout"
    event_logs = (*zeek_logs.LOGS, *eve_events.LOGS)
    required: ClassVar[FieldTable] = {
        "id.orig_h": CLIENT,
        "ts": ("time", "zeek.connection.ts", "event.start", "@timestamp"),
        "id.resp_h": ("text", "destination.ip", "destination.address"),
    }
    optional: ClassVar[FieldTable] = {
        "uid": UID,
        "id.orig_p": ("count", "source.port", "zeek.connection.icmp.type"),
        "id.resp_p": ("count", "destination.port", "zeek.connection.icmp.code"),
        "proto": ("text", "network.transport"),
        "service": ("list", "network.protocol"),
        "duration": ("seconds", "temp.duration"),
        "event.duration": ("count",),
        "orig_bytes": ("count",),
        "resp_bytes": ("count",),
        "conn_state": ("text", "zeek.connection.state"),
        "local_orig": ("flag", "zeek.connection.local_orig"),
        "local_resp": ("flag", "zeek.connection.local_resp"),
        "missed_bytes": ("count", "zeek.connection.missed_bytes"),
        "history": ("text", "zeek.connection.history"),
        "orig_pkts": ("count", "source.packets"),
        "orig_ip_bytes": ("count", "source.bytes"),
        "resp_pkts": ("count", "destination.packets"),
        "resp_ip_bytes": ("count", "destination.bytes"),
        "orig_l2_addr": ("text",),
        "detailed-label": ("label",),
        "_path": ("text",),
        "flow_id": ("id",),
    }
    derived = tuple(HISTORY)
    needs: ClassVar[FieldTable] = {
        **needs_of(*COUNTERS),
        **dict.fromkeys(HISTORY, ("history",)),
        **dict.fromkeys(("source_refused_rate", "destination_refused_rate"), ("conn_state",)),
        "port": ("id.resp_p",),
    }

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        super().__init__(pipeline, sensors)
        self._suricata = Suricata(pipeline, ())
        self.logs += (self._suricata.log,)

    def main_log(self, fields: tuple[Field, ...]) -> Log:
        cells = {
            "proto": zeek_logs.PROTO,
            "conn_state": r"S[0-3FH]|SHR|REJ|RSTO|RSTR|RSTOS0|RSTRH|OTH|-",
            "id.resp_p": r"\d+",
        }
        return Log("conn records", fields, ONLY_IN_CONN, cells=cells, source_field="_path")

    def columns_of(self, cells: Sequence[str]) -> tuple[str, ...]:
        """Bro before 2.4 had no `local_resp`. Its place then holds `missed_bytes`, and the next one the history."""
        columns = super().columns_of(cells)
        at = columns.index("local_resp") if "local_resp" in columns else len(cells)
        is_older = [cell.strip().isdigit() for cell in cells[at : at + 3]] == [True, False, True]
        return tuple(name for name in columns if name not in ("local_resp", "ip_proto")) if is_older else columns

    def other_kind(self, record: Mapping[str, Any]) -> str:
        """A record with a time and no field of the conn log's own, at the top or under some path."""
        if event := self._suricata.other_kind(record):
            return event
        for name in ("_path", "event.dataset"):
            if isinstance(kind := record.get(name), str) and not re.search(r"(?:^|[_.])conn(?:ection)?$", kind):
                return f"{kind:.40} records"
        for path in (name.removesuffix("ts") for name in record if name == "ts" or name.endswith(".ts")):
            names = {plain(name.removeprefix(path)) for name in record if name.startswith(path)}
            kind = record.get(f"{path}_path") or path.rstrip(".").rpartition(".")[2]
            says_more = not names <= IN_MANY_LOGS or any(log.name == f"{kind} records" for log in self.event_logs)
            if names.isdisjoint(map(plain, ONLY_IN_CONN)) and says_more and "state" not in names:
                return f"{kind!s:.40} records" if kind else "records of other logs"
            # JSON leaves out unset fields, so a row of any log may be left with those that they all share.
            if names >= ENDPOINTS and not says_more and kind != "conn" and record[f"{path}ts"] is not None:
                return "records with no conn_state or other field of their own"
        return ""

    def labels(self, columns: Columns) -> Strings:
        labels, details = super().labels(columns), columns["detailed-label"]
        if not (details.known.any() or labels.any()):
            return labels
        pairs = Categorical.of(labels + "\n" + details.text())
        return pairs.apply(lambda pair: attack_name(*pair.partition("\n")[::2]))

    def adopt(self, parsed: Parsed) -> None:
        """What only Zeek logs, such as the history, is absent from Suricata's flows."""
        suricata = self._suricata
        if suricata.log not in parsed.parts:
            return
        theirs = Rows.merge(parsed.parts.pop(suricata.log))
        details, count = suricata.details(theirs.columns), len(theirs)
        flows = flows_of(count, details)
        given = {name: getattr(flows, column) for name, column in FROM_FLOWS.items()} | {
            "uid": suricata.ids(theirs.columns),
            "flow_id": theirs.columns["flow_id"],
            "id.orig_h": details["source_ip"],
            "id.resp_h": details["destination_ip"],
            "service": flows.protocol.map(lambda name: SERVICES.get(name, name)),
            "duration": (flows.end - flows.start).round(6),
            "conn_state": Categorical.full(count, "REJ").where(flows.refused == 1),
        }
        lacking = [field for field in self.log.fields if field.name not in given]
        columns = given | {field.name: unset_column(field, count) for field in lacking}
        parsed.add(self.log, Rows(columns, theirs.places, {field.name: np.ones(count, bool) for field in lacking}))

    def links(self, columns: Columns) -> Ids:
        links: Ids = columns["uid"]
        is_adopted: Bools = columns["flow_id"] != ""
        return np.where(is_adopted, columns["flow_id"], links) if is_adopted.any() else links

    def connections(self, parsed: Parsed) -> Rows:
        rows = parsed.rows(self.log)
        return self.with_report_ids(rows) if self.are_ongoing(rows).any() else rows

    def are_ongoing(self, rows: Rows) -> Bools:
        return _ongoing(rows.columns)

    def details(self, columns: Columns) -> Columns:
        state = columns["conn_state"]
        return {
            "start": columns["ts"],
            "seconds": _duration(columns),
            "transport": columns["proto"],
            "protocol": columns["service"].map(_sorted_list),
            "source_ip": columns["id.orig_h"],
            "source_port": columns["id.orig_p"],
            "source_bytes": _either(columns["orig_ip_bytes"], columns["orig_bytes"]),
            "source_packets": columns["orig_pkts"],
            "source_local": columns["local_orig"],
            "source_mac": columns["orig_l2_addr"].map(str.lower),
            "destination_ip": columns["id.resp_h"],
            "destination_port": columns["id.resp_p"],
            "destination_bytes": _either(columns["resp_ip_bytes"], columns["resp_bytes"]),
            "destination_packets": _either(columns["resp_pkts"], np.where(state.equals("S0"), 0, np.nan)),
            "destination_local": columns["local_resp"],
            "refused": state.apply(REFUSED.__contains__, float),
            "ongoing": np.where(_ongoing(columns), 1, np.nan),
        }

    def write_times(self, log: Log, rows: Rows) -> Floats:
        if log is not self.log:
            return self.times(log, rows)
        columns = rows.columns
        tcp = np.where(columns["conn_state"].apply(OPEN_STATES.__contains__, bool), OPEN_TCP, CLOSED_TCP)
        others = np.where(columns["service"].equals("dns"), DNS, OTHER)
        return self.times(log, rows) + np.where(columns["proto"].equals("tcp"), tcp, others)

    def absent(self, rows: Rows) -> dict[str, Bools]:
        """JSON leaves out unset fields too, so there a field is absent where Zeek would have set it."""
        columns, duration = rows.columns, _duration(rows.columns)
        state, proto = columns["conn_state"], columns["proto"]
        is_timed = (duration > 0) | (state.equals("SF") & proto.equals("tcp"))
        has_history = (proto.equals("tcp") | proto.equals("udp")) & ~state.equals("OTH")
        expected = dict.fromkeys((*COUNTERS, "conn_state", "proto", "id.resp_p"), True)
        expected |= {"orig_bytes": is_timed, "resp_bytes": is_timed, "history": has_history}
        absent = {
            name: rows.absent.get(name, False) | (is_unset(columns[name]) & due) for name, due in expected.items()
        }
        has_no_column = rows.absent.get("duration", False) & rows.absent.get("event.duration", False)
        return rows.absent | absent | {"duration": has_no_column | (np.isnan(duration) & is_timed)}

    def features(self, columns: Columns, flows: Flows) -> Columns:
        history = columns["history"].compact()
        letters = np.array([[not {*text}.isdisjoint(each) for text in history.values] for each in HISTORY.values()])
        letters[:, np.isin(history.values, ZEEK_UNSET)] = False
        return dict(zip(HISTORY, letters[:, history.codes], strict=True)) | {
            "proto": columns["proto"].map(transport_name),
            "duration": _duration(columns),
            **{name: columns[name].map(_sorted_list) for name in ("service", "conn_state", "history")},
        }


def _ongoing(columns: Columns) -> Bools:
    return np.asarray(columns["_path"].apply(lambda path: bool(ONGOING.search(path)), bool))


def _duration(columns: Columns) -> Any:
    return _either(columns["duration"], columns["event.duration"] / 1e9)


def _either(first: Any, second: Any) -> Any:
    return np.where(np.isnan(first), second, first)


def _sorted_list(text: str) -> str:
    return "" if text in ZEEK_UNSET else ",".join(sorted(text.split(",")))
