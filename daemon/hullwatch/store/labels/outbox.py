"""Changes that are made in the state folder, and have yet to be copied to the labels topic.

The copy lets scorers hand over labelled connections, and lets a restored folder catch up.
"""

import time
from collections.abc import Collection, Sequence
from secrets import token_hex

from msgspec import json
from msgspec.structs import replace

from hullwatch.data.label import Label
from hullwatch.store.database import AMONG, Database, among

SENT_KEPT_SECONDS = 30 * 86_400
"""So long the id of a change is remembered, for a trainer that reads its copy late."""
SCHEMA = """
CREATE TABLE IF NOT EXISTS outbox (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, made REAL, messages BLOB);
CREATE INDEX IF NOT EXISTS outbox_unsent ON outbox (seq, made) WHERE messages IS NOT NULL;
"""


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def add(self, labels: Sequence[Label]) -> None:
        """Call in the transaction that makes the change."""
        id_, now = token_hex(6), time.time()
        messages = json.encode([replace(label, change=id_) for label in labels])
        self._db.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (id_, now, messages))
        self._db.execute("DELETE FROM outbox WHERE messages IS NULL AND made < ?", (now - SENT_KEPT_SECONDS,))

    def unsent(self) -> list[float]:
        """When each was made, oldest first."""
        return self._db.values("SELECT made FROM outbox WHERE messages IS NOT NULL ORDER BY seq")

    def oldest(self) -> tuple[str, list[Label]] | None:
        """The id and the messages of the next change to send."""
        row = self._db.execute("SELECT id, messages FROM outbox WHERE messages IS NOT NULL ORDER BY seq").fetchone()
        return (row[0], json.decode(row[1], type=list[Label])) if row else None

    def mark_sent(self, id_: str) -> None:
        self._db.execute("UPDATE outbox SET messages = NULL WHERE id = ?", (id_,))

    def made_here(self, ids: Collection[str]) -> set[str]:
        return set(self._db.values(f"SELECT id FROM outbox WHERE id {AMONG}", among(list(ids))))
