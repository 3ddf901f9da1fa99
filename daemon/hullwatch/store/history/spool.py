"""The stored blocks that are not in the history's files yet. They enter as part of the checkpoint, so exactly once."""

import time
from secrets import token_hex

import pyarrow as pa

from hullwatch.store.connections.block_store import STORES, create_table
from hullwatch.store.connections.blocks import Block, microseconds
from hullwatch.store.connections.packing import record_batch
from hullwatch.store.database import AMONG, Database, StoredValue, among
from hullwatch.store.history.ecs_columns import to_table
from hullwatch.store.history.parts import Part, partition_of

TABLES = (
    """CREATE TABLE IF NOT EXISTS history_spool (
        stamp INTEGER PRIMARY KEY, partition TEXT, start INTEGER, end INTEGER, rows INTEGER, size INTEGER,
        store TEXT, block INTEGER, copy
    )""",
    "CREATE INDEX IF NOT EXISTS history_spool_by_block ON history_spool (store, block)",
    *(
        f"""CREATE TRIGGER IF NOT EXISTS {store}_still_spooled BEFORE DELETE ON {store} BEGIN
            UPDATE history_spool SET copy = old.data WHERE store = '{store}' AND block = old.block;
        END"""
        for store in STORES
    ),
)
"""A row only names its block. It gets a copy if the block must leave its store first, as when the place is away."""
DATA = "SELECT coalesce(copy, {}) FROM history_spool AS spool WHERE stamp = ?".format(
    ", ".join(f"(SELECT data FROM {each} WHERE spool.store = '{each}' AND block = spool.block)" for each in STORES)
)


class Spool:
    def __init__(self, db: Database) -> None:
        self._db, self._stamp = db, StoredValue(db, "history stamp", 0)
        self._writer = StoredValue(db, "history writer", "")
        if not self._writer.get():
            with db.transaction():
                for store in STORES:
                    create_table(db, store)
                for statement in TABLES:
                    db.execute(statement)
                self._writer.set(self._writer.get() or token_hex(4))

    @property
    def writer(self) -> str:
        """Tells this state folder's files from those of others in a shared place."""
        return self._writer.get()

    def add(self, block: Block, store: str | None = None, number: int | None = None) -> None:
        """Call inside a transaction, with the block's store and its number there. One that has none is copied."""
        if block.new_rows:
            start, end = (int(microseconds(each)) // 1_000_000 for each in (block.first, block.last))
            self._stamp.set(stamp := max(self._stamp.get() + 1, int(time.time() * 1000)))
            row = stamp, partition_of(block.site, start // 86_400), start, end, block.new_rows, len(block.data)
            place = store, number, None if store else block.data
            self._db.execute("INSERT INTO history_spool VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row + place)

    def parts(self) -> list[Part]:
        query = "SELECT partition, ?, stamp, stamp, start, end, rows, size FROM history_spool"
        return [Part(*row) for row in self._db.execute(query, (self.writer,))]

    def read(self, part: Part) -> pa.Table:
        """A record that came before is left out."""
        if (data := self._db.value(DATA, part.first)) is None:
            raise FileNotFoundError(f"{part.name} has left the spool")
        try:
            if (packed := record_batch(data)) is None:
                raise ValueError("not packed columns")
        except ValueError as error:
            raise pa.ArrowInvalid(str(error)) from None
        return to_table(packed)

    def remove(self, parts: list[Part]) -> None:
        if parts:
            self._db.execute(f"DELETE FROM history_spool WHERE stamp {AMONG}", (among([p.first for p in parts]),))
