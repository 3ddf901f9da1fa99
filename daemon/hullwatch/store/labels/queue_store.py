"""The queue of connections to label."""

from collections.abc import Sequence
from typing import Any

import msgspec

from hullwatch.store.database import Database


class QueueStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS queue (rank INTEGER PRIMARY KEY, document BLOB)")

    def replace(self, documents: Sequence[bytes]) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM queue")
            self._db.executemany("INSERT INTO queue VALUES (?, ?)", enumerate(documents))

    def verdicts(self) -> list[dict[str, Any]]:
        """Those of the connections most worth labelling, best first."""
        return [msgspec.json.decode(row) for row in self._db.values("SELECT document FROM queue ORDER BY rank")]
