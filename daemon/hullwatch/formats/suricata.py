"""Suricata's EVE log: its flow events, and the alerts that may label them. The other events are in `events/`.

The other spellings are Elastic's.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline, normalize_label
from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.features.one_way import ACK, FIN, PSH, RST, SYN
from hullwatch.formats.events import eve_events
from hullwatch.formats.flow_columns import epoch_seconds, transport_name
from hullwatch.formats.flow_format import FieldTable, FlowFormat, needs_of
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Columns, Parsed, Rows, is_unset

FLAG_BITS = {"fin": FIN, "syn": SYN, "rst": RST, "psh": PSH, "ack": ACK}
TCP_FLAGS = {
    f"{name}_{side}": (field, bit)
    for side, field in (("toserver", "tcp.tcp_flags_ts"), ("toclient", "tcp.tcp_flags_tc"))
    for name, bit in FLAG_BITS.items()
}
REPUTATION = re.compile(
    r"\bET (CINS|DROP|COMPROMISED|TOR|RBN|3CORESec|Threatview)\b|Poor Reputation|Block ?Listed|Reported CnC Server"
    r"|(Tracker|Shadowserver) Reported|Feodo Tracker|\(ip:port",
    re.IGNORECASE,
)
"""The names of rules that match an address on a list. A model never sees addresses, so it cannot learn them."""
COUNTERS = ("flow.bytes_toserver", "flow.pkts_toserver", "flow.bytes_toclient", "flow.pkts_toclient")

FLOW_ID = ("id", "suricata.eve.flow_id")
EVENT_TYPE = ("text", "suricata.eve.event_type")
SOURCE = ("text", "source.ip", "source.address")
DESTINATION = ("text", "destination.ip", "destination.address")
ETHERNET_HEADER, IP_HEADER = 14, 20


class EveFormat(FlowFormat):
    """A format whose stream may hold Suricata's other events."""

    event_logs = eve_events.LOGS
    own_events: ClassVar[tuple[str, ...]]
    advice: ClassVar[Mapping[str, str]] = {}
    """What to say of a kind of event that describes connections, and is not read."""

    def other_kind(self, record: Mapping[str, Any]) -> str:
        for name, kind in record.items():
            if name.endswith("event_type") and isinstance(kind, str) and kind:
                if kind in self.own_events:
                    return ""
                path = name.removesuffix("event_type").removesuffix(".").replace("suricata.eve", "")
                return f"{kind:.40} events{f' under {path!r:.60}' * bool(path)}{self.advice.get(kind, '')}"
        return ""


