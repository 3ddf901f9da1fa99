"""The traffic around each connection, from the earlier ones that share its source, its destination or both.

There is no clock to advance and nothing to expire. Each record looks back along the chain of its key's latest
arrivals and compares their times with its own. So a wrong timestamp spoils one record, batch sizes change nothing,
and the last `MEMORY` records are the whole state.
"""

from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.flows import Flows

MEMORY = 50_000
RECENT = 64
"""How many arrivals of a source or a destination are looked at. Each has a bit in a 64-bit mask."""
REPEATS = 16
"""How many arrivals between one source and one port of a destination are looked at."""
HORIZON = 3600.0
LATENESS = 300.0
"""A record that is up to this many seconds late still sees the connections that overtook it."""
RING = 1 << 16
"""Slots for the remembered records: the power of two above `MEMORY`."""
MASK = RING - 1
BUCKET_BITS = 17
MIX = np.uint64(0x9E3779B97F4A7C15)

SIDE = ("count_2s", "count_60s", "median_age", "unanswered_rate", "refused_rate", "same_port_rate", "ports", "hosts")
FEATURES = (
    *(f"{side}_{name}" for side in ("source", "destination") for name in SIDE),
    *("repeats", "median_gap", "gap_regularity", "same_size_rate"),
)
SOURCE, DESTINATION, PAIR = range(3)
ONE = np.uint64(1)
"""Unsigned, as are the steps. An index that may be negative keeps a loop from being vectorised."""
ARRIVAL = np.dtype(
    [
        ("keys", np.uint64, 3),
        ("previous", np.int64, 3),
        ("start", float),
        ("end", float),
        ("sent", float),
        ("port", np.int32),
        ("unanswered", bool),
        ("refused", bool),
    ],
    align=True,
)
"""`previous` holds the number of the last arrival with each of the same keys."""


class Windows:
    def __init__(self) -> None:
        self._next = MEMORY
        """Arrivals are numbered from here, so that zero stands for none and is always too old."""
        self._ring = np.zeros(RING, ARRIVAL)
        self._buckets, self._links = np.zeros((3, 1 << BUCKET_BITS), np.int64), np.zeros((3, RING), np.int64)
        """A chained hash table for each kind of key. Its entries need no removal: they grow too old."""
        self._salt = np.random.default_rng().integers(2**64, dtype=np.uint64) | np.uint64(1)
        """It changes no result, and keeps chosen addresses from crowding into one bucket."""

    def add(self, flows: Flows) -> dict[str, Floats]:
        """Take in connections in their order of arrival, and give each of `FEATURES` and `Flows.delay` for them."""
        new = np.zeros(len(flows), ARRIVAL)
        source, destination = flows.source_ip.keys, flows.destination_ip.keys
        new["port"] = np.nan_to_num(flows.destination_port, nan=-1)
        pair = _mixed(_mixed(_mixed(source) + destination) + new["port"].astype(np.uint64))
        new["keys"] = np.column_stack([source, destination, pair])
        new["start"], new["end"], new["sent"] = flows.start, flows.end, np.nan_to_num(flows.source_bytes)
        new["unanswered"], new["refused"] = flows.destination_packets == 0, flows.refused == 1
        values = np.empty((len(flows), len(FEATURES) + 1))
        for first in range(0, len(new), RING - MEMORY):  # More would overwrite what the first of them looks back on.
            rows = slice(first, first + RING - MEMORY)
            _add(new[rows], self._next, self._ring, self._buckets, self._links, self._salt, values[rows])
            self._next += len(new[rows])
        return dict(zip((*FEATURES, "delay"), values.T, strict=True))


def _mixed(keys: Any) -> Any:
    keys = keys * MIX
    return keys ^ (keys >> np.uint64(32))


@compiled
def _add(new: Any, first: int, ring: Any, buckets: Ints, links: Ints, salt: Any, values: Floats) -> None:
    scratch, is_last = np.empty(3 * REPEATS), np.ones((3, len(new)), np.bool_)
    for row in range(len(new)):
        number = first + row
        ring[number & MASK] = new[row]
        this = ring[number & MASK]
        for kind in range(3):
            bucket = (this.keys[kind] * salt) >> np.uint64(64 - BUCKET_BITS)
            earlier = links[kind, number & MASK] = buckets[kind, bucket]
            buckets[kind, bucket] = number
            while earlier > number - MEMORY and ring[earlier & MASK].keys[kind] != this.keys[kind]:
                earlier = links[kind, earlier & MASK]
            this.previous[kind] = earlier
            if earlier >= first:
                is_last[kind, earlier - first] = False
        _rhythm(ring, number, scratch, values[row, 2 * len(SIDE) :])
        values[row, -1] = _delay(ring, number)
    for side in (SOURCE, DESTINATION):
        _sides(ring, first, is_last[side], side, values[:, side * len(SIDE) :])


@compiled
def _delay(ring: Any, number: int) -> Any:
    """The sensor's clock is the second latest of the last ends, so that one wrong timestamp does not move it."""
    this, latest, second = ring[number & MASK], 0.0, 0.0
    for back in range(REPEATS):
        end = ring[(number - back) & MASK].end
        if end > second:
            latest, second = max(latest, end), min(latest, end)
    return np.fmax(this.end, second) - this.start


