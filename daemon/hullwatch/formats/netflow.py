"""NetFlow, IPFIX and sFlow, as goflow2, pmacct and nfdump write them, and Suricata's netflow events."""

from collections.abc import Collection, Iterator, Sequence
from math import inf, nan
from typing import ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.flows import Flows
from hullwatch.features.one_way import RST, SYN, OneWay
from hullwatch.features.pairing import Paired, Pairing
from hullwatch.formats.exporters import Exporters
from hullwatch.formats.flow_columns import ICMP, epoch_seconds, flows_of, transport_name
from hullwatch.formats.flow_format import FieldTable, needs_of
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Columns, Parsed, Rows, unset_column
from hullwatch.formats.suricata import EVENT_TYPE, FLAG_BITS, FLOW_ID, EveFormat, hex_bits, ip_bytes

REQUESTS = {8: 0, 13: 14, 128: 129}
"""ICMP's types of request, and of their replies."""
ECHO, ECHO_V6, UNREACHABLE, UNREACHABLE_V6 = 8, 128, 3, 1
BEHIND_NAT = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
CHECKSUM_BYTES = 4
"""sFlow counts an Ethernet frame with its checksum."""
MAX_SWAPPED_SECONDS = 3600
ENDS = ("src_addr", "dst_addr"), ("src_port", "dst_port")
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
        "sampled": ("count",),
        "post_nat_ip_dst": ("text", "dst4_xlt_ip"),
        "post_nat_port_dst": ("count", "dst_xlt_port"),
        "event_type": EVENT_TYPE,
        "type": ("name",),
        "src_mac": ("name",),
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
        self._pairing, self._exporters = Pairing(), Exporters()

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
        parsed.notes += self._exporters.take_notes()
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
            np.isnan(columns["duration"]), epoch_seconds(columns["time_flow_end_ns"]) - start, columns["duration"]
        )
        # Some exporters give the two times the wrong way round.
        is_swapped = (seconds < 0) & (seconds > -MAX_SWAPPED_SECONDS)
        start, seconds = np.where(is_swapped, (start + seconds, -seconds), (start, seconds))
        is_icmp = columns["proto"].apply(lambda name: transport_name(name) in ICMP, bool)
        kind, code = _icmp_type_and_code(columns)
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
        columns = _as_ip_bytes(_past_nat(rows.columns))
        flows = flows_of(len(rows), self.details(columns))
        exporters, is_icmp = columns["sampler_address"].tolist(), flows.transport.apply(ICMP.__contains__, bool)
        is_untyped = self._exporters.untyped(exporters, is_icmp, flows.source_port)
        kinds = np.where(is_untyped, np.where(flows.source_ip.is_ipv4, ECHO, ECHO_V6), flows.source_port)
        codes = np.where(is_untyped, 0, flows.destination_port)
        # Both directions of ICMP get the type of the request for their ports, so that they meet.
        shared = np.select([kinds == reply for reply in REQUESTS.values()], list(REQUESTS), kinds)
        ports = (np.nan_to_num(np.where(is_icmp, shared, each), nan=-1) for each in (kinds, codes))
        addresses = flows.source_ip, flows.destination_ip
        ends = (zip(at.keys.tolist(), each.tolist(), strict=True) for at, each in zip(addresses, ports, strict=True))
        numbers = (flows.start, flows.end, flows.source_packets, flows.source_bytes)
        # nfdump has scaled its counters, and does not say by how much.
        samples = np.where(columns["sampling_rate"] > 1, np.fmax(columns["packets"], 1), columns["sampled"] > 0)
        self._exporters.check_durations(exporters, flows, columns["packets"] * (columns["sampled"] != 1))
        columns = columns | {"src_port": kinds, "dst_port": codes}
        records = map(
            OneWay,
            *ends,
            flows.transport.tolist(),
            *(np.nan_to_num(column).tolist() for column in numbers),
            _flags(columns, "tcp_flags").tolist(),
            exporters,
            (is_icmp & ~is_untyped & np.isin(kinds, list(REQUESTS))).tolist(),
            samples.clip(max=2**32).astype(int).tolist(),
            is_untyped.tolist(),
            zip(*(_is_private(each).tolist() for each in addresses), strict=True),
            zip(*(columns[name].tolist() for name in self.log.by_name), strict=True),
        )
        replies = flows.destination_packets.tolist(), np.nan_to_num(flows.destination_bytes).tolist()
        for place, flow, packets, size in zip(rows.places.tolist(), records, *replies, strict=True):
            if packets > 0 and self._exporters.is_reply(flow, packets, size):
                back = self._reversed(flow)._replace(packets=packets, bytes=size)
                if flow.packets > 0:
                    is_client = self._exporters.is_from_client(flow)
                    yield place, flow._replace(is_request=is_client)
                    back = back._replace(is_request=not is_client)
                yield place, back
            else:
                yield place, flow

    def _reversed(self, flow: OneWay) -> OneWay:
        record = dict(zip(self.log.by_name, flow.record, strict=True))
        for one, other in ENDS[: 1 if flow.transport in ICMP else 2]:
            record[one], record[other] = record[other], record[one]
        back = flow._replace(sender=flow.receiver, receiver=flow.sender, scopes=flow.scopes[::-1])
        return back._replace(is_request=False, record=tuple(record.values()))

    def _rows(self, connections: Sequence[Paired], places: Sequence[int]) -> Rows:
        seen = Rows.of(self.log, [each.named.record for each in connections], places)
        facts = [
            (each.start, each.end, *each.client, *each.server, each.is_ongoing, each.is_reversed, each.is_icmp_error)
            for each in connections
        ]
        *numbers, is_ongoing, is_reversed, is_error = np.array(facts, float).reshape(-1, 11).T.copy()
        counters = (prefix + name for prefix in ("", "out_") for name in ("packets", "bytes", "tcp_flags"))
        columns = seen.columns
        columns |= zip(("time_flow_start_ns", "time_flow_end_ns", *counters), numbers, strict=True)
        columns["ongoing"], turned = np.where(is_ongoing, 1, nan), is_reversed > 0
        for one, other in ENDS:
            columns[one][turned], columns[other][turned] = columns[other][turned], columns[one][turned]
        errors = np.where(columns["src_port"] == ECHO, UNREACHABLE, UNREACHABLE_V6)
        columns["src_port"] = np.where(is_error, errors, columns["src_port"])
        columns |= {"icmp_type": columns["src_port"], "icmp_code": columns["dst_port"]}
        for name in ("duration", "sampling_rate", "time_received_ns", "tcp.tcp_flags"):
            columns[name] = unset_column(self.log.by_name[name], len(seen))
        columns[self.id] = self.derived_ids(columns)
        return self.with_report_ids(seen)


