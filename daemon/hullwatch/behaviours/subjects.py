"""What a profile can be about, and which connections belong to it. All of it follows from the flows alone."""

from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows

Keys: TypeAlias = NDArray[np.uint64]
Subject: TypeAlias = Literal[
    "listed", "target", "ports", "hosts", "sweep", "logins", "zone", "name", "pair", "verdicts"
]

HEADER_BYTES = 52
"""IPv4 and TCP headers with the usual options."""
LARGEST_SYN = 84
ECHO_REQUESTS = (8, 13, 17, 128)
ICMP_NOTICES = (3, 4, 5, 11, 12), (1, 2, 3, 4, 133, 134, 135, 136, 137)
"""The types of errors and of neighbour discovery, for IPv4 and for IPv6. A flow has the type as its source port."""
REMOTE_LOGINS = (21, 22, 23, 2222, 2323, 3389, 5900, 5985, 5986)
OTHER_LOGINS = (88, 110, 143, 389, 445, 465, 587, 636, 993, 995, 1433, 1521, 3306, 5432)
LARGE_DNS_PACKET, DNS_OVERHEAD = 130, 70
SHORTEST_PAYLOAD = 12
PROBE_PACKETS, PROBE_PACKET_BYTES = 8, 500
"""The most that a probe has. Larger unanswered datagrams are a client's, such as QUIC behind a firewall."""
LOGIN_BYTES = 20_000
COUNTRY_REGISTRIES = {"ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org"}


def mix(*columns: NDArray[Any]) -> Keys:
    """One well-spread key for each row of whole numbers. It is the same in every process."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= column.astype(np.uint64, copy=False)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


@lru_cache(maxsize=1 << 15)
def text_key(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) if text else 0


@lru_cache(maxsize=1 << 15)
def zone_of(name: str) -> str:
    """The domain that someone registered, without a list of public suffixes.

    >>> zone_of("a.b.example.com"), zone_of("www.example.co.uk."), zone_of("printer")
    ('example.com', 'example.co.uk', 'printer')
    """
    labels = name.rstrip(".").split(".")
    under_registry = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in COUNTRY_REGISTRIES
    return ".".join(labels[-3 if under_registry else -2 :])


class Subjects:
    """Columns that several behaviours share, each worked out once. The flows have their `direction`."""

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
        self._known: dict[Subject, tuple[Bools, Keys]] = {}

    def of(self, subject: Subject) -> tuple[Bools, Keys]:
        """The connections that such a profile takes, and the key of each one's profile."""
        if subject not in self._known:
            self._known[subject] = self._of(subject)
        return self._known[subject]

    def _of(self, subject: Subject) -> tuple[Bools, Keys]:
        taken = self.unicast
        columns: list[NDArray[Any]] = [self.source]
        if subject == "target":
            columns = [self.destination, self.port, self.empty]
        elif subject == "ports":
            taken, columns = taken & self.probe, [self.source, self.destination]
        elif subject == "hosts":
            taken, columns = taken & self.probe, [self.source, self.port]
        elif subject == "sweep":
            taken = taken & self.probe & self.internal
        elif subject == "logins":
            taken, columns = taken & self.login, [self.source, self.port]
        elif subject == "zone":
            taken, columns = taken & self.odd_query, [self.source, self.zone_keys]
        elif subject == "name":
            taken, columns = taken & self.named, [self.source, self.names]
        elif subject == "pair":  # Outside, a controller may change its port. At home, each port is another service.
            columns += [self.destination, np.where(self.internal, self.port, 0)]
        else:
            taken = np.zeros_like(taken)
        return taken, mix(*columns)

    @cached_property
    def unicast(self) -> Bools:
        """Connections that one host chose to make to another: no multicast, no broadcast and no ICMP error.

        With no netmask to go by, an unanswered datagram to x.x.x.255 at home is a broadcast.
        """
        source, to = self.flows.source_ip, self.flows.destination_ip
        last_byte = (to.high == 0) & (to.low & np.uint64(255) == 255)
        broadcast = last_byte & ~self.tcp & ~self.outbound & (self.received == 0)
        group = to.within("224.0.0.0/3") | to.within("ff00::/8")
        notices = np.where(to.high == 0, *(np.isin(self.flows.source_port, types) for types in ICMP_NOTICES))
        return np.asarray(source.known & to.known & ~group & ~broadcast & ~(self.icmp & notices))

    @cached_property
    def named(self) -> Bools:
        """An address in HTTP's Host header is no name."""
        return np.asarray(self.flows.domain.apply(lambda name: name[-1:].isalpha(), bool) & self.outbound)

    @cached_property
    def names(self) -> Keys:
        return np.asarray(self.flows.domain.apply(text_key, np.uint64) * self.named)

    @cached_property
    def zones(self) -> Categorical:
        query = self.flows.query.compact()
        return Categorical.of([zone_of(name) for name in query.values])[query.codes]

    @cached_property
    def zone_keys(self) -> Keys:
        """Without the query, the resolver stands for its zone."""
        return np.where(self.zones.known, self.zones.apply(text_key, np.uint64), self.destination)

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
        return np.asarray(spoken | np.isin(self.port, REMOTE_LOGINS))

    @cached_property
    def login(self) -> Bools:
        """A session with a service that asks for a password, too small for any work to have been done."""
        asks = self.tcp & (self.remote_login | np.isin(self.port, OTHER_LOGINS)) & ~self.empty
        return np.asarray(asks & (self.sent + self.received < LOGIN_BYTES))

    @cached_property
    def dns(self) -> Bools:
        return np.asarray((self.port == 53) | self.flows.query.known)

    @cached_property
    def payload(self) -> Floats:
        """The characters that a DNS query holds before its zone. Without the name, estimated from its packets."""
        query = self.flows.query
        named = query.apply(lambda name: 0 if name.endswith(".arpa") else len(name) - len(zone_of(name)), float)
        size = self.sent / self.packets.clip(min=1)
        sized = np.where(~self.tcp & (size >= LARGE_DNS_PACKET), size - DNS_OVERHEAD, 0)
        return np.asarray(np.where(query.known, named, sized) * self.dns)

    @cached_property
    def odd_query(self) -> Bools:
        return np.asarray(self.payload >= SHORTEST_PAYLOAD)


def _count(column: Floats) -> Floats:
    return np.asarray(np.fmax(column, 0))
