"""Recent connections, kept so that a label can find the record that it names."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np

from hullwatch.arrays import Bools, Strings
from hullwatch.detect.addresses import within
from hullwatch.detect.decided import Decided
from hullwatch.store.database import Database
from hullwatch.store.shelf import Shelf

WEEK = 7 * 86_400
ALERT_SHARE = 0.75
"""Of the disk budget, so that a flood does not push out every other connection."""


@dataclass(frozen=True)
class Selection:
    """Connections as analysts name them."""

    incident: str | None = None
    source: str | None = None
    destination: str | None = None
    since: float = -inf
    until: float = inf


class RecentConnections:
    def __init__(self, db: Database, folder: Path) -> None:
        self.alerts, self.others = Shelf(db, "alerts", folder), Shelf(db, "others", folder)

    def add(self, decided: Decided, megabytes: int) -> None:
        for shelf, rows in ((self.alerts, decided.alerts), (self.others, ~decided.alerts)):
            if rows.any():
                shelf.add(decided.take(rows))
        self.alerts.trim(int(ALERT_SHARE * (megabytes << 20)), stored_since=time.time() - WEEK)
        self.others.trim((megabytes << 20) - self.alerts.size())

    def find(self, ids: Iterable[str]) -> Iterator[Decided]:
        missing = set(ids)
        for shelf in (self.alerts, self.others):
            for found in shelf.find(missing) if missing else ():
                missing = missing.difference(found.batch.ids.tolist())
                yield found

    def holds(self, ids: Strings) -> Bools:
        held = {id_ for found in self.find(ids.tolist()) for id_ in found.batch.ids.tolist()}
        return np.array([id_ in held for id_ in ids.tolist()], dtype=bool)

    def select(self, selection: Selection) -> Iterator[Decided]:
        for shelf in (self.alerts,) if selection.incident else (self.alerts, self.others):
            for block in shelf.between(selection.since, selection.until):
                rows = block.incidents == selection.incident if selection.incident else np.ones(len(block), dtype=bool)
                for column, network in (("source_ip", selection.source), ("destination_ip", selection.destination)):
                    if network:
                        rows[rows] = within(block.batch.column(column, "")[rows], network)
                if rows.any():
                    yield block.take(rows)
