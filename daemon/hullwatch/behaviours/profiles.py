"""A hash table of fixed-size profiles, in bounded memory."""

import mmap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hullwatch.behaviours.subjects import Keys
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints

Records: TypeAlias = NDArray[Any]
"""A structured array with a record for each slot. Slot zero stays blank."""

ENTRY = np.dtype([("key", "u8"), ("priority", "f4"), ("uses", "u4")])
CANDIDATES = 16
USED, HAND = 0, 1
HOURS_PER_USE = 1.0
MOST_HOURS = 72.0


@dataclass(frozen=True)
class Slots:
    """Where each of some connections has its profile. A loop over them blanks a profile where it is `fresh`."""

    rows: Ints
    slots: Ints
    fresh: Bools


class ProfileTable:
    """When it is full, a new profile replaces the least recently used of a few.

    Each use counts as an hour of recency, so a flood of single connections cannot push out a slow beacon.
    """

    def __init__(self, capacity: int, parts: Mapping[str, np.dtype[Any]]) -> None:
        self.parts = {name: _zeros(capacity + 1, dtype) for name, dtype in {"entry": ENTRY, **parts}.items()}
        self.cursor = np.zeros(2, np.int64)
        self._heads, self._next = np.zeros(1, np.int32), _zeros(capacity + 1, np.int32)
        self._changed = _zeros(capacity + 1, bool)

    def __len__(self) -> int:
        return int(self.cursor[USED])

    def __getitem__(self, part: str) -> Records:
        return self.parts[part]

    def locate(self, keys: Keys, hours: Floats, taken: Bools) -> Slots:
        """The profiles of the connections that are `taken`. `hours` is the clock at each connection."""
        rows = np.flatnonzero(taken)
        if len(self._heads) < min(len(self) + len(rows), len(self._next)):
            self.reindex(len(rows))
        entries = self.parts["entry"]
        return Slots(rows, *_locate(entries, self._heads, self._next, self._changed, self.cursor, keys, hours, rows))

    def reindex(self, room: int = 0) -> None:
        self._heads = np.zeros(2 << min(len(self) + room, len(self._next)).bit_length(), np.int32)
        _link(self.parts["entry"], self._heads, self._next, len(self))

    def take_changed(self) -> Ints:
        """The slots that have been used since the last call."""
        slots = np.flatnonzero(self._changed[: len(self) + 1])
        self._changed[slots] = False
        return slots


def _zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Only the pages that are written to take memory. `np.zeros` may clear reused memory, or ask for huge pages."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


@compiled
def _link(entries: Records, heads: Ints, next_: Ints, used: int) -> None:
    for slot in range(1, used + 1):
        bucket = entries[slot]["key"] & np.uint64(len(heads) - 1)
        next_[slot], heads[bucket] = heads[bucket], slot


@compiled
def _locate(
    entries: Records, heads: Ints, next_: Ints, changed: Bools, cursor: Ints, keys: Keys, hours: Floats, rows: Ints
) -> tuple[Ints, Bools]:
    slots, fresh = np.empty(len(rows), np.int32), np.zeros(len(rows), np.bool_)
    capacity, mask = len(entries) - 1, np.uint64(len(heads) - 1)
    for i, row in enumerate(rows):
        key = keys[row]
        slot = heads[key & mask]
        while slot and entries[slot]["key"] != key:
            slot = next_[slot]
        if not slot:
            if cursor[USED] < capacity:
                cursor[USED] += 1
                slot = cursor[USED]
            else:
                slot = _evict(entries, heads, next_, cursor)
            entries[slot]["key"], entries[slot]["uses"], fresh[i] = key, 0, True
            next_[slot], heads[key & mask] = heads[key & mask], slot
        entry = entries[slot]
        entry["priority"] = hours[row] + min(entry["uses"] * HOURS_PER_USE, MOST_HOURS)
        entry["uses"] += 1
        slots[i], changed[slot] = slot, True
    return slots, fresh


@compiled
def _evict(entries: Records, heads: Ints, next_: Ints, cursor: Ints) -> Any:
    """Unlink the least recent of the slots at the hand. The hand then moves past it."""
    capacity, victim = len(entries) - 1, cursor[HAND] + 1
    for step in range(1, CANDIDATES):
        slot = (cursor[HAND] + step) % capacity + 1
        if entries[slot]["priority"] < entries[victim]["priority"]:
            victim = slot
    cursor[HAND] = victim % capacity
    bucket = entries[victim]["key"] & np.uint64(len(heads) - 1)
    if heads[bucket] == victim:
        heads[bucket] = next_[victim]
    else:
        before = heads[bucket]
        while next_[before] != victim:
            before = next_[before]
        next_[before] = next_[victim]
    return victim
