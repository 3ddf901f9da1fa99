"""Community ID, version 1 with seed 0: the flow hash that lets a SIEM pair a verdict with other tools' events.

The reference package takes longer for one flow than Hullwatch takes to score it. The tests compare the two.
"""

import struct
from base64 import b64encode
from hashlib import sha1

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Floats
from hullwatch.data.categorical import Categorical

ICMP, ICMP6 = 1, 58
PROTOCOLS = {"icmp": ICMP, "tcp": 6, "udp": 17, "icmp6": ICMP6, "ipv6-icmp": ICMP6, "sctp": 132}
_EXCHANGES = {
    ICMP: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    ICMP6: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
COUNTERPARTS = {(icmp, a): b for icmp, pairs in _EXCHANGES.items() for pair in pairs for a, b in (pair, pair[::-1])}
"""The ICMP type that answers a type, or that it answers."""


def community_ids(
    transport: Categorical, source: Addresses, destination: Addresses, *ports: Floats
) -> list[str | None]:
    numbers = (np.nan_to_num(port, nan=-1).astype(int).tolist() for port in ports)
    return list(map(community_id, transport.tolist(), source.packed(), destination.packed(), *numbers))


def community_id(
    transport: str, source: bytes, destination: bytes, source_port: int, destination_port: int
) -> str | None:
    """Addresses are packed. For ICMP the ports hold type and code.

    >>> community_id("tcp", bytes([128, 232, 110, 120]), bytes([66, 35, 250, 204]), 34855, 80)
    '1:LQU9qZlK+B5F3KDmev6m5PMibrg='
    """
    protocol, a, b = PROTOCOLS.get(transport), source, destination
    if protocol is None or not (a and b) or not 0 <= source_port | destination_port <= 0xFFFF:
        return None
    if protocol == ICMP and len(a) == 16:
        protocol = ICMP6
    counterpart = COUNTERPARTS.get((protocol, source_port))
    ends = [(a, source_port), (b, destination_port if counterpart is None else counterpart)]
    if counterpart is not None or protocol not in _EXCHANGES:
        ends.sort()
    flow = b"\0\0" + ends[0][0] + ends[1][0] + struct.pack("!BxHH", protocol, ends[0][1], ends[1][1])
    return "1:" + b64encode(sha1(flow, usedforsecurity=False).digest()).decode()