class Suricata(EveFormat):
    required: ClassVar[FieldTable] = {
        "src_ip": SOURCE,
        "dest_ip": DESTINATION,
        "proto": ("name", "network.transport"),
        "flow.start": ("time", "event.start"),
        "flow.end": ("time", "event.end"),
        "flow.pkts_toserver": ("count", "source.packets"),
        "flow.pkts_toclient": ("count", "destination.packets"),
        "flow.bytes_toserver": ("count", "source.bytes"),
        "flow.bytes_toclient": ("count", "destination.bytes"),
    }
    optional: ClassVar[FieldTable] = {
        "event_type": EVENT_TYPE,
        "timestamp": ("date",),
        "flow_id": FLOW_ID,
        "src_port": ("count", "source.port"),
        "dest_port": ("count", "destination.port"),
        "icmp_type": ("count", "suricata.eve.icmp_type"),
        "icmp_code": ("count", "suricata.eve.icmp_code"),
        "app_proto": ("text", "network.protocol"),
        "ether.src_macs": ("list", "suricata.eve.ether.src_macs"),
        "flow.state": ("text", "suricata.eve.flow.state"),
        "tcp.tcp_flags_ts": ("hex", "suricata.eve.tcp.tcp_flags_ts"),
        "tcp.tcp_flags_tc": ("hex", "suricata.eve.tcp.tcp_flags_tc"),
    }
    derived = ("duration", *TCP_FLAGS)
    needs: ClassVar[FieldTable] = {
        **needs_of(*COUNTERS),
        **{name: (field,) for name, (field, _) in TCP_FLAGS.items()},
        **dict.fromkeys(("source_refused_rate", "destination_refused_rate"), ("tcp.tcp_flags_tc",)),
        "port": ("dest_port",),
    }
    own_events = ("flow",)
    advice: ClassVar[Mapping[str, str]] = {"netflow": " (this pipeline needs flow events: use the netflow pipeline)"}

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        super().__init__(pipeline, sensors)
        self._classes = {normalize_label(rule): name for rule, name in pipeline.records.signatures.items()}

    def main_log(self, fields: tuple[Field, ...]) -> Log:
        return Log("flow events", fields, tag=("event_type", "flow"))

    def ids(self, columns: Columns) -> Ids:
        names = _flow_names(columns["flow_id"], columns["flow.start"])
        return np.where(names == "", super().ids(columns), names)

    def signatures(self, parsed: Parsed) -> tuple[tuple[str, str], ...]:
        """A rule that is mapped by its own id is taken at the user's word, whatever its name."""
        if not self._classes or eve_events.ALERTS not in parsed.parts:
            return ()
        alerts, found = parsed.rows(eve_events.ALERTS).columns, []
        rules = (alerts[f"alert.{key}"].tolist() for key in ("signature_id", "category", "signature"))
        flows = _flow_names(alerts["flow_id"], alerts["flow.start"]).tolist()
        for flow, rule, category, name in zip(flows, *rules, strict=True):
            by_category = None if REPUTATION.search(name) else self._classes.get(normalize_label(category))
            if flow and (mapped := self._classes.get(rule) or by_category):
                found.append((flow, self.pipeline.class_of(mapped)))
        return tuple(found)

    def details(self, columns: Columns) -> Columns:
        return {
            "start": columns["flow.start"],
            "end": columns["flow.end"],
            "transport": columns["proto"],
            "protocol": columns["app_proto"].map(lambda name: "" if name.lower() == "failed" else name),
            "source_ip": columns["src_ip"],
            "source_port": columns["src_port"],
            "source_bytes": ip_bytes(columns["flow.bytes_toserver"], columns["flow.pkts_toserver"]),
            "source_packets": columns["flow.pkts_toserver"],
            "source_mac": columns["ether.src_macs"].map(str.lower),
            "destination_ip": columns["dest_ip"],
            "destination_port": columns["dest_port"],
            "destination_bytes": ip_bytes(columns["flow.bytes_toclient"], columns["flow.pkts_toclient"]),
            "destination_packets": columns["flow.pkts_toclient"],
            "icmp_type": columns["icmp_type"],
            "icmp_code": columns["icmp_code"],
            "refused": hex_bits(columns["tcp.tcp_flags_tc"]) & (SYN | RST) == RST,
        }

    def write_times(self, log: Log, rows: Rows) -> Floats:
        return np.fmax(self.times(log, rows), epoch_seconds(rows.columns["timestamp"]))

    def sizes(self, columns: Columns, flows: Flows) -> tuple[Floats, Floats]:
        """Whole frames, as in the features that are Suricata's own fields, and in every stored model and label."""
        sent, received = columns["flow.bytes_toserver"], columns["flow.bytes_toclient"]
        return np.where(flows.source_bytes >= 0, sent, np.nan), np.where(flows.destination_bytes >= 0, received, np.nan)

    def absent(self, rows: Rows) -> dict[str, Bools]:
        """Suricata gives every flow a state, and every TCP flow its flags."""
        columns = rows.columns
        is_tcp = columns["proto"].map(transport_name).equals("tcp")
        expected = {"flow.state": True, "tcp.tcp_flags_ts": is_tcp, "tcp.tcp_flags_tc": is_tcp}
        expected |= dict.fromkeys(COUNTERS, True)
        return rows.absent | {name: is_unset(columns[name]) & due for name, due in expected.items()}

    def features(self, columns: Columns, flows: Flows) -> Columns:
        bits = {field: hex_bits(columns[field]) for field in ("tcp.tcp_flags_ts", "tcp.tcp_flags_tc")}
        return {name: bits[field] & bit > 0 for name, (field, bit) in TCP_FLAGS.items()} | {
            "proto": columns["proto"].map(transport_name),
            "app_proto": flows.protocol,
            "duration": (flows.end - flows.start).round(6),
        }


def _flow_names(flow_ids: Ids, starts: Floats) -> Ids:
    """Suricata reuses a flow_id, so the flow's start in epoch microseconds goes with it.

    >>> _flow_names(np.array(["7", ""], "T"), np.array([1.5, 2.0])).tolist()
    ['7-1500000', '']
    """
    microseconds = (np.nan_to_num(epoch_seconds(starts)) * 1e6).round().astype(np.int64).astype(flow_ids.dtype)
    names = np.strings.add(np.strings.add(flow_ids, "-"), microseconds)
    return np.where((flow_ids == "") | (flow_ids == "-") | (np.strings.str_len(flow_ids) > 50), "", names).astype(
        flow_ids.dtype
    )


def ip_bytes(frames: Floats, packets: Floats) -> Floats:
    """Suricata counts whole frames. A frame's padding to 60 bytes, and a VLAN tag, cannot be told from its content.

    >>> ip_bytes(np.array([74.0, 0, 3028]), np.array([1.0, 0, 2])).tolist()
    [60.0, 0.0, 3000.0]
    """
    packets = np.nan_to_num(packets).clip(0, 2**53)
    return np.minimum(frames, np.maximum(frames - ETHERNET_HEADER * packets, IP_HEADER * packets))


def hex_bits(flags: Categorical) -> Ints:
    return flags.apply(lambda text: int(text or "0", 16), int)
