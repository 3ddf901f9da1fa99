"""NetFlow, IPFIX and sFlow, as goflow2, pmacct and nfdump write them, and Suricata's netflow events."""

from collections.abc import Collection, Iterator, Sequence
from math import inf, nan
from typing import ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Ids, Ints
from hullwatch.data.flows import Flows
from hullwatch.features.pairing import RST, SYN, Connection, OneWay, Pairing
from hullwatch.formats.flow_columns import ICMP, epoch_seconds, flows_of, transport_name
from hullwatch.formats.flow_format import FieldTable, needs_of
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Columns, Parsed, Rows, unset_column
from hullwatch.formats.suricata import FLAG_BITS, FLOW_ID, EveFormat, hex_bits

REQUESTS = {8: 0, 13: 14, 128: 129}
"""ICMP's types of request, and of their replies."""
COUNTERS = {
    "sent_bytes": "source_bytes", "sent_packets": "source_packets",
    "received_bytes": "destination_bytes", "received_packets": "destination_packets",
}  # fmt: skip
FLAGS = {
    f"{name}_{side}": (field, bit)
    for side, field in (("toserver", "tcp_flags"), ("toclient", "out_tcp_flags"))
    for name, bit in FLAG_BITS.items()
}


class NetFlow(EveFormat):
    """A connection has the fields of a record too: its client's, with the server's counters as `out_`."""

    required: ClassVar[FieldTable] = {
        "src_addr": ("text", "ip_src", "src4_addr", "src6_addr", "sa", "src_ip", "source.ip"),
        "dst_addr": ("text", "ip_dst", "dst4_addr", "dst6_addr", "da", "dest_ip", "destination.ip"),
        "proto": ("name", "ip_proto", "pr", "network.transport"),
        "time_flow_start_ns": (
            *("time", "TimeFlowStartMs", "TimeFlowStart", "timestamp_start", "first", "t_first", "firstSeen", "ts"),
            *("netflow.start", "event.start"),
        ),
        "packets": ("count", "in_packets", "ipkt", "netflow.pkts", "source.packets"),
        "bytes": ("count", "in_bytes", "ibyt", "netflow.bytes", "source.bytes"),
    }
    optional: ClassVar[FieldTable] = {
        "time_flow_end_ns": (
            *("date", "TimeFlowEndMs", "TimeFlowEnd", "timestamp_end", "last", "t_last", "lastSeen", "te"),
            *("netflow.end", "event.end"),
        ),
        "time_received_ns": ("date", "TimeReceived"),
        "duration": ("seconds", "td"),
        "src_port": ("count", "port_src", "sp", "source.port"),
        "dst_port": ("count", "port_dst", "dp", "dest_port", "destination.port"),
        "icmp_type": ("count",),
        "icmp_code": ("count",),
        "tcp_flags": ("tcp_flags", "flg", "flags", "netflow.tcp_control_bits"),
        "tcp.tcp_flags": ("hex",),
        "out_packets": ("count", "opkt", "destination.packets"),
        "out_bytes": ("count", "obyt", "destination.bytes"),
        "out_tcp_flags": ("tcp_flags",),
        "sampling_rate": ("count",),
        "sampler_address": ("text", "peer_ip_src", "ip4_router", "ip6_router", "ra", "observer.ip"),
        "app_proto": ("text",),
        "flow_id": FLOW_ID,
        "ongoing": ("flag",),
    }
    derived = (*COUNTERS, *FLAGS)
    needs: ClassVar[FieldTable] = {
        **needs_of("bytes", "packets", "bytes", "packets"),
        **dict.fromkeys((*FLAGS, "source_refused_rate", "destination_refused_rate"), ("tcp_flags",)),
        "port": ("dst_port",),
    }
    own_events = ("netflow", "purge", "log")
    advice: ClassVar[dict[str, str]] = {"flow": " (use the suricata pipeline)"}

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        super().__init__(pipeline, sensors)
        self._pairing = Pairing()

    def main_log(self, fields: tuple[Field, ...]) -> Log:
        return Log("flow records", fields)

    def ids(self, columns: Columns) -> Ids:
        return self.derived_ids(columns)

    def connections(self, parsed: Parsed) -> Rows:
        rows, found, places = parsed.rows(self.log), [], []
        for place, flow in self._one_way(rows):
            done = self._pairing.add(flow)
            found += done
            places += [place] * len(done)
        return self._rows(found, places)

    def flush(self, idle: float = inf) -> Rows:
        found = self._pairing.flush(idle)
        return self._rows(found, [0] * len(found))

    def are_ongoing(self, rows: Rows) -> Bools:
        return np.asarray(rows.columns["ongoing"] == 1)

    def details(self, columns: Columns) -> Columns:
        start = epoch_seconds(columns["time_flow_start_ns"])
        start = np.where(start > 0, start, np.fmax(epoch_seconds(columns["time_received_ns"]), start))
        # nfdump's CSV cuts both times to whole seconds, and not the duration.
        seconds = np.where(
            columns["duration"] >= 0, columns["duration"], epoch_seconds(columns["time_flow_end_ns"]) - start
        )
        is_icmp = columns["proto"].apply(lambda name: transport_name(name) in ICMP, bool)
        # Without fields of their own, ICMP's type and code share the destination port.
        is_packed = ~(columns["icmp_type"] + columns["icmp_code"] > 0) & (columns["dst_port"] > 0)
        kind, code = np.where(
            is_packed, np.divmod(columns["dst_port"], 256), (columns["icmp_type"], columns["icmp_code"])
        )
        rate = np.fmax(columns["sampling_rate"], 1).clip(max=2**32)
        counters = ("bytes", "packets", "out_bytes", "out_packets")
        return {
            "start": start,
            "seconds": seconds,
            "transport": columns["proto"],
            "protocol": columns["app_proto"].map(lambda name: "" if name == "failed" else name),
            "source_ip": columns["src_addr"],
            "source_port": columns["src_port"],
            "destination_ip": columns["dst_addr"],
            "destination_port": columns["dst_port"],
            "icmp_type": np.where(is_icmp, kind, nan),
            "icmp_code": np.where(is_icmp, code, nan),
            **{
                name: columns[field].clip(max=2**60) * rate
                for name, field in zip(COUNTERS.values(), counters, strict=True)
            },
            "refused": _flags(columns, "out_tcp_flags") & (SYN | RST) == RST,
            "ongoing": columns["ongoing"],
        }

    def absent(self, rows: Rows) -> dict[str, Bools]:
        """Every TCP packet has a flag, so an exporter that gives none does not record them."""
        columns = rows.columns
        transport, flags = columns["proto"].map(transport_name), _flags(columns, "tcp_flags")
        return {
            "tcp_flags": transport.equals("tcp") & (flags | _flags(columns, "out_tcp_flags") == 0),
            "dst_port": (transport.equals("tcp") | transport.equals("udp")) & np.isnan(columns["dst_port"]),
        }

    def features(self, columns: Columns, flows: Flows) -> Columns:
        bits = {field: _flags(columns, field) for field in ("tcp_flags", "out_tcp_flags")}
        return {
            **{name: bits[field] & bit > 0 for name, (field, bit) in FLAGS.items()},
            **{name: getattr(flows, column) for name, column in COUNTERS.items()},
            "proto": flows.transport,
            "duration": (flows.end - flows.start).round(6),
        }

    def _one_way(self, rows: Rows) -> Iterator[tuple[int, OneWay]]:
        """A record with counters for both directions gives two."""
        columns = rows.columns
        flows = flows_of(len(rows), self.details(columns))
        is_icmp, kinds = flows.transport.apply(ICMP.__contains__, bool), flows.source_port
        # Both directions of ICMP get the type of the request for their ports, so that they meet.
        shared = np.select([kinds == reply for reply in REQUESTS.values()], list(REQUESTS), kinds)
        ports = (np.nan_to_num(np.where(is_icmp, shared, each), nan=-1) for each in (kinds, flows.destination_port))
        addresses = flows.source_ip.keys, flows.destination_ip.keys
        ends = (zip(keys.tolist(), each.tolist(), strict=True) for keys, each in zip(addresses, ports, strict=True))
        numbers = (flows.start, flows.end, flows.source_packets, flows.source_bytes)
        columns = columns | {"src_port": flows.source_port, "dst_port": flows.destination_port}
        records = map(
            OneWay,
            *ends,
            flows.transport.tolist(),
            *(np.nan_to_num(column).tolist() for column in numbers),
            _flags(columns, "tcp_flags").tolist(),
            columns["sampler_address"].tolist(),
            (is_icmp & np.isin(kinds, list(REQUESTS))).tolist(),
            (columns["sampling_rate"] > 1).tolist(),
            zip(*(columns[name].tolist() for name in self.log.by_name), strict=True),
        )
        replies = flows.destination_packets.tolist(), np.nan_to_num(flows.destination_bytes).tolist()
        for place, flow, packets, size in zip(rows.places.tolist(), records, *replies, strict=True):
            if packets > 0:
                yield place, flow._replace(is_request=True)
                yield (
                    place,
                    flow._replace(
                        sender=flow.receiver, receiver=flow.sender, packets=packets, bytes=size, is_request=False
                    ),
                )
            else:
                yield place, flow

    def _rows(self, connections: Sequence[Connection], places: Sequence[int]) -> Rows:
        sides = [connection.sides() for connection in connections]
        seen = Rows.of(self.log, [(client or server).first.record for client, server in sides], places)  # type: ignore[union-attr]
        columns, is_reversed = seen.columns, np.array([client is None for client, _ in sides], bool)
        for one, other in (("src_addr", "dst_addr"), ("src_port", "dst_port")):
            sources, destinations = columns[one][is_reversed], columns[other][is_reversed]
            columns[one][is_reversed], columns[other][is_reversed] = destinations, sources
        for side, prefix in enumerate(("", "out_")):
            totals = [(each.packets, each.bytes, each.flags) if (each := pair[side]) else (0, 0, 0) for pair in sides]
            for name, column in zip(
                ("packets", "bytes", "tcp_flags"), np.array(totals, float).reshape(-1, 3).T, strict=True
            ):
                columns[prefix + name] = column
        facts = [(each.start, each.end, 1 if each.is_ongoing else nan) for each in connections]
        columns["time_flow_start_ns"], columns["time_flow_end_ns"], columns["ongoing"] = (
            np.array(facts).reshape(-1, 3).T
        )
        columns |= {"icmp_type": columns["src_port"], "icmp_code": columns["dst_port"]}
        for name in ("duration", "sampling_rate", "time_received_ns", "tcp.tcp_flags"):
            columns[name] = unset_column(self.log.by_name[name], len(seen))
        columns[self.id] = self.derived_ids(columns)
        return self.with_report_ids(seen)


def _flags(columns: Columns, field: str) -> Ints:
    bits = np.nan_to_num(columns[field]).clip(0, 0xFFFF).astype(int)
    return np.asarray((bits | hex_bits(columns["tcp.tcp_flags"]) if field == "tcp_flags" else bits) & 0xFF)
