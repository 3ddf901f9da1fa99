"""Where a followed file was left, and its last lines.

After a restart those lines rebuild the traffic windows, even if the file has since been rotated away.
"""

from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
import zstandard

from hullwatch.store.database import Database

KEPT_LINES = 50_000
KEPT_HEADERS = 256
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS journal (path TEXT, upto INTEGER, lines BLOB, PRIMARY KEY (path, upto))",
    "CREATE TABLE IF NOT EXISTS file_positions (path TEXT PRIMARY KEY, position BLOB NOT NULL)",
)


class Checksum(NamedTuple):
    """Stands for some bytes of a log, which may hold a password or a query string."""

    size: int = 0
    crc: int = 0

    @classmethod
    def of(cls, data: bytes) -> "Checksum":
        return cls().extended(data)

    def extended(self, data: bytes) -> "Checksum":
        return Checksum(self.size + len(data), crc32(data, self.crc))

    def ends(self, data: bytes) -> bool:
        return self == Checksum.of(data[len(data) - self.size :])


class FilePosition(msgspec.Struct, frozen=True):
    """A place in one of a log's files, with enough checksums to find it again under another name."""

    inode: int = 0
    offset: int = 0
    """In bytes, after any decompression."""
    line: int = 0
    head: Checksum = Checksum()
    """Of the file's first bytes."""
    first_line: Checksum | None = None
    tail: Checksum = Checksum()
    """Of the last bytes of the line before the offset."""
    modified: float = inf
    """When the file was last written. If it is gone, the rotated files that were written later are unread."""
    finished: bool = False
    """Whether the file was read to its end."""
    skip_to: int = 0
    """The lines before this offset get no verdicts."""


class Chunk(NamedTuple):
    lines: int
    frame: bytes

    @classmethod
    def of(cls, lines: Sequence[bytes]) -> "Chunk":
        return cls(len(lines), zstandard.ZstdCompressor(level=1, write_checksum=True).compress(b"\n".join(lines)))


class Journal:
    def __init__(self, db: Database, path: str) -> None:
        """`path` is the file or the folder that is followed."""
        self._db, self.path = db, path
        for statement in SCHEMA:
            db.execute(statement)

    def position(self, log: Path) -> FilePosition | None:
        stored = self._db.value("SELECT position FROM file_positions WHERE path = ?", str(log.absolute()))
        return msgspec.msgpack.decode(stored, type=FilePosition) if stored else None

    def move(self, log: Path, position: FilePosition) -> None:
        row = str(log.absolute()), msgspec.msgpack.encode(position)
        self._db.execute("REPLACE INTO file_positions VALUES (?, ?)", row)

    def lines(self) -> list[bytes]:
        chunks = self._db.values("SELECT lines FROM journal WHERE path = ? ORDER BY upto", self.path)
        return [line for chunk in chunks for line in zstandard.decompress(chunk).split(b"\n")]

    def append(self, chunk: Chunk) -> None:
        with self._db.transaction():
            upto = chunk.lines + (self._db.value("SELECT max(upto) FROM journal WHERE path = ?", self.path) or 0)
            self._put(upto, chunk)
            self._forget(upto - KEPT_LINES)

    def _forget(self, upto: int) -> None:
        """Of the old lines keep those that may be headers, as chunk zero: the very first, and the last comments."""
        where = "FROM journal WHERE path = ? AND upto <= ?"
        if upto > 0 and self._db.value(f"SELECT max(upto) {where}", self.path, upto):
            chunks = self._db.values(f"SELECT lines {where} ORDER BY upto", self.path, upto)
            first, *rest = (line for chunk in chunks for line in zstandard.decompress(chunk).split(b"\n"))
            self._db.execute(f"DELETE {where}", (self.path, upto))
            self._put(0, Chunk.of([first, *[line for line in rest if line.startswith(b"#")][-KEPT_HEADERS:]]))

    def _put(self, upto: int, chunk: Chunk) -> None:
        self._db.execute("INSERT INTO journal VALUES (?, ?, ?)", (self.path, upto, chunk.frame))
