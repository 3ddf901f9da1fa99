"""A bounded set of the keys that were added last."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from hullwatch.data.arrays import Bools


class RecentSet:
    """Remembers at least the last `size` keys, and at most about twice as many."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._new: set[Hashable] = set()
        self._old: set[Hashable] = set()
        self._lasting: set[Hashable] = set()

    def add(self, keys: Iterable[Hashable], *, lasting: bool = False) -> None:
        if len(self._new) >= self._size:
            self._new, self._old = set(), self._new
        (self._lasting if lasting else self._new).update(keys)

    def holds(self, keys: Sequence[Hashable]) -> Bools:
        found = {key for held in (self._new, self._old, self._lasting) if held for key in held.intersection(keys)}
        return np.array([key in found for key in keys], dtype=bool) if found else np.zeros(len(keys), dtype=bool)
