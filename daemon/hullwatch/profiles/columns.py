"""What detectors ask of a record. All of it follows from the flows alone, and is worked out once for a batch."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Self, TypeVar

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.domains import registered_domain
from hullwatch.data.flows import Flows
from hullwatch.data.keys import Keys, text_keys
from hullwatch.profiles.home import at_home

Value = TypeVar("Value")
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
AMPLIFIERS = (17, 19, 53, 69, 111, 123, 137, 161, 389, 520, 1434, 1900, 3283, 3702, 5353, 5683, 10001, 11211)
"""UDP services that answer a forged request with far more than it holds."""
MIN_REFLECTED_BYTES = 300
"""A smaller reply with no request is one that came late."""
REPLIES_PER_REQUEST = 100
"""Beyond so many packets for each one asked, they are no replies."""
MAX_BROADCAST_RATE = 100
"""Packets a second."""


class Columns:
    """The flows have their `direction`."""

    def __init__(self, flows: Flows) -> None:
        self.flows = flows = _turned(flows)
        self.source, self.destination = flows.source_ip.keys, flows.destination_ip.keys
        if (identified := flows.device.known).any():
            self.source = np.where(identified, Addresses.of(flows.device).keys, self.source)
        self.sent, self.received = _count(flows.source_bytes), _count(flows.destination_bytes)
        self.packets = _count(flows.source_packets)
        self.tcp = flows.transport.equals("tcp")
        self.icmp = flows.transport.apply(lambda name: "icmp" in name, bool)
        self.port = np.where(self.icmp, 0, _count(flows.destination_port)).astype(np.int32)
        self.outbound, self.internal = flows.direction.equals("outbound"), flows.direction.equals("internal")
        self.from_home = self.outbound | self.internal
        self.inbound = flows.direction.equals("inbound")
        self._shared: dict[object, Any] = {}

    def shared(self, measure: Callable[[Self], Value]) -> Value:
        """What several detectors use, measured once."""
        if measure not in self._shared:
            self._shared[measure] = measure(self)
        found: Value = self._shared[measure]
        return found

    def on_ports(self, ports: tuple[int, ...]) -> Bools:
        return _port_table(ports).take(self.port, mode="clip")

    @cached_property
    def unicast(self) -> Bools:
        """Connections that one host chose to make to another: no multicast, no broadcast and no ICMP error.

        With no netmask to go by, an unanswered datagram to x.x.x.255 is a broadcast, unless it crossed the border
        or came too fast for one.
        """
        source, to = self.flows.source_ip, self.flows.destination_ip
        last_byte = (to.high == 0) & (to.low & np.uint64(255) == 255)
        few = self.packets <= MAX_BROADCAST_RATE * self.seconds
        broadcast = last_byte & ~self.tcp & ~self.outbound & ~self.inbound & (self.received == 0) & few
        group = to.within("224.0.0.0/3") | to.within("ff00::/8")
        notices = self.icmp.any() and np.where(
            to.high == 0, *(np.isin(self.flows.source_port, types) for types in ICMP_NOTICES)
        )
        return np.asarray(source.known & to.known & ~group & ~broadcast & ~(self.icmp & notices))

    @cached_property
    def temporary(self) -> Bools:
        """Home sources of no known device, at an address that may be gone tomorrow."""
        return np.asarray(are_temporary(self.flows.source_ip) & self.from_home & ~self.flows.device.known)

    @cached_property
    def seconds(self) -> Floats:
        """At least one."""
        return np.asarray(np.fmax(self.flows.end - self.flows.start, 1))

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
    def query_domains(self) -> Categorical:
        return self.flows.query.map(registered_domain)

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
        measured = ~np.isnan(flows.source_bytes + flows.destination_bytes) | (flows.refused == 1)
        return np.asarray(np.where(self.tcp, bare & measured, ~self.answered))

    @cached_property
    def completed(self) -> Bools:
        """TCP that both ends took beyond the handshake. A scanner resets what it finds open."""
        flows = self.flows
        return np.asarray(self.tcp & (self.packets >= 3) & (flows.destination_packets >= 2) & (flows.refused != 1))

    @cached_property
    def probe(self) -> Bools:
        """A short, empty attempt. A late reply from a server's port is none, and nor is a completed connection."""
        flows = self.flows
        reply = (flows.source_port < 1024) & (self.port >= 32768)
        asks = np.where(self.icmp, np.isin(flows.source_port, ECHO_REQUESTS), ~reply)
        few = np.fmax(self.packets, flows.destination_packets) <= PROBE_PACKETS
        return np.asarray(self.empty & ~self.completed & asks & few & (self.sent <= PROBE_PACKET_BYTES * self.packets))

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


def networks(addresses: Addresses) -> Keys:
    """A number for each address's /24, or /64."""
    return np.where(addresses.high == 0, addresses.low >> np.uint64(8), addresses.high)


def are_temporary(addresses: Addresses) -> Bools:
    """IPv6 addresses that end in random bits (RFC 8981), and not in a MAC or a small number.

    >>> are_temporary(Addresses.of(["2001:db8::5d1c:7a2e:91b0:4f3", "2001:db8::15", "2001:db8::211:22ff:fe33:4455"]))
    array([ True, False, False])
    """
    from_mac = addresses.low >> np.uint64(24) & np.uint64(0xFFFF) == 0xFFFE
    return np.asarray((addresses.high != 0) & addresses.is_ip & (addresses.low >> np.uint64(32) != 0) & ~from_mac)


def _turned(flows: Flows) -> Flows:
    """Sensors take a well-known port for the server's, and so log the victim of a reflection as the client."""
    rows = flows.destination_packets > REPLIES_PER_REQUEST * flows.source_packets
    if rows.any():
        rows &= flows.transport.equals("udp") & flows.direction.equals("outbound")
        rows &= np.isin(flows.destination_port, AMPLIFIERS) & (flows.destination_bytes >= MIN_REFLECTED_BYTES)
    if not rows.any():
        return flows
    every, columns = np.arange(len(flows)), flows.columns()
    turned = {name: columns[name].where(~rows) for name in ("domain", "device", "source_mac", "source_domain")}
    turned["direction"] = flows.direction[every]
    turned["direction"][rows] = Categorical.full(int(rows.sum()), "inbound")
    for field in ("ip", "port", "bytes", "packets"):
        for one, other in (("source", "destination"), ("destination", "source")):
            column = turned[f"{one}_{field}"] = columns[f"{one}_{field}"][every]
            column[rows] = columns[f"{other}_{field}"][rows]
    return replace(flows, **turned)


@cache
def _port_table(ports: tuple[int, ...]) -> Bools:
    return np.isin(np.arange(1 << 16), ports)


def _count(column: Floats) -> Floats:
    return np.asarray(np.fmax(column, 0))
