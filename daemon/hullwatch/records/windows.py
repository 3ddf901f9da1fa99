"""The traffic around each connection, from the earlier ones that share its source, its destination or both.

There is no clock to advance and nothing to expire. Each record looks back along the chain of its key's latest
arrivals and compares their times with its own. So a wrong timestamp spoils one record, batch sizes change nothing,
and a ring of the last `MEMORY` records is the whole state.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.arrays import Bools, Floats, Ints
from hullwatch.records.rows import Columns

MEMORY = 50_000
RECENT = 64
"""How many arrivals of a source or a destination are looked at."""
REPEATS = 16
"""How many arrivals between one source and one port of a destination are looked at."""
HORIZON = 3600.0
LATENESS = 300.0
"""A record that is up to this many seconds late still sees the connections that overtook it."""
BLOCK = 512
RING = 1 << 16

SIDE = ("count_2s", "count_60s", "median_age", "unanswered_rate", "refused_rate", "same_port_rate", "ports", "hosts")
FEATURES = (
    *(f"{side}_{name}" for side in ("source", "destination") for name in SIDE),
    *("repeats", "median_gap", "gap_regularity", "same_size_rate"),
)


class Windows:
    def __init__(self) -> None:
        self._count = 0
        self._ring: dict[str, NDArray[Any]] = {}
        self._chains = {"source": Chain(), "destination": Chain(), "pair": Chain()}

    def add(self, context: Columns, unanswered: Bools, refused: Bools) -> Columns:
        """Take in connections in their order of arrival, and give each of `FEATURES` for them."""
        facts = {
            "source": _hashes(context["source_ip"].tolist()),
            "destination": _hashes(context["destination_ip"].tolist()),
            "port": np.nan_to_num(context["destination_port"], nan=-1).astype(np.int32),
            "start": context["start"],
            "end": context["end"],
            "size": np.nan_to_num(context["source_bytes"]),
            "unanswered": unanswered,
            "refused": refused,
        }
        facts["pair"] = _hashes(zip(*(facts[name].tolist() for name in ("source", "destination", "port")), strict=True))
        values = np.empty((len(FEATURES), len(refused)))
        for first in range(0, len(refused), BLOCK):
            block = slice(first, first + BLOCK)
            values[:, block] = list(self._add_block({name: column[block] for name, column in facts.items()}))
        return dict(zip(FEATURES, values, strict=True))

    def _add_block(self, facts: Columns) -> Iterator[NDArray[Any]]:
        arrivals = np.arange(self._count, self._count + len(facts["end"]))
        self._count += len(arrivals)
        for name, column in facts.items():
            if name not in self._ring:
                self._ring[name] = np.zeros(RING, column.dtype)
            self._ring[name][arrivals % RING] = column
        for side, other in (("source", "destination"), ("destination", "source")):
            yield from self._side(*self._chains[side].extend(facts[side], arrivals, RECENT), other)
        yield from self._rhythm(*self._chains["pair"].extend(facts["pair"], arrivals, REPEATS))

    def _side(self, slots: Ints, held: Bools, other: str) -> Iterator[NDArray[Any]]:
        """The values of `SIDE`. Each row of `slots` starts with the connection itself, which always counts."""
        ends, ports = self._ring["end"][slots], self._ring["port"][slots]
        age = ends[:, :1] - ends
        age[:, 0] = 0
        recent = held & (age >= -LATENESS) & (age <= HORIZON)
        earlier, total = recent & (age >= 0), _count(recent)
        yield _count(earlier & (age <= 2))
        yield _count(earlier & (age <= 60))
        yield _median(np.abs(age[:, 1:]), recent[:, 1:], default=HORIZON)
        yield _count(recent & self._ring["unanswered"][slots]) / total
        yield _count(recent & self._ring["refused"][slots]) / total
        yield _count(recent & (ports == ports[:, :1])) / total
        yield _distinct(ports, recent)
        yield _distinct(self._ring[other][slots], recent)

    def _rhythm(self, slots: Ints, held: Bools) -> Iterator[NDArray[Any]]:
        """Medians, so that neither a missed beacon nor a wrong timestamp hides a steady rhythm."""
        gaps = np.diff(np.sort(np.where(held, self._ring["start"][slots], np.nan), axis=1), axis=1)
        known = ~np.isnan(gaps)
        gap = _median(gaps, known, default=HORIZON)
        jitter = _median(np.abs(gaps - gap[:, None]), known, default=0)
        sizes, total = self._ring["size"][slots], _count(held)
        yield total
        yield gap.clip(max=HORIZON)
        yield np.where(_count(known) >= 3, 1 - (jitter / gap.clip(min=1e-6)).clip(max=1), 0)
        yield _count((held & (sizes == sizes[:, :1]))[:, 1:]) / (total - 1).clip(min=1)


class Chain:
    """Links each arrival to the previous one with the same key."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}
        self._step = np.full(RING, RING)

    def extend(self, keys: Ints, arrivals: Ints, length: int) -> tuple[Ints, Bools]:
        """The ring's slots for each arrival and its predecessors, newest first, and which of them exist."""
        latest, previous = self._latest, []
        for key, arrival in zip(keys.tolist(), arrivals.tolist(), strict=True):
            previous.append(latest.get(key, -RING))
            latest[key] = arrival
        if len(latest) > 1.5 * MEMORY:
            self._latest = {key: last for key, last in latest.items() if arrival - last < MEMORY}
        self._step[arrivals % RING] = arrivals - previous
        chain = np.empty((length, len(arrivals)), dtype=np.int64)
        chain[0] = arrivals
        for link in range(1, length):
            chain[link] = chain[link - 1] - self._step[chain[link - 1] & (RING - 1)]
        chain = np.ascontiguousarray(chain.T)
        return chain & (RING - 1), chain > (arrivals - MEMORY)[:, None]


def _hashes(values: Iterable[object]) -> Ints:
    """Python salts them for each process, which changes nothing: they are only compared for equality."""
    return np.fromiter(map(hash, values), np.int64)


def _count(mask: Bools) -> Ints:
    counts: Ints = mask.view(np.uint8).sum(axis=1, dtype=np.uint8).astype(np.intp)
    return counts


def _distinct(values: Ints, counted: Bools) -> Ints:
    ordered = np.sort(np.where(counted, values, values[:, :1]), axis=1)
    return 1 + _count(ordered[:, 1:] != ordered[:, :-1])


def _median(values: Floats, counted: Bools, default: float) -> Floats:
    """The lower median of each row's counted values."""
    ordered, total = np.sort(np.where(counted, values, np.inf), axis=1), _count(counted)
    return np.where(total > 0, ordered[np.arange(len(values)), (total - 1) // 2], default)
