"""Recent connections, kept so that a label can find the record that it names. The history is written from them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from hullwatch.data.arrays import Bools, Ids
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.incidents.membership import members
from hullwatch.profiles.columns import Columns
from hullwatch.store.connections.block_store import STORES, BlockStore
from hullwatch.store.connections.blocks import OTHER, SPARED, Block, encode
from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.incidents.incident_store import IncidentStore

if TYPE_CHECKING:
    from hullwatch.store.history.spool import Spool

WEEK = 7 * 86_400
ALERT_SHARE = 0.75
"""Of the disk budget, so that a flood does not push out every other connection."""
SCHEMA = """
CREATE TABLE IF NOT EXISTS incident_block (
    store TEXT, block INTEGER, incident TEXT, rows INTEGER, spared INTEGER, PRIMARY KEY (store, block, incident)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS blocks_by_incident ON incident_block (incident, spared, rows);
"""

BlockPlace: TypeAlias = tuple[BlockStore, int]


@dataclass(frozen=True)
class Selection:
    """Connections as analysts name them."""

    incident: str | None = None
    source: str | None = None
    destination: str | None = None
    since: float = -inf
    until: float = inf


class RecentConnections:
    def __init__(self, db: Database, folder: Path, incidents: IncidentStore) -> None:
        self.alerts, self.others = (BlockStore(db, name, folder) for name in STORES)
        self._db, self._incidents = db, incidents
        self._next_expiry = 0.0
        db.executescript(SCHEMA)

    def add(self, scored: ScoredBatch, megabytes: int, spool: "Spool | None" = None) -> None:
        """With a spool, they also go to the history."""
        self.add_blocks(encode(scored, self.spared(scored)), megabytes, spool)

    def add_blocks(self, blocks: Sequence[Block], megabytes: int, spool: "Spool | None" = None) -> None:
        with self._db.transaction():
            for store in (self.alerts, self.others):
                own = [block for block in blocks if (block.kind == OTHER) == (store is self.others)]
                for block, number in zip(own, store.add(own) if own else (), strict=True):
                    rows = ((store.name, number, *item, block.kind == SPARED) for item in block.incidents.items())
                    self._db.executemany("INSERT INTO incident_block VALUES (?, ?, ?, ?, ?)", rows)
                    if spool:
                        spool.add(block, store.name, number)
            self._incidents.index({term for block in blocks for term in block.terms})
            self._trim(megabytes << 20)

    def spared(self, scored: ScoredBatch) -> dict[str, int]:
        """How many alerts are spared of these connections' incidents. Counts that are out of date only spare more."""
        query = f"SELECT incident, sum(rows) FROM incident_block WHERE spared AND incident {AMONG} GROUP BY incident"
        return dict(self._db.execute(query, (among(set(scored.incidents[scored.alerts].tolist())),)).fetchall())

    def find(self, ids: Iterable[str]) -> Iterator[ScoredBatch]:
        missing = set(ids)
        for store in (self.alerts, self.others):
            for found in store.find(missing) if missing else ():
                missing = missing.difference(found.batch.ids.tolist())
                yield found

    def holds(self, ids: Ids) -> Bools:
        held = {id_ for found in self.find(ids.tolist()) for id_ in found.batch.ids.tolist()}
        return np.array([id_ in held for id_ in ids.tolist()], dtype=bool)

    def select(self, selection: Selection) -> Iterator[ScoredBatch]:
        if selection.incident:
            blocks = self.of_incident(selection.incident)
        else:
            blocks = chain(*(store.between(selection.since, selection.until) for store in (self.alerts, self.others)))
        for block in blocks:
            flows, rows = block.batch.flows, (selection.since <= block.times) & (block.times <= selection.until)
            for addresses, network in (
                (flows.source_ip, selection.source),
                (flows.destination_ip, selection.destination),
            ):
                if network:
                    rows &= addresses.within(network)
            if rows.any():
                yield block.take(rows)

    def blocks_of(self, id_: str) -> list[BlockPlace]:
        """The blocks that may hold an incident's connections, roughly in order of time."""
        findings = [finding for finding in self._incidents.findings(id_) if finding.key]
        since = min((finding.start for finding in findings), default=inf)
        until = max((finding.end if finding.overlaps else finding.opened for finding in findings), default=-inf)
        query = "SELECT block FROM incident_block WHERE incident = ? AND store = ?"
        return [
            (store, number)
            for store in (self.others, self.alerts)
            for number in sorted({*self._db.values(query, id_, store.name), *store.overlapping(since, until)})
        ]

    def of_incident(self, id_: str, blocks: Sequence[BlockPlace] | None = None) -> Iterator[ScoredBatch]:
        """An incident's stored connections, with those from before it was one; or those in some of its blocks."""
        findings = self._incidents.findings(id_)
        for store, number in self.blocks_of(id_) if blocks is None else blocks:
            if block := store.read(number):
                rows = members(id_, findings, Columns(block.batch.flows), block.times, block.incidents)
                if rows.any():
                    yield block if rows.all() else block.take(rows)

    def arrivals(self, id_: str) -> list[tuple[float, int]]:
        """For each block with connections of an incident, its latest time and their number. It reads no block."""
        query = "SELECT last, rows FROM incident_block JOIN {} USING (block) WHERE incident = ? AND store = ?"
        stores = (self.others.name, self.alerts.name)
        return [row for name in stores for row in self._db.execute(query.format(name), (id_, name))]

    def _trim(self, size: int) -> None:
        """Finding what to spare takes a while, so alerts are trimmed with some room left over, and expire hourly."""
        if self.alerts.size() > ALERT_SHARE * size or time.time() > self._next_expiry:
            self._next_expiry = time.time() + 3600
            room = int(0.95 * ALERT_SHARE * size)
            self._forget(self.alerts, self.alerts.trim(room, time.time() - WEEK, self._spared_blocks()))
        self._forget(self.others, self.others.trim(size - self.alerts.size()))

    def _spared_blocks(self) -> list[int]:
        """The blocks that labels for undecided incidents would need, those of the least risk first."""
        waiting, risks = self._incidents.waiting(), dict[int, float]()
        for block, id_ in self._db.execute("SELECT block, incident FROM incident_block WHERE spared"):
            if id_ in waiting:
                risks[block] = max(risks.get(block, 0), waiting[id_])
        return sorted(risks, key=lambda block: (risks[block], -block))

    def _forget(self, store: BlockStore, blocks: list[int]) -> None:
        self._db.execute(f"DELETE FROM incident_block WHERE store = ? AND block {AMONG}", (store.name, among(blocks)))
