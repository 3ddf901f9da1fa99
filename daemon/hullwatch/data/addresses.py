"""A column of IP addresses, as 128-bit numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from ipaddress import ip_network
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Bools, Strings
from hullwatch.data.categorical import Categorical

IPV4_PREFIX = bytes(10) + b"\xff\xff"
"""IPv4 addresses are held in their IPv4-mapped form (RFC 4291, section 2.5.5.2)."""
NOT_IP = np.uint64(2**64 - 1)
"""The upper half of a cell that holds no address. It lies in a reserved multicast scope."""


@dataclass(eq=False, slots=True)
class Addresses:
    """
    >>> column = Addresses.of(["10.1.2.3", "2001:DB8::1", "", "printer"])
    >>> column.tolist(), column.within("10.0.0.0/8").tolist()
    (['10.1.2.3', '2001:db8::1', '', 'printer'], [True, False, False, False])
    """

    high: NDArray[np.uint64]
    low: NDArray[np.uint64]
    """Where there is no address: a hash of the name, or zero."""
    names: Categorical
    """What a table holds in place of an address, such as a host name."""

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.high[index], self.low[index], self.names[index])

    def __setitem__(self, index: Any, other: Self) -> None:
        self.high[index], self.low[index], self.names[index] = other.high, other.low, other.names

    @property
    def is_ip(self) -> Bools:
        return np.asarray(self.high != NOT_IP)

    @property
    def is_ipv4(self) -> Bools:
        return np.asarray((self.high == 0) & (self.low >> np.uint64(32) == 0xFFFF))

    @property
    def known(self) -> Bools:
        return self.is_ip | self.names.known

    @property
    def keys(self) -> NDArray[np.uint64]:
        """One number for each address, to group by. It is the same in every process, and exact for IPv4."""
        mixed = self.high * np.uint64(0x9E3779B97F4A7C15)
        return np.asarray(self.low ^ mixed ^ (mixed >> np.uint64(29)))

    def within(self, network: str) -> Bools:
        version, (first_high, first_low), (last_high, last_low) = _bounds(network)
        inside = (self.high - first_high <= last_high - first_high) & (self.low - first_low <= last_low - first_low)
        return np.asarray(inside & self.is_ip & ~self.is_ipv4 if version == 6 and inside.any() else inside)

    def packed(self) -> list[bytes]:
        """In network order: 4 or 16 bytes, or none where there is no address."""
        cells = np.column_stack([self.high, self.low]).astype(">u8").view("V16").ravel().tolist()
        return [
            cell.removeprefix(IPV4_PREFIX) if is_ip else b""
            for cell, is_ip in zip(cells, self.is_ip.tolist(), strict=True)
        ]

    def text(self) -> Strings:
        _, first, places = np.unique(self.keys, return_index=True, return_inverse=True)
        return np.array(self[first].tolist(), dtype=object)[places]

    def tolist(self) -> list[str]:
        cells = zip(self.high.tolist(), self.low.tolist(), self.names.tolist(), strict=True)
        return [name or _text(high, low) for high, low, name in cells]

    @classmethod
    def of(cls, text: Categorical | Sequence[str] | Strings) -> Self:
        """Each distinct value is parsed once."""
        column = text if isinstance(text, Categorical) else Categorical.of(text)
        high, low = np.frombuffer(b"".join(map(_bytes, column.values)), ">u8").reshape(-1, 2).T.astype(np.uint64)
        named = np.flatnonzero(high == NOT_IP)
        codes = np.zeros(len(high), np.int32)
        codes[named] = np.arange(len(named))
        return cls(high, low, Categorical(codes, tuple(column.values[code] for code in named)))[column.codes]

    @classmethod
    def full(cls, count: int) -> Self:
        return cls(np.full(count, NOT_IP), np.zeros(count, np.uint64), Categorical.full(count))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.high for part in parts]),
            np.concatenate([part.low for part in parts]),
            Categorical.concatenate([part.names for part in parts]),
        )


def _bytes(text: str) -> bytes:
    """An IPv6 zone names the sensor's interface, and is dropped."""
    try:
        return inet_pton(AF_INET6, text.partition("%")[0]) if ":" in text else IPV4_PREFIX + inet_pton(AF_INET, text)
    except (OSError, ValueError):
        return b"\xff" * 8 + (blake2b(text.encode(), digest_size=8).digest() if text else bytes(8))


@lru_cache(maxsize=1 << 14)
def _text(high: int, low: int) -> str:
    cell = (high << 64 | low).to_bytes(16).removeprefix(IPV4_PREFIX)
    return "" if high == NOT_IP else inet_ntop(AF_INET if len(cell) == 4 else AF_INET6, cell)


@lru_cache(maxsize=1024)
def _bounds(network: str) -> tuple[int, tuple[np.uint64, np.uint64], tuple[np.uint64, np.uint64]]:
    block = ip_network(network, strict=False)
    return block.version, _halves(_bytes(str(block[0]))), _halves(_bytes(str(block[-1])))


def _halves(address: bytes) -> tuple[np.uint64, np.uint64]:
    return np.uint64(int.from_bytes(address[:8])), np.uint64(int.from_bytes(address[8:]))
