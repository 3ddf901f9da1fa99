"""Recent connections, kept so that a label can find the record that it names."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np

from hullwatch.data.arrays import Bools, Ids
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.block_store import BlockStore
from hullwatch.store.database import Database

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
        self.alerts, self.others = BlockStore(db, "alerts", folder), BlockStore(db, "others", folder)

    def add(self, decided: ScoredBatch, megabytes: int) -> None:
        for shelf, rows in ((self.alerts, decided.alerts), (self.others, ~decided.alerts)):
            if rows.any():
                shelf.add(decided.take(rows))
        self.alerts.trim(int(ALERT_SHARE * (megabytes << 20)), stored_since=time.time() - WEEK)
        self.others.trim((megabytes << 20) - self.alerts.size())

    def find(self, ids: Iterable[str]) -> Iterator[ScoredBatch]:
        missing = set(ids)
        for shelf in (self.alerts, self.others):
            for found in shelf.find(missing) if missing else ():
                missing = missing.difference(found.batch.ids.tolist())
                yield found

    def holds(self, ids: Ids) -> Bools:
        held = {id_ for found in self.find(ids.tolist()) for id_ in found.batch.ids.tolist()}
        return np.array([id_ in held for id_ in ids.tolist()], dtype=bool)

    def select(self, selection: Selection) -> Iterator[ScoredBatch]:
        for shelf in (self.alerts,) if selection.incident else (self.alerts, self.others):
            for block in shelf.between(selection.since, selection.until):
                rows = block.incidents == selection.incident if selection.incident else np.ones(len(block), dtype=bool)
                flows = block.batch.flows
                for addresses, network in (
                    (flows.source_ip, selection.source),
                    (flows.destination_ip, selection.destination),
                ):
                    if network:
                        rows &= addresses.within(network)
                if rows.any():
                    yield block.take(rows)
