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
    source, destination = (at_home(ends, home) for ends in (flows.source_ip, flows.destination_ip))
    if not home:
        marked = (flows.source_local == 1) | (flows.destination_local == 1)
        source = np.where(marked, flows.source_local == 1, source)
        destination = np.where(marked, flows.destination_local == 1, destination)
    known = flows.source_ip.known & flows.destination_ip.known
    return Categorical(np.where(known, 1 + 2 * source + destination, 0).astype(np.int32), DIRECTIONS)


def at_home(addresses: Addresses, home: Sequence[str]) -> Bools:
    """With no networks given, the private addresses."""
    inside = np.zeros(len(addresses), bool)
    for network in home or PRIVATE:
        inside |= addresses.within(network)
    if not home and len(rows := np.flatnonzero(~addresses.is_ipv4)):
        inside[rows] = at_home(addresses[rows], PRIVATE_V6)
    return inside
