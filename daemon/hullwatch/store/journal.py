"""Where a followed file was left, and its last lines.

After a restart those lines rebuild the traffic windows, even if the file has since been rotated away.
"""

from collections.abc import Sequence

import msgspec
import zstandard

from hullwatch.store.database import Database

KEPT_LINES = 50_000
KEPT_HEADERS = 32


class Position(msgspec.Struct):
    inode: int = 0
    offset: int = 0
    line: int = 0
    head: bytes = b""
    """The file's first bytes, which tell it from a later file with the same inode."""


class Journal:
    def __init__(self, db: Database, path: str) -> None:
        self._db, self._path = db, path
        db.executescript("""
            CREATE TABLE IF NOT EXISTS journal (path TEXT, upto INTEGER, lines BLOB, PRIMARY KEY (path, upto));
        """)

    def position(self) -> Position | None:
        stored = self._db.mark(f"position {self._path}")
        return msgspec.msgpack.decode(stored, type=Position) if stored else None

    def lines(self) -> list[bytes]:
        chunks = self._db.values("SELECT lines FROM journal WHERE path = ? ORDER BY upto", self._path)
        return [line for chunk in chunks for line in zstandard.decompress(chunk).split(b"\n")]

    def append(self, lines: Sequence[bytes], position: Position) -> None:
        with self._db.transaction():
            self._db.set_mark(f"position {self._path}", msgspec.msgpack.encode(position))
            if lines:
                upto = len(lines) + (self._db.value("SELECT max(upto) FROM journal WHERE path = ?", self._path) or 0)
                self._put(upto, lines)
                self._forget(upto - KEPT_LINES)

    def _forget(self, upto: int) -> None:
        """Of the old lines keep those that may be headers, as chunk zero: the very first, and the last comments."""
        where = "FROM journal WHERE path = ? AND upto <= ?"
        if upto > 0 and self._db.value(f"SELECT max(upto) {where}", self._path, upto):
            chunks = self._db.values(f"SELECT lines {where} ORDER BY upto", self._path, upto)
            first, *rest = (line for chunk in chunks for line in zstandard.decompress(chunk).split(b"\n"))
            self._db.execute(f"DELETE {where}", (self._path, upto))
            self._put(0, [first, *[line for line in rest if line.startswith(b"#")][-KEPT_HEADERS:]])

    def _put(self, upto: int, lines: Sequence[bytes]) -> None:
        self._db.execute(
            "INSERT INTO journal VALUES (?, ?, ?)", (self._path, upto, zstandard.compress(b"\n".join(lines), 1))
        )
