"""The user's own lists of addresses, networks and names that no host should be in touch with."""

import re
from collections.abc import Iterable
from ipaddress import ip_network

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Strings
from hullwatch.data.keys import Keys, mix
from hullwatch.text import printable

NAME = re.compile(r"(?:[a-z0-9_](?:[a-z0-9_-]{0,62})\.)+[a-z][a-z0-9-]{1,62}")
COMMENT = re.compile(r"[#;].*")
HOSTS_FILE = re.compile(r"^(?:0\.0\.0\.0|127\.0\.0\.1)\s+")
IPV4_MAPPED = 0xFFFF << 32


class ThreatLists:
    """A name covers those below it.

    >>> lists = ThreatLists([("bad.txt", "203.0.113.0/24  # a note\\n*.Example.org\\n203.0.113.300")])
    >>> lists.addresses(Addresses.of(["203.0.113.9", "192.0.2.1"])).tolist(), lists.name("a.example.org")
    (['203.0.113.0/24 in bad.txt', ''], 'example.org in bad.txt')
    >>> lists.faults
    ["bad.txt, line 3: '203.0.113.300' is not an address, a network or a name."]
    """

    def __init__(self, files: Iterable[tuple[str, str]] = ()) -> None:
        """From each file's name and text. A line that cannot be read is skipped, and noted in `faults`."""
        self.faults: list[str] = []
        self._names: dict[str, str] = {}
        networks: dict[int, dict[int, str]] = {}
        for file, text in files:
            for number, line in enumerate(text.splitlines(), start=1):
                if not (words := HOSTS_FILE.sub("", COMMENT.sub("", line).strip()).replace(",", " ").split()):
                    continue
                entry = words[0].strip("\"'").lower().replace("[.]", ".")
                if NAME.fullmatch(name := entry.removeprefix("*").strip(".")):
                    self._names[name] = f"{name} in {file}"
                    continue
                try:
                    network = ip_network(entry, strict=False)
                except ValueError:
                    shown = printable(words[0][:80])
                    self.faults.append(f"{file}, line {number}: '{shown}' is not an address, a network or a name.")
                    continue
                first = int(network.network_address) | (IPV4_MAPPED if network.version == 4 else 0)
                networks.setdefault(network.max_prefixlen - network.prefixlen, {})[first] = f"{entry} in {file}"
        self._networks = {bits: _sorted(entries) for bits, entries in sorted(networks.items(), reverse=True)}
        """By how many bits each leaves to its hosts, the widest first."""

    def __bool__(self) -> bool:
        return bool(self._names or self._networks)

    def name(self, name: str) -> str:
        labels = name.lower().rstrip(".").split(".")
        return next(filter(None, (self._names.get(".".join(labels[n:])) for n in range(len(labels)))), "")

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
