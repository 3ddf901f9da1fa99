"""What earlier records said about a key, such as the name that was asked for on a connection, in bounded memory.

Facts are taken strictly in their order of arrival and the oldest are forgotten first, so batch sizes change nothing.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.categorical import Categorical

Hashes: TypeAlias = NDArray[np.uint64]
"""Zero is no key."""

ENTRIES = 1 << 17
"""A fact is forgotten after so many later ones in its table."""
FACT = np.dtype([("key", "u8"), ("value", "u8"), ("since", "f8"), ("count", "i8"), ("next", "i8")])


@dataclass(frozen=True)
class Facts:
    keys: Hashes
    values: Categorical
    places: Ints
    """Never decreasing. A fact is known to the questions at its own place and after it."""
    since: Floats | float = -np.inf
    """A question about an earlier time does not get this fact."""
    weights: Bools | int = 1


@dataclass(frozen=True)
class Recalled:
    values: Categorical
    counts: Ints
    """For each question, the weight of its key's facts so far."""
    are_first: Bools
    """For each fact, whether its key was new."""


class RecentFacts:
    """A ring of facts, chained by their keys' buckets from the newest to the oldest.

    >>> facts = Facts(np.array([7, 7], "u8"), Categorical.of(["a", "b"]), np.array([1, 3]))
    >>> RecentFacts().exchange(facts, np.array([7, 7, 8, 7], "u8"), np.array([0, 2, 4, 4])).values.tolist()
    ['', 'a', '', 'b']
    """

    def __init__(self, history: int = 1) -> None:
        """`history` is how many values are kept for one key."""
        self._history, self._ring, self._heads = history, np.zeros(ENTRIES, FACT), np.zeros(ENTRIES, np.int64)
        self._values = np.empty(ENTRIES, object)
        self._next = 2 * ENTRIES
        """The next fact's number. It starts high, so that the zero in an empty bucket is long forgotten."""

    def exchange(self, facts: Facts, keys: Hashes, places: Ints, times: Floats | float = np.inf) -> Recalled:
        """Take in the facts that have a key and a value, and answer a question about each of `keys`."""
        new, size, first = np.zeros(len(facts.keys), FACT), len(self._ring), self._next
        new["key"], new["value"] = facts.keys, hashes_of(facts.values)
        new["since"], new["count"] = facts.since, facts.weights
        is_fact = (new["key"] != 0) & facts.values.known
        new, values, are_first = new[is_fact], facts.values[is_fact].compact(), np.zeros(len(is_fact), bool)
        due, asked = facts.places[is_fact].searchsorted(places, "right"), np.full(len(keys), times, float)
        numbers, counts, are_first[is_fact] = _exchange(
            self._ring, self._heads, first, self._history, new, due, np.ascontiguousarray(keys), asked
        )
        distinct, codes = np.unique(numbers, return_inverse=True)
        texts = np.array(values.values, object)[values.codes]
        found = np.where(distinct > 0, self._values[distinct % size], "")
        found[distinct >= first] = texts[distinct[distinct >= first] - first]
        self._next += len(new)
        self._values[np.arange(first, self._next)[-size:] % size] = texts[-size:]
        return Recalled(Categorical.of(found)[codes], counts, are_first)


def hashes_of(column: Ids | Categorical) -> Hashes:
    """Zero for the empty string. They differ between processes, so they are never stored."""
    if isinstance(column, Categorical):
        return column.apply(hash, np.int64).view(np.uint64)
    return np.fromiter(map(hash, column.tolist()), np.int64, len(column)).view(np.uint64)


def paired(first: Hashes, second: Hashes) -> Hashes:
    """One key for two. It is none where the first is."""
    return np.where(first == 0, first, (first ^ (first >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + second)


@compiled
def _exchange(
    ring: Any, heads: Ints, first: int, history: int, facts: Any, due: Ints, keys: Hashes, times: Floats
) -> tuple[Ints, Ints, Bools]:
    size, taken = len(ring), 0
    numbers, counts = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    are_first = np.ones(len(facts), np.bool_)
    for row in range(len(keys) + 1):
        while taken < (due[row] if row < len(keys) else len(facts)):
            number = first + taken
            ring[number % size] = facts[taken]
            new = before = ring[number % size]
            bucket, kept = new["key"] % np.uint64(size), 1
            new["next"], heads[bucket] = heads[bucket], number
            while before["next"] > number - size:
                old = ring[before["next"] % size]
                if old["key"] == new["key"]:
                    is_repeated = are_first[taken] and old["value"] == new["value"]
                    if are_first[taken]:
                        new["count"] += old["count"]
                        new["since"] = min(old["since"], new["since"]) if is_repeated else new["since"]
                        are_first[taken] = False
                    if is_repeated or kept == history:
                        before["next"] = old["next"]
                        continue
                    kept += 1
                before = old
            taken += 1
        number = heads[keys[row] % np.uint64(size)] if row < len(keys) else 0
        while number >= first + taken - size:
            old = ring[number % size]
            if old["key"] == keys[row] and not old["since"] > times[row]:
                numbers[row], counts[row] = number, old["count"]
                break
            number = old["next"]
    return numbers, counts, are_first