def _icmp_type_and_code(columns: Columns) -> tuple[Floats, Floats]:
    """From fields of their own, from the two ports, or from the destination port as 2048 or, in nfdump's CSV, as 8.0.

    >>> ports = {"src_port": np.array([0, 0, 0, 0, 3.0]), "dst_port": np.array([2048, 8.0, 3.1, 3.13, 1])}
    >>> np.array(_icmp_type_and_code(ports | dict.fromkeys(("icmp_type", "icmp_code"), np.zeros(5)))).tolist()
    [[8.0, 8.0, 3.0, 3.0, 3.0], [0.0, 0.0, 1.0, 13.0, 1.0]]
    """
    own, source, port = (columns["icmp_type"], columns["icmp_code"]), columns["src_port"], columns["dst_port"]
    kind, hundredths = np.divmod((port.clip(0, 256) * 100).round(), 100)
    return tuple(
        np.select(
            [(own[0] > 0) | (own[1] > 0), port >= 256, (source > 0) & (source < 256), port > 0],
            [own, np.divmod(port, 256), (source, port), (kind, np.where(hundredths % 10, hundredths, hundredths / 10))],
            own,
        )
    )


def _past_nat(columns: Columns) -> Columns:
    """What came from outside to a gateway's address gets the host's, where the record tells it."""
    if not columns["post_nat_ip_dst"].known.any():
        return columns
    source, host = (_is_private(Addresses.of(columns[name])) for name in ("src_addr", "post_nat_ip_dst"))
    inward, address, port = host & ~source, columns["dst_addr"][np.arange(len(host))], columns["post_nat_port_dst"]
    address[inward] = columns["post_nat_ip_dst"][inward]
    has_ports = inward & (port > 0) & ~columns["proto"].apply(lambda name: transport_name(name) in ICMP, bool)
    return columns | {"dst_addr": address, "dst_port": np.where(has_ports, port, columns["dst_port"])}


def _as_ip_bytes(columns: Columns) -> Columns:
    """Suricata counts frames, and so does sFlow where it has sampled one."""
    has_frame = columns["src_mac"].apply(lambda address: bool(address.strip("0:")), bool)
    is_sflow = columns["type"].equals("SFLOW_5") & has_frame
    frames = columns["bytes"] - np.where(is_sflow, CHECKSUM_BYTES * np.nan_to_num(columns["packets"]).clip(0, 2**53), 0)
    are_frames = is_sflow | columns["event_type"].equals("netflow")
    return columns | {"bytes": np.where(are_frames, ip_bytes(frames, columns["packets"]), columns["bytes"])}


def _is_private(addresses: Addresses) -> Bools:
    return np.asarray(np.any([addresses.within(network) for network in BEHIND_NAT], axis=0))


def _flags(columns: Columns, field: str) -> Ints:
    bits = np.nan_to_num(columns[field]).clip(0, 0xFFFF).astype(int)
    return np.asarray((bits | hex_bits(columns["tcp.tcp_flags"]) if field == "tcp_flags" else bits) & 0xFF)
