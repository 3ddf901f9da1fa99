"""The user's own lists of addresses, networks and names that no host should be in touch with."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Strings
from hullwatch.data.keys import Keys, mix

IPV4_MAPPED = 0xFFFF << 32


class Indicator(NamedTuple):
    text: str
    """The name, or the address as the list wrote it."""
    network: IPv4Network | IPv6Network | None = None
    covers_below: bool = True
    """Whether it stands for the names below it too. A URL stands for its own host alone."""

    def span(self) -> tuple[int, int]:
        """A network's first address as `Addresses` numbers it, and how many bits it leaves to its hosts."""
        assert self.network is not None
        first = int(self.network.network_address) | (IPV4_MAPPED if self.network.version == 4 else 0)
        return first, self.network.max_prefixlen - self.network.prefixlen


class ThreatLists:
    """
    >>> lists = ThreatLists([("bad.txt", [Indicator("a net", IPv4Network("203.0.113.0/24")), Indicator("a.example")])])
    >>> lists.addresses(Addresses.of(["203.0.113.9", "192.0.2.1"])).tolist(), lists.name("www.a.example")
    (['a net in bad.txt', ''], 'a.example in bad.txt')
    """

    def __init__(self, files: Iterable[tuple[str, Iterable[Indicator]]] = ()) -> None:
        self.files = [(file, list(indicators)) for file, indicators in files]
        self._names: dict[str, str] = {}
        self._hosts: dict[str, str] = {}
        networks: dict[int, dict[int, str]] = {}
        for file, indicators in self.files:
            for each in indicators:
                entry = f"{each.text} in {file}"
                if each.network:
                    first, bits = each.span()
                    networks.setdefault(bits, {})[first] = entry
                else:
                    (self._names if each.covers_below else self._hosts)[each.text] = entry
        self._networks = {bits: _sorted(entries) for bits, entries in sorted(networks.items(), reverse=True)}
        """By how many bits each leaves to its hosts, the widest first."""

    def __bool__(self) -> bool:
        return bool(self._names or self._hosts or self._networks)

    def name(self, name: str) -> str:
        labels = (name := name.lower().rstrip(".")).split(".")
        covering = (self._names.get(".".join(labels[n:])) for n in range(len(labels)))
        return next(filter(None, covering), self._hosts.get(name, ""))

    def addresses(self, addresses: Addresses) -> Strings:
        found = np.full(len(addresses), "", object)
        for bits, (keys, entries) in self._networks.items():
            high, low = (np.uint64(half) for half in divmod((1 << 128) - (1 << bits), 1 << 64))
            wanted = mix(addresses.high & high, addresses.low & low)
            places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            hit = (keys[places] == wanted) & addresses.is_ip
            found[hit] = entries[places[hit]]
        return found


def _sorted(entries: dict[int, str]) -> tuple[Keys, Strings]:
    keys = mix(*np.array([divmod(first, 1 << 64) for first in entries], np.uint64).T)
    order = np.argsort(keys)
    return keys[order], np.array(list(entries.values()), object)[order]
