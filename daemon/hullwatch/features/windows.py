"""The traffic around each connection, from the earlier ones that share its source, its destination or both.

There is no clock to advance and nothing to expire. Each record looks back along the chain of its key's latest
arrivals and compares their times with its own. So a wrong timestamp spoils one record, batch sizes change nothing,
and the last `MEMORY` records are the whole state.
"""

from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.flows import Flows

MEMORY = 50_000
RECENT = 64
"""How many arrivals of a source or a destination are looked at."""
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
        _add(new, self._next, self._ring, self._buckets, self._links, self._salt, values)
        self._next += len(flows)
        return dict(zip((*FEATURES, "delay"), values.T, strict=True))


def _mixed(keys: Any) -> Any:
    keys = keys * MIX
    return keys ^ (keys >> np.uint64(32))


@compiled
def _add(new: Any, first: int, ring: Any, buckets: Ints, links: Ints, salt: Any, values: Floats) -> None:
    scratch, seen = np.empty(RECENT), np.zeros((2, 8 * RECENT, 2), np.uint64)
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
        for side in (SOURCE, DESTINATION):
            _side(ring, number, side, scratch, seen, values[row, side * len(SIDE) :])
        _rhythm(ring, number, scratch, values[row, 2 * len(SIDE) :])
        values[row, -1] = _delay(ring, number)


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
def _side(ring: Any, number: int, side: int, ages: Floats, seen: Any, values: Floats) -> None:
    """The values of `SIDE`. The connection itself always counts."""
    this, earlier, visit = ring[number & MASK], number, np.uint64(2 * number + side)
    total = within_2s = within_60s = unanswered = refused = same_port = ports = hosts = 0
    port, host = -2, np.uint64(0)
    for step in range(RECENT):
        if earlier <= number - MEMORY:
            break
        other = ring[earlier & MASK]
        earlier, age = other.previous[side], this.end - other.end if step else 0.0
        if -LATENESS <= age <= HORIZON:
            if step:
                _insert(ages, total - 1, abs(age))
            total += 1
            within_2s += 0 <= age <= 2
            within_60s += 0 <= age <= 60
            unanswered += other.unanswered
            refused += other.refused
            same_port += other.port == this.port
            if other.port != port:
                port = other.port
                ports += _is_new(seen, 0, np.uint64(port + 1), visit)
            if other.keys[1 - side] != host or not step:
                host = other.keys[1 - side]
                hosts += _is_new(seen, 1, host, visit)
    values[0], values[1], values[2] = within_2s, within_60s, ages[(total - 2) // 2] if total > 1 else HORIZON
    values[3], values[4], values[5] = unanswered / total, refused / total, same_port / total
    values[6], values[7] = ports, hosts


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


@compiled
def _is_new(sets: Any, which: int, key: Any, visit: Any) -> bool:
    """Add a key to a small hash set. An entry from an earlier visit counts as free."""
    slot = np.int64((key * MIX) >> np.uint64(40)) & (8 * RECENT - 1)
    while sets[which, slot, 0] == visit:
        if sets[which, slot, 1] == key:
            return False
        slot = (slot + 1) & (8 * RECENT - 1)
    sets[which, slot, 0], sets[which, slot, 1] = visit, key
    return True
