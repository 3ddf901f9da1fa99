"""What analysts look at: incidents, the queue of connections to label, and the batches in quarantine."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hullwatch.data.arrays import Strings
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.recent import WEEK

WINDOW = 3600
MAX_INCIDENTS = 100_000
SCHEMA = """
CREATE TABLE IF NOT EXISTS incidents (
    id TEXT UNIQUE, hour INTEGER, first REAL, last REAL, count INTEGER, confidence REAL, stored REAL, document BLOB
);
CREATE INDEX IF NOT EXISTS incidents_by_urgency ON incidents (hour, confidence * count);
CREATE INDEX IF NOT EXISTS incidents_by_age ON incidents (stored);
CREATE TABLE IF NOT EXISTS queue (rank INTEGER PRIMARY KEY, document BLOB);
"""
NAMES = ("hullwatch.incident", "hullwatch.class", "source.ip", "destination.ip", "observer.name", "event.id")
"""The fields of its first alert by which an incident can be found."""


@dataclass(frozen=True)
class Incident:
    id: str
    first: float
    last: float
    count: int
    confidence: float
    """The highest among its alerts."""
    verdict: dict[str, Any]
    """Its first alert, as published."""


class ReviewStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def add(self, alerts: ScoredBatch, describe: Callable[[ScoredBatch], list[bytes]]) -> None:
        """Count alerts into their incidents. Only the first alert of a new incident is described."""
        alerts = alerts.take(np.argsort(alerts.incidents.astype(str), kind="stable"))
        ids, starts, counts = np.unique(alerts.incidents.astype(str), return_index=True, return_counts=True)
        new = np.array([size == 0 for size in self.sizes(ids.astype(object))], dtype=bool)
        documents = np.full(len(ids), None, dtype=object)
        if new.any():
            documents[new] = describe(alerts.take(starts[new]))
        first, last = np.minimum.reduceat(alerts.times, starts), np.maximum.reduceat(alerts.times, starts)
        confidence = np.maximum.reduceat(alerts.verdicts.confidence, starts).astype(float).round(2)
        now = np.full(len(ids), time.time())
        # A sensor whose clock runs ahead must not hold the top of the list.
        columns = (ids, np.minimum(first, now) // WINDOW, first, last, counts, confidence, now, documents)
        with self._db.transaction():
            self._db.executemany(
                """INSERT INTO incidents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO UPDATE SET
                first = min(first, ?3), last = max(last, ?4), count = count + ?5,
                confidence = max(confidence, ?6), stored = ?7""",
                zip(*(column.tolist() for column in columns), strict=True),
            )
            self._db.execute("DELETE FROM incidents WHERE stored < ?", (time.time() - WEEK,))
            self._db.execute(
                "DELETE FROM incidents WHERE rowid <= (SELECT max(rowid) FROM incidents) - ?", (MAX_INCIDENTS,)
            )

    def sizes(self, incidents: Strings) -> list[int]:
        """How many alerts each incident has had."""
        query = f"SELECT id, count FROM incidents WHERE id {AMONG}"
        sizes = dict(self._db.execute(query, (among(incidents.tolist()),)).fetchall())
        return [sizes.get(incident, 0) for incident in incidents]

    def incidents(self, limit: int, offset: int = 0, name: str = "") -> list[Incident]:
        """The newest hour first, and within an hour the worst: those with the most alerts, weighed by confidence."""
        order = "ORDER BY hour DESC, confidence * count DESC LIMIT ?1 OFFSET ?2"
        if not name:
            return self._incidents(order, limit, offset)
        fields = ", ".join(f"json_extract(CAST(document AS TEXT), '$.{field}')" for field in NAMES)
        # Looking for the bytes first spares most documents their parsing.
        named = f"WHERE instr(document, ?3) AND ?4 IN ({fields})"
        return self._incidents(f"{named} {order}", limit, offset, msgspec.json.encode(name), name)

    def latest_ids(self) -> list[str]:
        return self._db.values("SELECT id FROM incidents WHERE stored > ? ORDER BY stored", time.time() - 2 * WINDOW)

    def incident(self, id_: str) -> Incident | None:
        return next(iter(self._incidents("WHERE id = ?", id_)), None)

    def _incidents(self, clause: str, *parameters: object) -> list[Incident]:
        rows = self._db.execute(
            f"SELECT id, first, last, count, confidence, document FROM incidents {clause}", parameters
        )
        return [
            Incident(id_, first, last, count, confidence, msgspec.json.decode(document))
            for id_, first, last, count, confidence, document in rows
        ]

    def set_queue(self, documents: Sequence[bytes]) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM queue")
            self._db.executemany("INSERT INTO queue VALUES (?, ?)", enumerate(documents))

    def queue(self) -> list[dict[str, Any]]:
        """The verdicts of the connections most worth labelling, best first."""
        return [msgspec.json.decode(row) for row in self._db.values("SELECT document FROM queue ORDER BY rank")]


@dataclass(frozen=True)
class QuarantinedBatch:
    name: str
    source: str
    time: float
    why: str
    classes: Counter[str]


def quarantined_batches(db: Database, limit: int) -> list[QuarantinedBatch]:
    """Newest first. `db` is the one that holds the labels."""
    batches: dict[str, QuarantinedBatch] = {}
    for name, source, sent, why, class_, count in db.execute(
        """SELECT batch, source, max(time), quarantine, class, count(*) FROM labels
        WHERE quarantine IS NOT NULL GROUP BY batch, class ORDER BY 3 DESC"""
    ):
        batches.setdefault(name, QuarantinedBatch(name, source, sent, why, Counter())).classes[class_] = count
    return list(batches.values())[:limit]
