"""Scored connections in compressed blocks, oldest out first, with an index by id.

A row in SQLite for each connection would cost more than scoring it. The index is instead an array of 64-bit entries:
the CRC of an id, then the number of its block. Full indexes are sorted and written to files, which look-ups map.
"""

import io
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.connections.blocks import Block, id_hashes
from hullwatch.store.connections.packing import unpack
from hullwatch.store.database import AMONG, Database, StoredValue, among, write_whole

STORES = ("alerts", "others")
INDEX_ROWS = 1 << 18
ENTRY_BYTES = 8
BLOCK_BITS = np.uint64(0xFFFF_FFFF)


def create_table(db: Database, name: str) -> None:
    db.execute(f"""CREATE TABLE IF NOT EXISTS {name} (
        block INTEGER PRIMARY KEY AUTOINCREMENT, stored REAL, first REAL, last REAL, size INTEGER, data BLOB
    )""")
    db.execute(f"CREATE INDEX IF NOT EXISTS {name}_by_time ON {name} (last, first)")


class BlockStore:
    def __init__(self, db: Database, name: str, folder: Path) -> None:
        self._db, self.name, self._folder = db, name, folder
        create_table(db, name)
        self._size = StoredValue(db, name, 0)
        self._open: NDArray[np.uint64] | None = None

    def add(self, blocks: Sequence[Block]) -> list[int]:
        """Returns their numbers. Index files change only here and first, since the caller may yet roll back."""
        self._renew_index_files()
        entries, numbers = [self._open_index()], []
        with self._db.transaction():
            for block in blocks:
                size = len(block.data) + ENTRY_BYTES * len(block.hashes)
                row = time.time(), block.first, block.last, size, block.data
                numbers.append(
                    self._db.value(f"INSERT INTO {self.name} VALUES (NULL, ?, ?, ?, ?, ?) RETURNING block", *row)
                )
                self._size.set(self.size() + size)
                entries.append(block.hashes | np.uint64(numbers[-1]))
        self._open = np.concatenate(entries)
        return numbers

    def read(self, block: int) -> ScoredBatch | None:
        data = self._db.value(f"SELECT data FROM {self.name} WHERE block = ?", block)
        return unpack(data) if data else None

    def overlapping(self, since: float, until: float) -> list[int]:
        """The blocks that may hold connections from between these times."""
        return self._db.values(f"SELECT block FROM {self.name} WHERE last >= ? AND first <= ?", since, until)

    def find(self, ids: set[str]) -> Iterator[ScoredBatch]:
        """The connections with these ids, each once."""
        wanted = np.sort(id_hashes(ids))
        unsorted = self._open_index()
        at = np.searchsorted(wanted, unsorted & ~BLOCK_BITS).clip(max=len(wanted) - 1)
        entries = [unsorted[wanted[at] == unsorted & ~BLOCK_BITS]]
        for path in self._sealed().values():
            index = np.load(path, mmap_mode="r")
            starts, ends = np.searchsorted(index, wanted), np.searchsorted(index, wanted | BLOCK_BITS)
            entries += [np.array(index[a:b]) for a, b in zip(starts[starts < ends], ends[starts < ends], strict=True)]
        missing = set(ids)
        for block in np.unique(np.concatenate(entries) & BLOCK_BITS)[::-1].tolist():
            stored = self.read(block) if missing else None
            if stored and (rows := {id_: row for row, id_ in enumerate(stored.batch.ids.tolist()) if id_ in missing}):
                missing -= rows.keys()
                yield stored.take(np.array(list(rows.values())))

    def between(self, since: float, until: float) -> Iterator[ScoredBatch]:
        query = f"SELECT data FROM {self.name} WHERE last >= ? AND first <= ?"
        for (data,) in self._db.execute(query, (since, until)):
            scored = unpack(data)
            yield scored.take((since <= scored.times) & (scored.times <= until))

    def size(self) -> int:
        return self._size.get()

    def oldest(self) -> float | None:
        """When the oldest connection here was stored."""
        stored: float | None = self._db.value(f"SELECT stored FROM {self.name} ORDER BY block LIMIT 1")
        return stored

    def trim(self, size: int, stored_since: float = 0.0, spared: Sequence[int] = ()) -> list[int]:
        """Remove the oldest blocks, and return their numbers. `spared` ones go last, in their order, and not by age."""
        excess, removed, freed, keep = self.size() - size, [], 0, set(spared)
        for block, stored, block_size in self._db.execute(
            f"SELECT block, stored, size FROM {self.name} ORDER BY block"
        ):
            if freed >= excess and stored >= stored_since:
                break
            if block not in keep:
                removed.append(block)
                freed += block_size
        for block in spared:
            if freed >= excess:
                break
            removed.append(block)
            freed += self._db.value(f"SELECT size FROM {self.name} WHERE block = ?", block)
        if removed:
            with self._db.transaction():
                self._db.execute(f"DELETE FROM {self.name} WHERE block {AMONG}", (among(removed),))
                self._size.set(self.size() - freed)
        return removed

    def _sealed(self) -> dict[int, Path]:
        """The index files, by the last block that each covers."""
        return {int(path.stem.rpartition("-")[2]): path for path in self._folder.glob(f"{self.name}-*.npy")}

    def _renew_index_files(self) -> None:
        """Write the open index out once it is full, and delete the files whose blocks have all gone."""
        if len(entries := self._open_index()) < INDEX_ROWS:
            return
        np.save(buffer := io.BytesIO(), np.sort(entries))
        write_whole(self._folder / f"{self.name}-{entries[-1] & BLOCK_BITS}.npy", buffer.getvalue())
        self._open, sealed = entries[:0].copy(), self._sealed()
        for after, last in pairwise([0, *sorted(sealed)]):
            if not self._db.value(f"SELECT 1 FROM {self.name} WHERE block > ? AND block <= ?", after, last):
                sealed[last].unlink()

    def _open_index(self) -> NDArray[np.uint64]:
        """The entries of the blocks that no index file covers yet. After a restart they are read from the blocks."""
        if self._open is None:
            query = f"SELECT block, data FROM {self.name} WHERE block > ? ORDER BY block"
            blocks = self._db.execute(query, (max(self._sealed(), default=0),))
            entries = (id_hashes(unpack(data).batch.ids.tolist()) | np.uint64(block) for block, data in blocks)
            self._open = np.concatenate([id_hashes([]), *entries])
        return self._open
