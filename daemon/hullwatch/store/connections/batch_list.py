"""A list of batches that is part of every checkpoint, and usually has only grown since the last one."""

from collections.abc import Sequence
from operator import is_

from hullwatch.data.batch import Batch
from hullwatch.store.connections.packing import pack_batch, pack_once, unpack_batch
from hullwatch.store.database import Database


class BatchList:
    def __init__(self, db: Database, name: str) -> None:
        self._db, self._name = db, name
        db.execute("CREATE TABLE IF NOT EXISTS batch_lists (name TEXT NOT NULL, data BLOB NOT NULL)")
        self._saved: list[Batch] | None = None

    def load(self) -> list[Batch]:
        rows = self._db.values("SELECT data FROM batch_lists WHERE name = ? ORDER BY rowid", self._name)
        self._saved = list(map(unpack_batch, rows))
        return list(self._saved)

    def save(self, batches: Sequence[Batch], *, merged: bool = True) -> None:
        """Writes only what was appended, if that is all that changed. With `merged`, those load as one batch."""
        saved = self._saved
        if saved is None or len(batches) < len(saved) or not all(map(is_, saved, batches)):
            self._db.execute("DELETE FROM batch_lists WHERE name = ?", (self._name,))
            saved = []
        new = batches[len(saved) :]
        for batch in [Batch.concatenate(new)] if merged and new else new:
            data = pack_once(batch) if batch.absent is None else pack_batch(batch, absent=batch.absent)
            self._db.execute("INSERT INTO batch_lists VALUES (?, ?)", (self._name, data))
        self._saved = list(batches)
