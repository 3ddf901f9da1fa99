"""A hash table of fixed-size profiles, in bounded memory."""

import mmap
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.keys import Keys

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

    def __init__(self, capacity: int) -> None:
        self.capacity, self.cursor = capacity, np.zeros(2, np.int64)
        self.limit = capacity
        """How many slots it fills before it evicts, unless it has filled more already."""
        self.parts: dict[str, Records] = {}
        self._heads, self._next = np.zeros(1, np.int32), _zeros(capacity + 1, np.int32)
        self._changed = _zeros(capacity + 1, bool)

    def __len__(self) -> int:
        return int(self.cursor[USED])

    def part(self, name: str, dtype: np.dtype[Any]) -> Records:
        """Made on first use. One that was stored with other fields keeps those that it still has."""
        if (stored := self.parts.get(name)) is None or stored.dtype != dtype:
            self.parts[name] = _zeros(self.capacity + 1, dtype)
            if stored is not None:
                for field in set(dtype.names or ()) & set(stored.dtype.names or ()):
                    self.parts[name][field][: len(self) + 1] = stored[field][: len(self) + 1]
        return self.parts[name]

    def locate(self, keys: Keys, hours: Floats, taken: Bools) -> Slots:
        """The profiles of the records that are `taken`. `hours` is the clock at each record."""
        rows, entries = np.flatnonzero(taken), self.part("entry", ENTRY)
        self._index(len(rows))
        entries = entries[: max(self.limit, len(self)) + 1]
        slots, fresh = _locate(entries, self._heads, self._next, self._changed, self.cursor, keys, hours, rows)
        return Slots(rows, slots, fresh)

    def find(self, keys: Keys) -> Ints:
        """Each key's slot, or zero. It adds none."""
        self._index(0)
        return _find(self.part("entry", ENTRY), self._heads, self._next, keys)

    def blank(self, slots: Ints, spared: set[str]) -> None:
        """Clear what the last holders of these slots left in the parts that no loop has reached."""
        for name in self.parts.keys() - spared - {"entry"} if self.cursor[HAND] or len(self) >= self.limit else ():
            self.parts[name][slots] = self.parts[name][0]

    def append(self, count: int) -> int:
        """Use the table as a ring: take the next slots, and return the first one's number, which only grows."""
        first = int(self.cursor[HAND])
        self._changed[np.arange(first, first + count) % self.capacity + 1] = True
        self.cursor[:] = min(first + count, self.capacity), first + count
        return first

    def mark_all_changed(self) -> None:
        self._changed[1 : len(self) + 1] = True

    def take_changed(self) -> Ints:
        """The slots that have been used since the last call."""
        slots = np.flatnonzero(self._changed[: len(self) + 1])
        self._changed[slots] = False
        return slots

    def _index(self, room: int) -> None:
        if len(self._heads) < (needed := min(len(self) + room + 2, self.capacity)):
            self._heads = np.zeros(1 << min(2 * needed - 1, self.capacity - 1).bit_length(), np.int32)
            _link(self.part("entry", ENTRY), self._heads, self._next, len(self))


def _zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Only the pages that are written to take memory. `np.zeros` may clear reused memory, or ask for huge pages."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


@compiled
def _link(entries: Records, heads: Ints, next_: Ints, used: int) -> None:
    for slot in range(1, used + 1):
        bucket = entries[slot]["key"] & np.uint64(len(heads) - 1)
        next_[slot], heads[bucket] = heads[bucket], slot


@compiled
def _find(entries: Records, heads: Ints, next_: Ints, keys: Keys) -> Ints:
    slots = np.zeros(len(keys), np.int32)
    for row, key in enumerate(keys):
        slot = heads[key & np.uint64(len(heads) - 1)]
        while slot and entries[slot]["key"] != key:
            slot = next_[slot]
        slots[row] = slot
    return slots


@compiled
def _locate(
    entries: Records, heads: Ints, next_: Ints, changed: Bools, cursor: Ints, keys: Keys, hours: Floats, rows: Ints
) -> tuple[Ints, Bools]:
    slots, fresh = np.empty(len(rows), np.int32), np.zeros(len(rows), np.bool_)
    capacity, mask = len(entries) - 1, np.uint64(len(heads) - 1)
    # These reads do not wait for each other, so the memory serves many at once, and the next loop finds them cached.
    for i, row in enumerate(rows):
        slots[i] = heads[keys[row] & mask]
    for i in range(len(rows)):
        slots[i] = entries[slots[i]]["uses"] + next_[slots[i]]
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