@compiled
def _sides(ring: Any, first: int, is_last: Bools, side: int, values: Floats) -> None:
    """The values of `SIDE` for the arrivals from `first` on. The connection itself always counts.

    Each key's chain is copied into columns, newest first, where its windows are loops that the processor vectorises.
    In a mask, bit k stands for the arrival k steps earlier.
    """
    size = len(is_last) + RECENT
    ends, distances = np.empty(size), np.empty(RECENT)
    numbers, ports, hosts, faults = np.empty((4, size), np.int64)
    same_ports, same_hosts = np.empty((2, size), np.uint64)
    for last in np.flatnonzero(is_last):
        number, new, length = first + int(last), 0, 0
        while number > first - MEMORY and length < new + RECENT - 1:
            other = ring[number & MASK]
            numbers[length], ends[length], ports[length] = number, other.end, other.port
            hosts[length], faults[length] = other.keys[1 - side], other.unanswered + (other.refused << 8)
            new, length, number = new + (number >= first), length + 1, other.previous[side]
        _mark_same(ports, length, same_ports)
        _mark_same(hosts, length, same_hosts)
        for at in range(new):
            count = min(RECENT, length - at)
            while numbers[at + count - 1] <= numbers[at] - MEMORY:
                count -= 1
            here, counted, total, within_2s, within_60s = np.uint64(at), ONE, 1, 1, 1
            for step in range(ONE, np.uint64(count)):
                age = ends[here] - ends[here + step]
                counts = (age >= -LATENESS) & (age <= HORIZON)
                counted, total = counted | np.uint64(counts) << step, total + counts
                within_2s += (age >= 0) & (age <= 2)
                within_60s += (age >= 0) & (age <= 60)
                distances[step] = abs(age) if counts else np.inf
            fault_counts = same_port = port_count = host_count = 0
            for step in range(np.uint64(count)):
                counts, earlier = np.int64(counted >> step & ONE), counted >> step
                fault_counts += faults[here + step] & -counts
                same_port += counts & (ports[here + step] == ports[here])
                port_count += counts & (earlier & same_ports[here + step] == ONE)
                host_count += counts & (earlier & same_hosts[here + step] == ONE)
            row = numbers[at] - first
            values[row, 0], values[row, 1] = within_2s, within_60s
            values[row, 2] = _ranked(distances, count, (total - 2) // 2) if total > 1 else HORIZON
            values[row, 3], values[row, 4] = (fault_counts & 0xFF) / total, (fault_counts >> 8) / total
            values[row, 5], values[row, 6], values[row, 7] = same_port / total, port_count, host_count


@compiled
def _mark_same(column: Ints, length: int, masks: Any) -> None:
    """For each arrival, those in its window that have its value."""
    for at in range(length):
        here, mask = np.uint64(at), np.uint64(0)
        for step in range(np.uint64(min(RECENT, length - at))):
            mask |= np.uint64(column[here + step] == column[here]) << step
        masks[at] = mask


@compiled
def _ranked(distances: Floats, count: int, rank: int) -> float:
    """The one of that rank after the first. They come nearly in order, so the search begins at its own place."""
    low, high, at = -1.0, np.inf, rank + 1
    while True:
        guess = distances[at]
        if low < guess < high:
            less = equal = 0
            for step in range(ONE, np.uint64(count)):
                less, equal = less + (distances[step] < guess), equal + (distances[step] == guess)
            if less <= rank < less + equal:
                return float(guess)
            low, high = (guess, high) if less <= rank else (low, guess)
        at = at + 1 if at + 1 < count else 1


@compiled
def _rhythm(ring: Any, number: int, scratch: Floats, values: Floats) -> None:
    """Medians, so that neither a missed beacon nor a wrong timestamp hides a steady rhythm."""
    starts, gaps, deviations = scratch[:REPEATS], scratch[REPEATS:], scratch[2 * REPEATS :]
    this, earlier = ring[number & MASK], number
    total = timed = same_size = 0
    while total < REPEATS and earlier > number - MEMORY:
        other = ring[earlier & MASK]
        earlier, total, same_size = other.previous[PAIR], total + 1, same_size + (other.sent == this.sent)
        if not np.isnan(other.start):
            _insert(starts, timed, -other.start)
            timed += 1
    count = max(timed - 1, 0)
    for at in range(count):
        _insert(gaps, at, starts[at + 1] - starts[at])
    gap = gaps[(count - 1) // 2] if count else HORIZON
    for at in range(count):
        _insert(deviations, at, abs(gaps[at] - gap))
    values[0], values[1], values[3] = total, min(gap, HORIZON), (same_size - 1) / max(total - 1, 1)
    values[2] = 1 - min(deviations[(count - 1) // 2] / max(gap, 1e-6), 1) if count >= 3 else 0


@compiled
def _insert(ordered: Floats, count: int, value: float) -> None:
    """Insertion sort, since the values come nearly in order."""
    while count and ordered[count - 1] > value:
        ordered[count] = ordered[count - 1]
        count -= 1
    ordered[count] = value
