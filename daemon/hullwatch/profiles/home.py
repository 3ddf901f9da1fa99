"""The home network, and each connection's direction."""

from collections.abc import Sequence

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "127.0.0.0/8")
PRIVATE_V6 = ("fc00::/7", "fe80::/10", "::1")
DIRECTIONS = ("", "external", "inbound", "outbound", "internal")


def directions(flows: Flows, home: Sequence[str]) -> Categorical:
    """Without `home`, the sensor's marks decide. Where it marks neither end as local, the private ranges do."""
    return directions_by(flows, home, *(at_home(ends, home) for ends in (flows.source_ip, flows.destination_ip)))


def directions_by(flows: Flows, home: Sequence[str], source: Bools, destination: Bools) -> Categorical:
    """The same, given `at_home` of each end."""
    if not home:
        marked = (flows.source_local == 1) | (flows.destination_local == 1)
        source = (flows.source_local == 1) | (source & ~marked)
        destination = (flows.destination_local == 1) | (destination & ~marked)
    known = flows.source_ip.known & flows.destination_ip.known
    return Categorical((1 + np.int32(2) * source + destination) * known, DIRECTIONS)


def at_home(addresses: Addresses, home: Sequence[str]) -> Bools:
    """With no networks given, the private addresses."""
    inside = np.zeros(len(addresses), bool)
    for network in home or PRIVATE:
        inside |= addresses.within(network)
    if not home and len(rows := np.flatnonzero(~addresses.is_ipv4)):
        inside[rows] = at_home(addresses[rows], PRIVATE_V6)
    return inside
