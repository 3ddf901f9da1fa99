"""Decided connections in compressed blocks, oldest out first, with an index by id.

A row in SQLite for each connection would cost more than scoring it. The index is instead an array of 64-bit entries:
the CRC of an id, then the number of its block. Full indexes are sorted and written to files, which look-ups map.
"""

import io
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.database import Database, write_whole
from hullwatch.store.packing import pack, unpack

BLOCK_ROWS = 2048
INDEX_ROWS = 1 << 18
ENTRY_BYTES = 8
BLOCK_BITS = np.uint64(0xFFFF_FFFF)


def _hashes(ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(crc32, map(str.encode, ids)), np.uint64) << np.uint64(32)


class BlockStore:
    def __init__(self, db: Database, name: str, folder: Path) -> None:
        self._db, self._name, self._folder = db, name, folder
        db.executescript(f"""
            CREATE TABLE IF NOT EXISTS {name} (
                block INTEGER PRIMARY KEY AUTOINCREMENT, stored REAL, first REAL, last REAL, size INTEGER, data BLOB
            );
            CREATE INDEX IF NOT EXISTS {name}_by_time ON {name} (last, first);
        """)
        self._open: NDArray[np.uint64] | None = None

    def add(self, decided: ScoredBatch) -> None:
        entries = [self._open_index()]
        with self._db.transaction():
            for start in range(0, len(decided), BLOCK_ROWS):
                block = decided.take(slice(start, start + BLOCK_ROWS))
                data = pack(block)
                size = len(data) + ENTRY_BYTES * len(block)
                number = self._db.value(
                    f"INSERT INTO {self._name} VALUES (NULL, ?, ?, ?, ?, ?) RETURNING block",
                    *(time.time(), block.times.min(), block.times.max(), size, data),
                )
                self._db.set_mark(self._name, self.size() + size)
                entries.append(_hashes(block.batch.ids.tolist()) | np.uint64(number))
        self._open = np.concatenate(entries)
        if len(self._open) >= INDEX_ROWS:
            self._seal(self._open)

    def find(self, ids: set[str]) -> Iterator[ScoredBatch]:
        """The connections with these ids, each once."""
        wanted = np.sort(_hashes(ids))
        unsorted = self._open_index()
        at = np.searchsorted(wanted, unsorted & ~BLOCK_BITS).clip(max=len(wanted) - 1)
        entries = [unsorted[wanted[at] == unsorted & ~BLOCK_BITS]]
        for path in self._sealed().values():
            index = np.load(path, mmap_mode="r")
            starts, ends = np.searchsorted(index, wanted), np.searchsorted(index, wanted | BLOCK_BITS)
            entries += [np.array(index[a:b]) for a, b in zip(starts[starts < ends], ends[starts < ends], strict=True)]
        missing = set(ids)
        for block in np.unique(np.concatenate(entries) & BLOCK_BITS)[::-1].tolist():
            if missing and (data := self._db.value(f"SELECT data FROM {self._name} WHERE block = ?", block)):
                decided = unpack(data)
                if rows := {id_: row for row, id_ in enumerate(decided.batch.ids.tolist()) if id_ in missing}:
                    missing -= rows.keys()
                    yield decided.take(np.array(list(rows.values())))

    def between(self, since: float, until: float) -> Iterator[ScoredBatch]:
        query = f"SELECT data FROM {self._name} WHERE last >= ? AND first <= ?"
        for (data,) in self._db.execute(query, (since, until)):
            decided = unpack(data)
            yield decided.take((since <= decided.times) & (decided.times <= until))

    def size(self) -> int:
        return int(self._db.mark(self._name) or 0)

    def oldest(self) -> float | None:
        """When the oldest connection here was stored."""
        stored: float | None = self._db.value(f"SELECT stored FROM {self._name} ORDER BY block LIMIT 1")
        return stored

    def trim(self, size: int, stored_since: float = 0.0) -> None:
        excess, last, freed = self.size() - size, None, 0
        for block, stored, block_size in self._db.execute(
            f"SELECT block, stored, size FROM {self._name} ORDER BY block"
        ):
            if freed >= excess and stored >= stored_since:
                break
            last, freed = block, freed + block_size
        if last is not None:
            with self._db.transaction():
                self._db.execute(f"DELETE FROM {self._name} WHERE block <= ?", (last,))
                self._db.set_mark(self._name, self.size() - freed)
            for final_block, path in self._sealed().items():
                if final_block <= last:
                    path.unlink()

    def _sealed(self) -> dict[int, Path]:
        """The index files, by the last block that each covers."""
        return {int(path.stem.rpartition("-")[2]): path for path in self._folder.glob(f"{self._name}-*.npy")}

    def _seal(self, entries: NDArray[np.uint64]) -> None:
        np.save(buffer := io.BytesIO(), np.sort(entries))
        write_whole(self._folder / f"{self._name}-{entries[-1] & BLOCK_BITS}.npy", buffer.getvalue())
        self._open = entries[:0].copy()

    def _open_index(self) -> NDArray[np.uint64]:
        """The entries of the blocks that no index file covers yet. After a restart they are read from the blocks."""
        if self._open is None:
            query = f"SELECT block, data FROM {self._name} WHERE block > ? ORDER BY block"
            blocks = self._db.execute(query, (max(self._sealed(), default=0),))
            entries = (_hashes(unpack(data).batch.ids.tolist()) | np.uint64(block) for block, data in blocks)
            self._open = np.concatenate([_hashes([]), *entries])
        return self._open
