"""What rules and decisions need to know of a finding's connections: their networks, and their last long pause."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_network

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Ints
from hullwatch.detectors.detector import DAY
from hullwatch.detectors.finding import Finding
from hullwatch.profiles.traffic import Traffic

QUIET_SECONDS = 7 * DAY
"""Longer than a weekend for which a host is switched off."""
IPV4_BITS = 0xFFFF << 32


def note_extent(findings: Sequence[Finding], traffic: Traffic, rows: Ints, codes: Ints) -> None:
    """`codes` gives each row's finding, and every finding has a row. Call it before their `end` moves on."""
    order = np.lexsort((traffic.starts[rows], codes))
    rows, codes = rows[order], codes[order]
    firsts, starts = np.flatnonzero(np.diff(codes, prepend=-1)), traffic.starts[rows]
    before = np.roll(starts, 1)
    before[firsts] = -np.inf
    before = np.maximum(before, np.array([finding.end for finding in findings])[codes])
    for place in np.flatnonzero(starts - before > QUIET_SECONDS).tolist():
        findings[codes[place]].resumed = float(starts[place])
    sources, destinations = (
        _bits(side[rows], firsts) for side in (traffic.flows.source_ip, traffic.flows.destination_ip)
    )
    for finding, source, destination in zip(findings, sources, destinations, strict=True):
        finding.source_network = _widened(finding.source_network, *source)
        finding.destination_network = _widened(finding.destination_network, *destination)


def _bits(addresses: Addresses, firsts: Ints) -> list[tuple[int, int]]:
    """For each run of addresses: the bits that all have, and those that any has."""
    halves = [
        operation.reduceat(half, firsts).tolist()
        for operation in (np.bitwise_and, np.bitwise_or)
        for half in (addresses.high, addresses.low)
    ]
    return [(a << 64 | b, c << 64 | d) for a, b, c, d in zip(*halves, strict=True)]


@lru_cache(1 << 16)
def _widened(network: str, in_all: int, in_any: int) -> str:
    """
    >>> _widened("10.0.0.0/30", IPV4_BITS | 0x0A000009, IPV4_BITS | 0x0A000009), _widened("", 4, 7)
    ('10.0.0.0/28', '::4/126')
    """
    if not in_any:
        return network
    if network:
        known = ip_network(network)
        mapped = IPV4_BITS * (known.version == 4)
        in_all, in_any = in_all & (int(known[0]) | mapped), in_any | int(known[-1]) | mapped
    free = (in_all ^ in_any).bit_length()
    first = IPv6Address(in_all >> free << free)
    return f"{first.ipv4_mapped}/{32 - free}" if first.ipv4_mapped else f"{first}/{128 - free}"
