"""Drop the messages that a site sends twice, before they count twice in its traffic windows."""

from itertools import repeat

import numpy as np

from hullwatch.data.arrays import Ints
from hullwatch.profiles.table import ProfileTable
from hullwatch.transport.interfaces import Delivery

REMEMBERED_MESSAGES = 200_000
MESSAGE = np.dtype([("is_connection", "?")])


class Repeats:
    """Each remembered message has a slot."""

    def __init__(self) -> None:
        self._table, self._count = ProfileTable(REMEMBERED_MESSAGES), 0
        self._is_connection = self._table.part("message", MESSAGE)["is_connection"]

    def drop_from(self, delivery: Delivery) -> tuple[Delivery, Ints, Ints]:
        """The messages that are kept, their slots, and the slots of the others."""
        messages, count = zip(repeat(delivery.stream), delivery.keys, delivery.values), len(delivery)
        keys = np.fromiter(map(hash, messages), np.int64, count).view(np.uint64)
        self._count += count
        at = self._table.locate(keys, np.full(count, self._count / 1000), np.ones(count, bool))
        self._is_connection[at.slots[at.fresh]] = False
        kept, again = at.fresh.copy(), np.flatnonzero(~at.fresh).tolist()
        kept[again] = [delivery.values[row].startswith(b"#") for row in again]  # Headers do repeat.
        return delivery if kept.all() else delivery.take(np.flatnonzero(kept)), at.slots[kept], at.slots[~kept]

    def mark_connections(self, slots: Ints) -> None:
        self._is_connection[slots] = True

    def count_connections(self, slots: Ints) -> int:
        """Other logs have rows that are alike by nature, so only connections count as having come twice."""
        return int(self._is_connection[slots].sum())
