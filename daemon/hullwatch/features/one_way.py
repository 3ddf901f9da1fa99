"""One-way flow records, and the connections that `pairing.py` gathers them in."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
SHORTEST_CUT = 55.0
"""Active timeouts start at a minute. A shorter record ended by itself."""


class OneWay(NamedTuple):
    sender: tuple[int, float]
    """An address's key and a port."""
    receiver: tuple[int, float]
    transport: str
    start: float
    end: float
    packets: float
    bytes: float
    flags: int
    exporter: str
    is_request: bool
    """Whether it is known to come from the client, as an ICMP echo request does."""
    samples: int
    """How many sampled packets its counters were scaled up from, or 0 if every packet was counted."""
    is_untyped: bool
    """Whether it is ICMP from an exporter that gives no types."""
    scopes: tuple[bool, bool]
    """Whether the sender's address is private, and whether the receiver's is."""
    record: Any
    """The caller's own."""


@dataclass(slots=True)
class Direction:
    first: OneWay
    latest: OneWay
    packets: float = 0
    bytes: float = 0
    flags: int = 0


@dataclass(slots=True, eq=False)
class Connection:
    key: Hashable
    start: float
    end: float
    idle: float
    directions: dict[tuple[int, float], Direction] = field(default_factory=dict)
    longest_record: float = 0
    deadline: float = inf
    reports: int = 0
    translated: list[Direction] = field(default_factory=list)
    """What the far end sent it, as recorded at the public address of a NAT."""
    is_translation: bool = False
    """Whether it is the public side of another connection, and so no connection itself."""

    @property
    def is_closed(self) -> bool:
        flags = [direction.flags for direction in self.directions.values()]
        return bool((flags[0] | flags[-1]) & RST or flags[0] & flags[-1] & FIN)

    @property
    def may_be_cut(self) -> bool:
        flags = next(iter(self.directions.values())).flags
        return not self.is_closed and bool(flags & ACK or self.longest_record >= SHORTEST_CUT)
