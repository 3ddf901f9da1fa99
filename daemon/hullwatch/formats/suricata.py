"""Suricata's EVE log: its flow events, and the alerts that may label them."""

import re
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline, normalize_label
from hullwatch.data.arrays import Bools, Ints
from hullwatch.formats.fields import Field, Kind
from hullwatch.formats.flow_format import FlowFormat, ratio
from hullwatch.formats.json_records import flatten
from hullwatch.formats.rows import Aside, Columns

SYN, RST = 0x02, 0x04
TCP_FLAGS = {
    f"{name}_{side}": (field, bit)
    for side, field in (("toserver", "tcp.tcp_flags_ts"), ("toclient", "tcp.tcp_flags_tc"))
    for name, bit in (("fin", 0x01), ("syn", SYN), ("rst", RST), ("psh", 0x08), ("ack", 0x10))
}
REPUTATION = re.compile(
    r"\bET (CINS|DROP|COMPROMISED|TOR|RBN|3CORESec|Threatview)\b|Poor Reputation|Block ?Listed|Reported CnC Server"
    r"|(Tracker|Shadowserver) Reported|Feodo Tracker|\(ip:port",
    re.IGNORECASE,
)
"""The names of rules that match an address on a list. A model never sees addresses, so it cannot learn them."""
FLOW_ID, START = Field("flow_id", "name"), Field("flow.start", "time")


class Suricata(FlowFormat):
    required: ClassVar[dict[str, Kind]] = {
        "src_ip": "text", "dest_ip": "text", "proto": "name", "flow.start": "time", "flow.end": "time",
        "flow.pkts_toserver": "number", "flow.pkts_toclient": "number",
        "flow.bytes_toserver": "number", "flow.bytes_toclient": "number",
    }  # fmt: skip
    optional: ClassVar[dict[str, Kind]] = {
        "src_port": "number", "dest_port": "number", "icmp_type": "number", "icmp_code": "number", "app_proto": "text",
        "flow.state": "text", "tcp.tcp_flags_ts": "hex", "tcp.tcp_flags_tc": "hex",
    }  # fmt: skip
    derived = ("duration", *TCP_FLAGS)
    details_from: ClassVar[dict[str, str]] = {
        "start": "flow.start", "end": "flow.end", "transport": "proto", "protocol": "app_proto",
        "source_ip": "src_ip", "source_port": "src_port", "source_bytes": "flow.bytes_toserver",
        "source_packets": "flow.pkts_toserver", "destination_ip": "dest_ip", "destination_port": "dest_port",
        "destination_bytes": "flow.bytes_toclient", "destination_packets": "flow.pkts_toclient",
        "icmp_type": "icmp_type", "icmp_code": "icmp_code",
    }  # fmt: skip

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        super().__init__(pipeline, sensors)
        self._classes = {normalize_label(rule): name for rule, name in pipeline.records.signatures.items()}

    def unwrap(self, record: dict[str, Any], aside: Aside) -> dict[str, Any] | bytes | None:
        kind = record.get("event_type")
        if kind is None and isinstance(line := record.get("message"), str):
            return line.encode()
        if kind == "alert" and self._classes:
            aside.signatures += self._signatures(flatten(record))
        if isinstance(kind, str) and kind != "flow":
            return None
        flat = flatten(record)
        return flat | {self.id: id} if (id := _flow_name(flat)) else flat

    def _signatures(self, alert: dict[str, Any]) -> list[tuple[str, str]]:
        """A rule that is mapped by its own id is taken at the user's word, whatever its name."""
        rule, category, name = (
            str(alert.get(f"alert.{key}"))[:500] for key in ("signature_id", "category", "signature")
        )
        mapped = self._classes.get(rule) or (
            None if REPUTATION.search(name) else self._classes.get(normalize_label(category))
        )
        flow = _flow_name(alert)
        return [(flow, self.pipeline.class_of(mapped))] if mapped and flow else []

    def features(self, columns: Columns, context: Columns) -> Columns:
        context["protocol"] = np.where(context["protocol"] == "failed", "", context["protocol"])
        bits = {field: _bits(columns[field]) for field in ("tcp.tcp_flags_ts", "tcp.tcp_flags_tc")}
        return {name: (bits[field] & bit > 0).astype(float) for name, (field, bit) in TCP_FLAGS.items()} | {
            "proto": context["transport"],
            "app_proto": context["protocol"],
            "duration": (context["end"] - context["start"]).clip(min=0).round(6),
            "sent_packet_size": ratio(columns["flow.bytes_toserver"], columns["flow.pkts_toserver"]),
            "received_packet_size": ratio(columns["flow.bytes_toclient"], columns["flow.pkts_toclient"]),
        }

    def refused(self, columns: Columns) -> Bools:
        refused: Bools = _bits(columns["tcp.tcp_flags_tc"]) & (SYN | RST) == RST
        return refused


def _flow_name(event: dict[str, Any]) -> str:
    """Suricata reuses a flow_id, so the flow's start in epoch microseconds goes with it.

    >>> _flow_name({"flow_id": 7, "flow.start": "1970-01-01T02:00:01.5+0200"})
    '7-1500000'
    """
    flow, start = FLOW_ID.read(event.get("flow_id")), float(START.read(event.get("flow.start")))
    return f"{flow}-{start * 1e6:.0f}" if flow else ""


def _bits(flags: Any) -> Ints:
    return np.array([int(text, 16) if text else 0 for text in flags.tolist()], dtype=int)
