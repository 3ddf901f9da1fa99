"""Connections on their way into the history's files. They enter here as part of the checkpoint, so exactly once."""

import time
from secrets import token_hex

import numpy as np
import pyarrow as pa

from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.database import AMONG, Database, StoredValue, among
from hullwatch.store.history.ecs_columns import SCHEMA, microseconds, to_table
from hullwatch.store.history.parts import Part, partition_of

TABLE = """
CREATE TABLE IF NOT EXISTS history_spool (
    stamp INTEGER PRIMARY KEY, partition TEXT, start INTEGER, end INTEGER, rows INTEGER, arrow BLOB
)
"""
COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spool:
    def __init__(self, db: Database) -> None:
        self._db, self._stamp = db, StoredValue(db, "history stamp", 0)
        self._writer = StoredValue(db, "history writer", "")
        if not self._writer.get():
            with db.transaction():
                db.execute(TABLE)
                self._writer.set(self._writer.get() or token_hex(4))

    @property
    def writer(self) -> str:
        """Tells this state folder's files from those of others in a shared place."""
        return self._writer.get()

    def add(self, scored: ScoredBatch) -> None:
        """A record that came before is left out."""
        sites, seconds = scored.batch.flows.site, microseconds(scored.times) // 1_000_000
        keys, new = seconds // 86_400 * len(sites.values) + sites.codes, scored.batch.flows.repeated != 1
        with self._db.transaction():
            for key in np.unique(keys[new]).tolist():
                rows, (day, site) = new & (keys == key), divmod(key, len(sites.values))
                with pa.ipc.new_stream(output := pa.BufferOutputStream(), SCHEMA, options=COMPRESSED) as stream:
                    stream.write_table(to_table(scored if rows.all() else scored.take(rows)))
                self._stamp.set(stamp := max(self._stamp.get() + 1, int(time.time() * 1000)))
                facts = map(int, (seconds[rows].min(), seconds[rows].max(), rows.sum()))
                row = stamp, partition_of(sites.values[site], day), *facts, memoryview(output.getvalue())
                self._db.execute("INSERT INTO history_spool VALUES (?, ?, ?, ?, ?, ?)", row)

    def parts(self) -> list[Part]:
        query = "SELECT partition, ?, stamp, stamp, start, end, rows, length(arrow) FROM history_spool"
        return [Part(*row) for row in self._db.execute(query, (self.writer,))]

    def read(self, part: Part) -> pa.Table:
        if (data := self._db.value("SELECT arrow FROM history_spool WHERE stamp = ?", part.first)) is None:
            raise FileNotFoundError(f"{part.name} has left the spool")
        return pa.ipc.open_stream(data).read_all()

    def remove(self, parts: list[Part]) -> None:
        if parts:
            self._db.execute(f"DELETE FROM history_spool WHERE stamp {AMONG}", (among([p.first for p in parts]),))
