"""The stored blocks that are not in the history's files yet. They enter as part of the checkpoint, so exactly once."""

import time
from collections.abc import Iterator
from secrets import token_hex
from typing import NamedTuple

import pyarrow as pa

from hullwatch.store.connections.block_store import STORES, create_table
from hullwatch.store.connections.blocks import Block, microseconds
from hullwatch.store.connections.packing import arrow_columns
from hullwatch.store.database import Database, StoredValue
from hullwatch.store.history.ecs_columns import to_table
from hullwatch.store.history.parts import Part, partition_of

TABLES = (
    """CREATE TABLE IF NOT EXISTS history_spool (
        number INTEGER PRIMARY KEY AUTOINCREMENT, site TEXT, writer TEXT, stamp INTEGER, partition TEXT, start INTEGER,
        end INTEGER, rows INTEGER, size INTEGER, store TEXT, block INTEGER, copy, UNIQUE (stamp, writer)
    )""",
    "CREATE TABLE IF NOT EXISTS history_hold (site TEXT PRIMARY KEY, after INTEGER)",
    "CREATE INDEX IF NOT EXISTS history_spool_by_block ON history_spool (store, block)",
    *(
        f"""CREATE TRIGGER IF NOT EXISTS {store}_still_spooled BEFORE DELETE ON {store} BEGIN
            UPDATE history_spool SET copy = old.data WHERE store = '{store}' AND block = old.block;
        END"""
        for store in STORES
    ),
)
"""A row only names its block. It gets a copy if the block must leave its store first, as when the place is away."""
DATA = "coalesce(copy, {})".format(
    ", ".join(f"(SELECT data FROM {each} WHERE spool.store = '{each}' AND block = spool.block)" for each in STORES)
)
HELD = "number > (SELECT after FROM history_hold AS hold WHERE hold.site = history_spool.site)"
PUT = "REPLACE INTO history_spool VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
FOLDER_DIGITS = 8
"""So much of a writer's name stands for its state folder."""


class Spooled(NamedTuple):
    """A block on its way to another scorer. It keeps its writer and its stamp, by which a file is known to hold it."""

    site: str
    writer: str
    stamp: int
    partition: str
    start: int
    end: int
    rows: int
    data: bytes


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
                self._writer.set(self._writer.get() or token_hex(FOLDER_DIGITS // 2))
        self._folder = self.writer[:FOLDER_DIGITS]

    @property
    def writer(self) -> str:
        """Tells this state folder's files from those of others in a shared place."""
        return self._writer.get()

    def is_own(self, part: Part) -> bool:
        return part.writer.startswith(self._folder)

    def add(self, block: Block, store: str | None = None, number: int | None = None) -> None:
        """Call inside a transaction, with the block's store and its number there. One that has none is copied."""
        if block.new_rows:
            start, end = (int(microseconds(each)) // 1_000_000 for each in (block.first, block.last))
            self._stamp.set(stamp := max(self._stamp.get() + 1, int(time.time() * 1000)))
            row = stamp, partition_of(block.site, start // 86_400), start, end, block.new_rows, len(block.data)
            place = store, number, None if store else block.data
            self._db.execute(PUT, (block.site, self.writer, *row, *place))
            self._db.execute("DELETE FROM history_hold WHERE site = ? AND after IS NULL", (block.site,))

    def parts(self, *, with_held: bool = True) -> list[Part]:
        query = "SELECT partition, writer, stamp, stamp, start, end, rows, size FROM history_spool"
        return [Part(*row) for row in self._db.execute(f"{query} WHERE ? OR ({HELD}) IS NOT 1", (with_held,))]

    def read(self, part: Part) -> pa.Table:
        """A record that came before is left out."""
        query = f"SELECT {DATA} FROM history_spool AS spool WHERE stamp = ? AND writer = ?"
        if (data := self._db.value(query, part.first, part.writer)) is None:
            raise FileNotFoundError(f"{part.name} has left the spool")
        try:
            packed = arrow_columns(data)
        except ValueError as error:
            raise pa.ArrowInvalid(str(error)) from None
        return to_table(packed)

    def remove(self, parts: list[Part]) -> None:
        if parts:
            with self._db.transaction():
                query = "DELETE FROM history_spool WHERE stamp = ? AND writer = ?"
                self._db.executemany(query, ((part.first, part.writer) for part in parts))

    def blocks(self, site: str, after: int) -> tuple[int | None, Iterator[tuple[int, Spooled]]]:
        """The number of a site's oldest block, and its blocks after some number, each with its own."""
        query = f"""SELECT number, {", ".join(Spooled._fields[:-1])}, {DATA} FROM history_spool AS spool
            WHERE number > ? AND site = ? ORDER BY number"""
        oldest = self._db.value("SELECT number FROM history_spool WHERE site = ? ORDER BY number LIMIT 1", site)
        return oldest, ((number, Spooled(*row)) for number, *row in self._db.execute(query, (after, site)))

    def adopt(self, block: Spooled) -> int:
        """Returns its number."""
        return self._db.execute(PUT, (*block[:-1], len(block.data), None, None, block.data)).lastrowid or 0

    def hold(self, site: str, after: int = 0) -> None:
        """Keep a site's later blocks out of the files, since another scorer may yet score their records again.

        The first call lets those pass that are here already, and a later one those up to a number.
        """
        self._db.execute(
            """INSERT INTO history_hold VALUES (?1, (SELECT coalesce(max(number), 0) FROM history_spool))
            ON CONFLICT (site) DO UPDATE SET after = max(coalesce(after, excluded.after), ?2)""",
            (site, after),
        )

    def moving_sites(self) -> dict[str, bool]:
        """The sites that have a state topic, each with whether it is here."""
        return {site: after is not None for site, after in self._db.execute("SELECT site, after FROM history_hold")}

    def release(self, site: str) -> None:
        self._db.execute("DELETE FROM history_hold WHERE site = ?", (site,))

    def drop_held(self, site: str) -> None:
        """Another scorer may have them. A file must not span their stamps, so later blocks get a new writer's name."""
        self._db.execute(f"DELETE FROM history_spool WHERE site = ? AND {HELD}", (site,))
        self._db.execute("REPLACE INTO history_hold VALUES (?, NULL)", (site,))
        self._writer.set(self._folder + token_hex(3))
