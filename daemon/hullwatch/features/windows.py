"""The traffic around each connection, from the earlier ones that share its source, its destination or both.

There is no clock to advance and nothing to expire. Each record looks back along the chain of its key's latest
arrivals and compares their times with its own. So a wrong timestamp spoils one record, batch sizes change nothing,
and the last `MEMORY` records are the whole state.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.flows import Flows

MEMORY = 50_000
RECENT = 64
"""How many arrivals of a source or a destination are looked at."""
REPEATS = 16
"""How many arrivals between one source and one port of a destination are looked at."""
HORIZON = 3600.0
LATENESS = 300.0
"""A record that is up to this many seconds late still sees the connections that overtook it."""
BLOCK = 500
"""Not a power of two, whose strides would crowd into a few of the cache's sets."""
SPARE = 16_384
"""Room for new arrivals. When it is used up, the remembered ones move to the front."""

SIDE = ("count_2s", "count_60s", "median_age", "unanswered_rate", "refused_rate", "same_port_rate", "ports", "hosts")
FEATURES = (
    *(f"{side}_{name}" for side in ("source", "destination") for name in SIDE),
    *("repeats", "median_gap", "gap_regularity", "same_size_rate"),
)


Facts = dict[str, NDArray[Any]]


class Windows:
    def __init__(self) -> None:
        self._next = MEMORY
        self._facts: Facts = {}
        self._chains = {"source": Chain(), "destination": Chain(), "pair": Chain()}

    def add(self, flows: Flows) -> dict[str, Floats]:
        """Take in connections in their order of arrival, and give each of `FEATURES` and `Flows.delay` for them."""
        facts: Facts = {
            "source": flows.source_ip.keys,
            "destination": flows.destination_ip.keys,
            "port": np.nan_to_num(flows.destination_port, nan=-1).astype(np.int32),
            "start": flows.start,
            "end": flows.end,
            "size": np.nan_to_num(flows.source_bytes),
            "unanswered": flows.destination_packets == 0,
            "refused": flows.refused == 1,
        }
        facts["pair"] = _hashes(zip(*(facts[name].tolist() for name in ("source", "destination", "port")), strict=True))
        values = np.empty((len(FEATURES) + 1, len(flows)))
        for first in range(0, len(flows), BLOCK):
            block = slice(first, first + BLOCK)
            values[:, block] = list(self._add_block({name: column[block] for name, column in facts.items()}))
        return dict(zip((*FEATURES, "delay"), values, strict=True))

    def _add_block(self, facts: Facts) -> Iterator[NDArray[Any]]:
        if self._next + BLOCK > MEMORY + SPARE:
            self._forget(self._next - MEMORY)
        slots = np.arange(self._next, self._next + len(facts["end"]))
        self._next += len(slots)
        self._facts = self._facts or {name: np.zeros(MEMORY + SPARE, column.dtype) for name, column in facts.items()}
        for name, column in facts.items():
            self._facts[name][slots] = column
        for side, other in (("source", "destination"), ("destination", "source")):
            yield from self._side(*self._chains[side].extend(facts[side], slots, RECENT), other)
        yield from self._rhythm(*self._chains["pair"].extend(facts["pair"], slots, REPEATS))
        # The sensor's clock is the second latest of the last ends, so that one wrong timestamp does not move it.
        ends = np.nan_to_num(self._facts["end"].take(slots - np.arange(REPEATS)[:, None]))
        yield np.fmax(np.partition(ends, -2, axis=0)[-2], facts["end"]) - facts["start"]

    def _forget(self, count: int) -> None:
        self._next -= count
        for column in self._facts.values():
            column[:-count] = column[count:]
        for chain in self._chains.values():
            chain.forget(count)

    def _side(self, slots: Ints, held: Bools, other: str) -> Iterator[NDArray[Any]]:
        """The values of `SIDE`. The first row of `slots` is the connection itself, which always counts."""
        ends, ports = self._facts["end"].take(slots), self._facts["port"].take(slots)
        age = ends[0] - ends
        age[0] = 0
        recent = held & (age >= -LATENESS) & (age <= HORIZON)
        earlier, total = recent & (age >= 0), _count(recent)
        yield _count(earlier & (age <= 2))
        yield _count(earlier & (age <= 60))
        yield _median(np.abs(age[1:]), recent[1:], default=HORIZON)
        yield _count(recent & self._facts["unanswered"].take(slots)) / total
        yield _count(recent & self._facts["refused"].take(slots)) / total
        yield _count(recent & (ports == ports[0])) / total
        yield _distinct(ports, recent)
        yield _distinct(self._facts[other].take(slots), recent)

    def _rhythm(self, slots: Ints, held: Bools) -> Iterator[NDArray[Any]]:
        """Medians, so that neither a missed beacon nor a wrong timestamp hides a steady rhythm."""
        gaps = np.diff(np.sort(np.where(held, self._facts["start"].take(slots), np.nan), axis=0), axis=0)
        known = ~np.isnan(gaps)
        gap = _median(gaps, known, default=HORIZON)
        jitter = _median(np.abs(gaps - gap), known, default=0)
        sizes, total = self._facts["size"].take(slots), _count(held)
        yield total
        yield gap.clip(max=HORIZON)
        yield np.where(_count(known) >= 3, 1 - (jitter / gap.clip(min=1e-6)).clip(max=1), 0)
        yield _count((held & (sizes == sizes[0]))[1:]) / (total - 1).clip(min=1)


class Chain:
    """Links each slot to the previous one with the same key. Slot zero stands for none, and is always too old."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}
        self._previous = np.zeros(MEMORY + SPARE, np.intp)

    def extend(self, keys: Ints, slots: Ints, length: int) -> tuple[Ints, Bools]:
        """A column for each new slot, of itself and its predecessors; and which of those are remembered."""
        latest, previous = self._latest, []
        for key, slot in zip(keys.tolist(), slots.tolist(), strict=True):
            previous.append(latest.get(key, 0))
            latest[key] = slot
        self._previous[slots] = previous
        chain = np.empty((length, len(slots)), np.intp)
        chain[0] = slots
        for newer, older in pairwise(chain):
            self._previous.take(newer, out=older, mode="clip")
        return chain, chain > slots - MEMORY

    def forget(self, count: int) -> None:
        self._latest = {key: slot - count for key, slot in self._latest.items() if slot > count}
        self._previous[:-count] = (self._previous[count:] - count).clip(min=0)


def _hashes(values: Iterable[object]) -> Ints:
    """Python salts them for each process, which changes nothing: they are only compared for equality."""
    return np.fromiter(map(hash, values), np.int64)


def _count(mask: Bools) -> Ints:
    counts: Ints = mask.view(np.int8).sum(axis=0, dtype=np.int8)
    return counts


def _distinct(values: Ints, counted: Bools) -> Ints:
    ordered = np.sort(np.where(counted, values, values[0]), axis=0)
    return 1 + _count(ordered[1:] != ordered[:-1])


def _median(values: Floats, counted: Bools, default: float) -> Floats:
    """The lower median of each column's counted values."""
    ordered, total = np.sort(np.where(counted, values, np.inf), axis=0), _count(counted)
    return np.where(total > 0, ordered[(total - 1) // 2, np.arange(len(total))], default)
