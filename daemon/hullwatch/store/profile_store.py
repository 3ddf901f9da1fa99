"""The engine's profiles across restarts, as a log of the slots that changed.

Each entry also takes as many slots again from a cursor that circles the table. Once the cursor has come round, the
entries from before that lap are redundant. So a save costs in proportion to the traffic, and never a whole table.
"""

from zlib import crc32

import numpy as np
import zstandard

from hullwatch.behaviours.detector import Detector
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.store.database import Database, StoredValue

LEAST_SWEEP = 64
SCHEMA = """
CREATE TABLE IF NOT EXISTS profiles (
    entry INTEGER PRIMARY KEY, name TEXT, layout TEXT, lap INTEGER, swept INTEGER, used INTEGER, hand INTEGER, data BLOB
);
CREATE INDEX IF NOT EXISTS profiles_by_lap ON profiles (name, lap);
"""


class ProfileStore:
    def __init__(self, db: Database) -> None:
        self._db, self._clock = db, StoredValue(db, "clock", b"")
        db.executescript(SCHEMA)

    def save(self, detector: Detector) -> None:
        with self._db.transaction():
            changed = [self._save(name, table) for name, table in detector.tables.items()]
            if any(changed):
                self._clock.set(detector.clock.tobytes())

    def load(self, detector: Detector) -> None:
        """Into a new detector. Profiles of another layout, as from another release, start again."""
        if len(clock := self._clock.get()) == detector.clock.nbytes:
            detector.clock[:] = np.frombuffer(clock, detector.clock.dtype)
        for name, table in detector.tables.items():
            query = "SELECT used, hand, data FROM profiles WHERE name = ? AND layout = ? ORDER BY entry"
            for used, hand, data in self._db.execute(query, (name, _layout(table))):
                table.cursor[:] = used, hand
                cells = zstandard.decompress(data)
                count = len(cells) // (4 + sum(part.itemsize for part in table.parts.values()))
                slots, offset = np.frombuffer(cells, np.int32, count), 4 * count
                for part in table.parts.values():
                    part[slots] = np.frombuffer(cells, part.dtype, count, offset)
                    offset += count * part.itemsize
            if len(table):
                table.reindex()

    def _save(self, name: str, table: ProfileTable) -> bool:
        if not len(changed := table.take_changed()):
            return False
        query = "SELECT lap, swept FROM profiles WHERE name = ? ORDER BY lap DESC, entry DESC LIMIT 1"
        lap, swept = self._db.execute(query, (name,)).fetchone() or (0, 0)
        if not swept:
            lap += 1
        until = min(swept + max(len(changed), LEAST_SWEEP), len(table))
        others = changed[(changed <= swept) | (changed > until)]
        slots = np.append(np.arange(swept + 1, until + 1), others).astype(np.int32)
        cells = b"".join([slots.tobytes(), *(part.take(slots).tobytes() for part in table.parts.values())])
        self._db.execute(
            "INSERT INTO profiles VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (name, _layout(table), lap, until % len(table), *table.cursor.tolist(), zstandard.compress(cells, -1)),
        )
        if until == len(table):
            self._db.execute("DELETE FROM profiles WHERE name = ? AND lap < ?", (name, lap))
        return True


def _layout(table: ProfileTable) -> str:
    return f"{crc32(repr([(name, len(part), part.dtype.descr) for name, part in table.parts.items()]).encode()):x}"
