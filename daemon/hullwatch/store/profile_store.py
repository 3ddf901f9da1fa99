"""Each site's profiles across restarts, as a log of the slots that changed.

Each entry also takes as many slots again from a cursor that circles the table. Once the cursor has come round, the
entries from before that lap are redundant. So a save costs in proportion to the traffic, and never a whole table.
An entry states its own layout, so a table keeps what it had when a detector gains a part or a field.
"""

import io
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import zstandard

from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import ProfileTable, Records
from hullwatch.store.database import AMONG, Database, among

LEAST_SWEEP = 64
SCHEMA = """
CREATE TABLE IF NOT EXISTS profile_log (
    entry INTEGER PRIMARY KEY, site TEXT, name TEXT, capacity INTEGER, lap INTEGER, swept INTEGER, used INTEGER,
    hand INTEGER, parts TEXT, data BLOB
);
CREATE INDEX IF NOT EXISTS profile_log_by_lap ON profile_log (site, name, lap);
CREATE TABLE IF NOT EXISTS site_values (site TEXT PRIMARY KEY, parts TEXT, data BLOB);
"""


class Entry(NamedTuple):
    name: str
    capacity: int
    lap: int
    swept: int
    used: int
    hand: int
    parts: str
    data: bytes


class ProfileStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def sites(self) -> list[str]:
        return self._db.values("SELECT site FROM site_values ORDER BY site")

    def save(self, site: str, memory: Memory) -> None:
        with self._db.transaction():
            if [name for name, table in memory.tables.items() if self._save(site, name, table)]:
                self.put_values(site, _packed(memory.values))

    def load(self, site: str, memory: Memory, only: Collection[str] = ()) -> None:
        """Into a new memory: the tables of these names, or else all."""
        if values := self.values(site):
            memory.values = dict(_unpacked(*values))
        query = f"""SELECT name, capacity, used, hand, parts, data FROM profile_log
            WHERE site = ? AND (? OR name {AMONG}) ORDER BY name, lap, entry"""  # The index has this order.
        for name, capacity, used, hand, parts, data in self._db.execute(query, (site, not only, among(list(only)))):
            table, ((_, slots), *stored) = memory.table(name, capacity), _unpacked(parts, data)
            table.cursor[:] = used, hand
            for part, records in stored:
                whole = np.dtype((np.void, records.itemsize))  # NumPy would copy a record field by field.
                table.part(part, records.dtype).view(whole)[slots] = records.view(whole)

    def tables(self, site: str) -> list[str]:
        return self._db.values("SELECT DISTINCT name FROM profile_log WHERE site = ?", site)

    def entries(self, site: str, name: str, after: int) -> tuple[int, Iterator[tuple[int, Entry]]]:
        """The number of a table's oldest entry, and the entries after some number, each with its own."""
        where = "FROM profile_log WHERE site = ?1 AND name = ?2"
        first, lap = self._db.execute(f"SELECT entry, lap {where} ORDER BY lap, entry", (site, name)).fetchone()
        # The log holds two laps at most. Naming them lets the index find the new entries.
        query = f"SELECT entry, {', '.join(Entry._fields)} {where} AND lap IN (?3, ?3 + 1) AND entry > ?4"
        rows = self._db.execute(f"{query} ORDER BY lap, entry", (site, name, lap, after))
        return first, ((number, Entry(*row)) for number, *row in rows)

    def put(self, site: str, entry: Entry) -> int:
        """Returns its number."""
        query = "INSERT INTO profile_log VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        return self._db.execute(query, (site, *entry)).lastrowid or 0

    def values(self, site: str) -> tuple[str, bytes] | None:
        row = self._db.execute("SELECT parts, data FROM site_values WHERE site = ?", (site,)).fetchone()
        return (row[0], row[1]) if row else None

    def put_values(self, site: str, values: tuple[str, bytes]) -> None:
        self._db.execute("REPLACE INTO site_values VALUES (?, ?, ?)", (site, *values))

    def drop(self, site: str) -> None:
        for table in ("profile_log", "site_values"):
            self._db.execute(f"DELETE FROM {table} WHERE site = ?", (site,))

    def _save(self, site: str, name: str, table: ProfileTable) -> bool:
        if not len(changed := table.take_changed()):
            return False
        query = "SELECT lap, swept FROM profile_log WHERE site = ? AND name = ? ORDER BY lap DESC, entry DESC LIMIT 1"
        lap, swept = self._db.execute(query, (site, name)).fetchone() or (0, 0)
        if not swept:
            lap += 1
        until = min(swept + max(len(changed), LEAST_SWEEP), len(table))
        others = changed[(changed <= swept) | (changed > until)]
        slots = np.append(np.arange(swept + 1, until + 1), others).astype(np.int32)
        cells = _packed({"slots": slots} | {part: records.take(slots) for part, records in table.parts.items()})
        used, hand = table.cursor.tolist()
        self.put(site, Entry(name, table.capacity, lap, until % len(table), used, hand, *cells))
        if until == len(table):
            self._db.execute("DELETE FROM profile_log WHERE site = ? AND name = ? AND lap < ?", (site, name, lap))
        return True


def _packed(parts: Mapping[str, Records]) -> tuple[str, bytes]:
    file = io.BytesIO()
    for records in parts.values():
        np.lib.format.write_array(file, records, allow_pickle=False)
    return ",".join(parts), zstandard.ZstdCompressor(-1, write_checksum=True).compress(file.getbuffer())


def _unpacked(names: str, data: bytes) -> Iterable[tuple[str, Records]]:
    file = io.BytesIO(zstandard.decompress(data))
    return [(name, np.lib.format.read_array(file, allow_pickle=False)) for name in names.split(",") if name]
