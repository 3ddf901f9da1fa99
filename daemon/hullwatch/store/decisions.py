"""What analysts decided in the console. Each decision is one batch of labels, so it can be withdrawn as a whole."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.recent import WEEK

KEPT_SECONDS = 2 * WEEK
"""Longer than any incident is."""
SCHEMA = """
CREATE TABLE IF NOT EXISTS decisions (batch TEXT UNIQUE, subject TEXT, time REAL, decision BLOB);
CREATE INDEX IF NOT EXISTS decisions_by_subject ON decisions (subject);
CREATE INDEX IF NOT EXISTS decisions_by_age ON decisions (time);
"""


@dataclass(frozen=True)
class Decision:
    batch: str
    subject: str
    """The incident or the queued connection."""
    label: str
    ids: list[str]
    """The connections that were labelled."""
    count: int
    """How many connections the subject had at the time."""
    verdict: dict[str, Any]
    time: float = field(default_factory=time.time)


class DecisionStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def add(self, decision: Decision) -> None:
        row = (decision.batch, decision.subject, decision.time, msgspec.json.encode(decision))
        with self._db.transaction():
            self._db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?)", row)
            self._db.execute("DELETE FROM decisions WHERE time < ?", (decision.time - KEPT_SECONDS,))

    def remove(self, batch: str) -> None:
        self._db.execute("DELETE FROM decisions WHERE batch = ?", (batch,))

    def of_batch(self, batch: str) -> Decision | None:
        return next(iter(self._select("WHERE batch = ?", batch)), None)

    def standing(self, subjects: Sequence[str]) -> dict[str, Decision]:
        """The last decision on each subject that has one."""
        last = f"SELECT max(rowid) FROM decisions WHERE subject {AMONG} GROUP BY subject"
        return {decision.subject: decision for decision in self._select(f"WHERE rowid IN ({last})", among(subjects))}

    def latest(self, limit: int, offset: int = 0) -> list[Decision]:
        """The decisions that stand, newest first."""
        last = "SELECT max(rowid) FROM decisions GROUP BY subject"
        return self._select(f"WHERE rowid IN ({last}) ORDER BY rowid DESC LIMIT ? OFFSET ?", limit, offset)

    def _select(self, clause: str, *parameters: object) -> list[Decision]:
        rows = self._db.values(f"SELECT decision FROM decisions {clause}", *parameters)
        return [msgspec.json.decode(row, type=Decision) for row in rows]
