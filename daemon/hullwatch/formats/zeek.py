"""Zeek's conn log."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from hullwatch.data.arrays import Bools, Strings
from hullwatch.data.batch import Batch
from hullwatch.formats.context import respelled
from hullwatch.formats.fields import Kind, plain
from hullwatch.formats.flow_format import FlowFormat, ratio
from hullwatch.formats.rows import Aside, Columns

UNSET = ("-", "(empty)")
REFUSED = {"REJ", "RSTOS0", "RSTRH"}
HISTORY = {
    "orig_syn": "S", "resp_syn": "h", "orig_data": "D", "resp_data": "d", "orig_fin": "F", "resp_fin": "f",
    "orig_reset": "R", "resp_reset": "r", "retransmitted": "Tt", "irregular": "CcIiQq",
}  # fmt: skip
"""Features that say whether the history holds any of these letters."""
ONLY_IN_CONN = {"connstate", "origpkts", "resppkts", "origipbytes", "respipbytes", "origbytes", "respbytes"}
IN_MANY_LOGS = {"ts", "uid", "id", "idorigh", "idorigp", "idresph", "idrespp", "proto", "service", "duration"}


class Zeek(FlowFormat):
    id = "uid"
    delimited_messages = True
    required: ClassVar[dict[str, Kind]] = {
        "ts": "time", "id.orig_h": "text", "id.resp_h": "text", "id.resp_p": "number", "proto": "text",
        "conn_state": "text",
    }  # fmt: skip
    optional: ClassVar[dict[str, Kind]] = {
        "id.orig_p": "number", "service": "text", "duration": "number", "orig_bytes": "number", "resp_bytes": "number",
        "local_orig": "flag", "local_resp": "flag", "missed_bytes": "number", "history": "text", "orig_pkts": "number",
        "orig_ip_bytes": "number", "resp_pkts": "number", "resp_ip_bytes": "number", "detailed-label": "text",
    }  # fmt: skip
    derived = tuple(HISTORY)
    details_from: ClassVar[dict[str, str]] = {
        "start": "ts", "seconds": "duration", "transport": "proto", "protocol": "service",
        "source_ip": "id.orig_h", "source_port": "id.orig_p", "source_bytes": "orig_ip_bytes",
        "source_packets": "orig_pkts", "destination_ip": "id.resp_h", "destination_port": "id.resp_p",
        "destination_bytes": "resp_ip_bytes", "destination_packets": "resp_pkts",
        "source_local": "local_orig", "destination_local": "local_resp",
    }  # fmt: skip

    def unwrap(self, record: dict[str, Any], aside: Aside) -> dict[str, Any] | bytes | None:
        """Open Vector's `message` and zeek-kafka's tag."""
        if "ts" not in record and isinstance(line := record.get("message"), str):
            return line.encode()
        if len(record) == 1 and isinstance(inner := next(iter(record.values())), dict) and "ts" in inner:
            return inner if "conn" in record else None
        return None if "conn_state" not in record and self.is_other(record) else record

    def is_other(self, names: Iterable[str]) -> bool:
        spelled = set(map(plain, names))
        return "ts" in spelled and not spelled & ONLY_IN_CONN and not spelled <= IN_MANY_LOGS

    def labels(self, columns: Columns) -> Strings:
        pairs = np.fromiter(zip(super().labels(columns), columns["detailed-label"], strict=True), object)
        return respelled(pairs, lambda pair: attack_name(*pair))

    def batch(self, columns: Columns) -> Batch:
        tidied = {name: respelled(columns[name], _sorted_list) for name in ("service", "conn_state", "history")}
        return super().batch(columns | tidied)

    def features(self, columns: Columns, context: Columns) -> Columns:
        packed = b"".join(map(_letters, columns["history"].tolist()))
        letters = np.frombuffer(packed, bool).reshape(-1, len(HISTORY))
        return dict(zip(HISTORY, letters.T, strict=True)) | {
            "proto": context["transport"],
            "sent_packet_size": ratio(columns["orig_ip_bytes"], columns["orig_pkts"]),
            "received_packet_size": ratio(columns["resp_ip_bytes"], columns["resp_pkts"]),
        }

    def refused(self, columns: Columns) -> Bools:
        return np.array([state in REFUSED for state in columns["conn_state"].tolist()], dtype=bool)


def attack_name(label: str, detail: str) -> str:
    """Join IoT-23's two label columns, which copies of it split in different places.

    >>> attack_name("Malicious", "DDoS"), attack_name("Malicious   C&C", "FileDownload"), attack_name("Benign", "-")
    ('DDoS', 'C&C-FileDownload', 'Benign')
    """
    words = [word for word in (*label.split(), *detail.split()) if word not in UNSET]
    if len(words) > 1 and words[0].lower() == "malicious":
        return "-".join(words[1:])
    return " ".join(word for word in label.split() if word not in UNSET)


def _sorted_list(text: str) -> str:
    return "" if text in UNSET else ",".join(sorted(text.split(",")))


@lru_cache(maxsize=4096)
def _letters(history: str) -> bytes:
    return bytes(any(letter in history for letter in letters) for letters in HISTORY.values())
