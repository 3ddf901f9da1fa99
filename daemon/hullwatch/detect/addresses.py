"""IP addresses as records spell them."""

from ipaddress import ip_network
from socket import AF_INET, AF_INET6, inet_pton

import numpy as np

from hullwatch.arrays import Bools, Strings


def packed(address: str) -> bytes | None:
    """In network order, or None if it is not an address."""
    try:
        return inet_pton(AF_INET6 if ":" in address else AF_INET, address)
    except (OSError, ValueError):
        return None


def within(addresses: Strings, network: str) -> Bools:
    """Which addresses lie in a network.

    >>> within(np.array(["10.1.2.3", "a00::1", "", "11.0.0.1"], dtype=object), "10.0.0.0/8").tolist()
    [True, False, False, False]
    """
    block = ip_network(network, strict=False)
    first, last = block[0].packed, block[-1].packed
    found = (packed(address) or b"" for address in addresses.tolist())
    return np.array([len(each) == len(first) and first <= each <= last for each in found], dtype=bool)
