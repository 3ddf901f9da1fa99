"""What detectors ask of a record. All of it follows from the flows alone, and is worked out once for a batch."""

from functools import cache, cached_property

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.flows import Flows
from hullwatch.data.keys import Keys, text_keys
from hullwatch.profiles.home import at_home

HEADER_BYTES = 52
"""IPv4 and TCP headers with the usual options."""
LARGEST_SYN = 84
ECHO_REQUESTS = (8, 13, 17, 128)
ICMP_NOTICES = (3, 4, 5, 11, 12), (1, 2, 3, 4, 133, 134, 135, 136, 137)
"""The types of errors and of neighbour discovery, for IPv4 and for IPv6. A flow has the type as its source port."""
REMOTE_LOGINS = (21, 22, 23, 2222, 2323, 3389, 5900, 5985, 5986)
OTHER_LOGINS = (88, 110, 143, 389, 445, 465, 587, 636, 993, 995, 1433, 1521, 3306, 5432)
PROBE_PACKETS, PROBE_PACKET_BYTES = 8, 500
"""The most that a probe has. Larger unanswered datagrams are a client's, such as QUIC behind a firewall."""
LOGIN_BYTES = 20_000


class Columns:
    """The flows have their `direction`."""

    def __init__(self, flows: Flows) -> None:
        self.flows = flows
        self.source, self.destination = flows.source_ip.keys, flows.destination_ip.keys
        self.sent, self.received = _count(flows.source_bytes), _count(flows.destination_bytes)
        self.packets = _count(flows.source_packets)
        self.tcp = flows.transport.equals("tcp")
        self.icmp = flows.transport.apply(lambda name: "icmp" in name, bool)
        self.port = np.where(self.icmp, 0, _count(flows.destination_port)).astype(np.int32)
        self.outbound, self.internal = flows.direction.equals("outbound"), flows.direction.equals("internal")
        self.from_home = self.outbound | self.internal
        self.inbound = flows.direction.equals("inbound")

    def on_ports(self, ports: tuple[int, ...]) -> Bools:
        return _port_table(ports).take(self.port, mode="clip")

    @cached_property
    def unicast(self) -> Bools:
        """Connections that one host chose to make to another: no multicast, no broadcast and no ICMP error.

        With no netmask to go by, an unanswered datagram to x.x.x.255 at home is a broadcast.
        """
        source, to = self.flows.source_ip, self.flows.destination_ip
        last_byte = (to.high == 0) & (to.low & np.uint64(255) == 255)
        broadcast = last_byte & ~self.tcp & ~self.outbound & (self.received == 0)
        group = to.within("224.0.0.0/3") | to.within("ff00::/8")
        notices = self.icmp.any() and np.where(
            to.high == 0, *(np.isin(self.flows.source_port, types) for types in ICMP_NOTICES)
        )
        return np.asarray(source.known & to.known & ~group & ~broadcast & ~(self.icmp & notices))

    @cached_property
    def named(self) -> Bools:
        """An address in HTTP's Host header is no name."""
        return np.asarray(self.flows.domain.apply(lambda name: name[-1:].isalpha(), bool) & self.outbound)

    @cached_property
    def proxied(self) -> Bools:
        """To the outside, by a name that a proxy at a private address was asked for."""
        return self.named & at_home(self.flows.destination_ip, ()) if self.named.any() else self.named

    @cached_property
    def names(self) -> Keys:
        return np.asarray(text_keys(self.flows.domain) * self.named)

    @cached_property
    def upload(self) -> Floats:
        """Bytes that the source sent, less the headers."""
        return np.asarray((self.sent - HEADER_BYTES * self.packets).clip(min=0))

    @cached_property
    def answered(self) -> Bools:
        """Where the format does not say, a connection counts as answered."""
        flows = self.flows
        return np.asarray((flows.destination_packets != 0) & (flows.refused != 1))

    @cached_property
    def empty(self) -> Bools:
        """TCP that carried nothing either way, or anything else that got no answer."""
        flows = self.flows
        header = np.where(flows.source_ip.high == 0, LARGEST_SYN - 20, LARGEST_SYN)
        bare = (self.sent <= header * self.packets) & (self.received <= header * _count(flows.destination_packets))
        measured = ~np.isnan(flows.source_bytes) | (flows.refused == 1)
        return np.asarray(np.where(self.tcp, bare & measured, ~self.answered))

    @cached_property
    def probe(self) -> Bools:
        """A short, empty attempt. A late reply from a server's port is none."""
        flows = self.flows
        reply = (flows.source_port < 1024) & (self.port >= 32768)
        asks = np.where(self.icmp, np.isin(flows.source_port, ECHO_REQUESTS), ~reply)
        few = np.fmax(self.packets, flows.destination_packets) <= PROBE_PACKETS
        return np.asarray(self.empty & asks & few & (self.sent <= PROBE_PACKET_BYTES * self.packets))

    @cached_property
    def remote_login(self) -> Bools:
        spoken = self.flows.protocol.apply(lambda name: name in ("ssh", "rdp", "ftp", "rfb", "telnet"), bool)
        return np.asarray(spoken | self.on_ports(REMOTE_LOGINS))

    @cached_property
    def login(self) -> Bools:
        """A session with a service that asks for a password, too small for any work to have been done."""
        asks = self.tcp & (self.remote_login | self.on_ports(OTHER_LOGINS)) & ~self.empty
        return np.asarray(asks & (self.sent + self.received < LOGIN_BYTES))

    @cached_property
    def dns(self) -> Bools:
        return np.asarray((self.port == 53) | self.flows.query.known)


@cache
def _port_table(ports: tuple[int, ...]) -> Bools:
    return np.isin(np.arange(1 << 16), ports)


def _count(column: Floats) -> Floats:
    return np.asarray(np.fmax(column, 0))
