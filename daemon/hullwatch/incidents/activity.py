"""What an incident's page shows of its connections: when they were, how far apart, and where they went."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats, Ints, Strings
from hullwatch.data.flows import Flows

TIMELINE_BINS = 96
GAP_BINS = 30
MOST_PEERS = 50


@dataclass(frozen=True)
class Histogram:
    edges: list[float]
    """One more than the counts."""
    counts: list[int]


@dataclass(frozen=True)
class Peer:
    name: str
    connections: int
    sent: int
    received: int


@dataclass(frozen=True)
class Peers:
    top: list[Peer]
    """Those with the most connections, most first."""
    distinct: int


@dataclass(frozen=True)
class Activity:
    connections: int
    """How many these figures rest on. The store may no longer hold all of an incident's."""
    timeline: Histogram
    """Connections by their start, in epoch seconds."""
    gaps: Histogram | None
    """Seconds between one connection and the next to the same destination. The last bin takes all longer ones."""
    sources: Peers
    destinations: Peers
    ports: Peers
    """Named like `443/tcp`."""

    @classmethod
    def of(cls, flows: Flows, times: Floats, start: float, end: float) -> Self:
        """`start` and `end` are the incident's."""
        counts, edges = np.histogram(times.clip(start, end), TIMELINE_BINS, (start, max(end, start + 1)))
        destinations = np.where(flows.domain.known, flows.domain.text(), flows.destination_ip.text())
        ports = np.nan_to_num(flows.destination_port, nan=-1).astype(int).tolist()
        services = [
            f"{port}/{name}" if port >= 0 else name for port, name in zip(ports, flows.transport.tolist(), strict=True)
        ]
        return cls(
            len(flows),
            Histogram(edges.tolist(), counts.tolist()),
            _gaps(times, _codes(destinations)[1]),
            *(_peers(flows, names) for names in (flows.source_ip.text(), destinations, np.array(services, object))),
        )


def _codes(names: Strings) -> tuple[list[str], Ints]:
    distinct, codes = np.unique(names.astype(str), return_inverse=True)
    return distinct.tolist(), codes


def _gaps(times: Floats, destinations: Ints) -> Histogram | None:
    order = np.lexsort((times, destinations))
    gaps = np.diff(times[order])[np.diff(destinations[order]) == 0]
    if len(gaps := gaps[gaps >= 0.5]) < 3:
        return None
    longest = 3 * float(np.median(gaps))
    counts, edges = np.histogram(gaps.clip(max=longest), GAP_BINS, (0, longest))
    return Histogram(edges.tolist(), counts.tolist())


def _peers(flows: Flows, names: Strings) -> Peers:
    distinct, codes = _codes(names)
    counts = np.bincount(codes)
    sent, received = (np.bincount(codes, np.nan_to_num(size)) for size in (flows.source_bytes, flows.destination_bytes))
    ranked = [code for code in np.argsort(-counts, kind="stable").tolist() if distinct[code]]
    top = [
        Peer(distinct[code], int(counts[code]), int(sent[code]), int(received[code])) for code in ranked[:MOST_PEERS]
    ]
    return Peers(top, len(ranked))
