"""All that one site's profiles hold."""

from typing import Any

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.keys import Keys
from hullwatch.profiles.table import ProfileTable, Records


class Memory:
    def __init__(self, salt: int) -> None:
        self.salt = np.uint64(salt)
        """Part of every key, so that two sites' findings never share an id."""
        self.tables: dict[str, ProfileTable] = {}
        self.values: dict[str, Records] = {}
        """Single records, such as the clock."""

    def table(self, name: str, capacity: int) -> ProfileTable:
        """Made on first use. A stored one keeps its capacity."""
        if name not in self.tables:
            self.tables[name] = ProfileTable(capacity)
        return self.tables[name]

    def knows(self, name: str, keys: Keys) -> Bools:
        return self.tables[name].find(keys) != 0 if name in self.tables else np.zeros(len(keys), bool)

    def came(self, name: str, capacity: int, taken: Bools, keys: Keys, asked: Keys, hours: Floats) -> Bools:
        """Add the `keys` that are `taken` to a table. Returns which of the `asked` it held at their row."""
        held = self.knows(name, asked)
        if taken.any() and (at := self.table(name, capacity).locate(keys, hours, taken)).fresh.any():
            firsts = at.rows[at.fresh][keys[at.rows[at.fresh]].argsort(kind="stable")]
            nearest = firsts[keys[firsts].searchsorted(asked).clip(max=len(firsts) - 1)]
            held |= (keys[nearest] == asked) & (nearest <= np.arange(len(asked)))
        return held

    def value(self, name: str, dtype: np.dtype[Any]) -> Records:
        if name not in self.values or self.values[name].dtype != dtype:
            self.values[name] = np.zeros(1, dtype)
        return self.values[name]
