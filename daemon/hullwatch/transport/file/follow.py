"""Follow one live log through rotation and truncation."""

import glob
import logging
import os
import time
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import numpy as np
from msgspec.structs import replace

from hullwatch.errors import HullwatchError
from hullwatch.store.journal import Journal, Position
from hullwatch.transport.interfaces import Age, Delivery, Partition

READ_BYTES = 1 << 20
MAX_LINE_BYTES = 4 << 20
HEAD_BYTES = 1024
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
ROTATION_SECONDS = 5.0
"""How long a writer may go on writing to a file that was renamed away."""

log = logging.getLogger(__name__)


class FollowedFile:
    def __init__(self, path: Path, part: Partition, journal: Journal, *, from_now: bool) -> None:
        if not path.is_file():
            raise HullwatchError(f"{path}: no such file to follow.")
        self.path, self._part, self._journal = path, part, journal
        self._unmarked: list[bytes] = []
        self._at: Position
        self._last_use: float | None
        """Since when the file has been both replaced and quiet."""
        self._open(path)
        with path.open("rb") as file:
            if file.read(2) == b"\x1f\x8b":
                raise HullwatchError(f"{path}: a compressed file cannot be followed. Give it to `hullwatch classify`.")
        self._committed = journal.position()
        self._skip_to = path.stat().st_size if from_now and self._committed is None else 0
        if self._committed is not None:
            self._find(self._committed)

    def past(self) -> Iterator[Delivery]:
        """The lines before the last commit."""
        lines = self._journal.lines()
        for start in range(0, len(lines), 5000):
            yield Delivery.of_past(self._part.stream, str(self.path), lines[start : start + 5000])

    def read(self) -> Delivery | None:
        """The next whole lines. A last line without an end waits for it, unless its file has been replaced."""
        if not self._continues(self._file, self._at):
            log.info("%s was truncated. Reading it from the start.", self.path)
            self._at, self._skip_to = Position(self._at.inode), 0
        skipping = self._at.offset < self._skip_to
        data = os.pread(
            self._file.fileno(),
            min(READ_BYTES, self._skip_to - self._at.offset) if skipping else READ_BYTES,
            self._at.offset,
        )
        size = data.rfind(b"\n") + 1
        if not size and skipping and len(data) < READ_BYTES:
            self._skip_to = 0
        elif not size and len(data) == READ_BYTES:
            data, size = self._long_line()
        elif not size and self._replaced():
            if not data:
                successor = self._successor()
                self._file.close()
                self._open(successor)
            size = len(data)
        return self._deliver(data[:size], size, Age.SCORED if skipping else Age.NEW) if size else None

    def unread_lines(self) -> int:
        """An estimate, from the length of the lines so far."""
        unread = max(os.fstat(self._file.fileno()).st_size - self._at.offset, 0)
        return unread * self._at.line // max(self._at.offset, 1)

    def save(self) -> None:
        if self._at != self._committed:
            self._journal.append(self._unmarked, self._at)
            self._committed, self._unmarked = self._at, []

    def close(self) -> None:
        self._file.close()

    def _deliver(self, data: bytes, size: int, age: Age) -> Delivery:
        lines, at = data.removesuffix(b"\n").split(b"\n"), self._at
        head = (
            at.head
            if len(at.head) == HEAD_BYTES
            else os.pread(self._file.fileno(), min(HEAD_BYTES, at.offset + size), 0)
        )
        self._at = replace(at, offset=at.offset + size, line=at.line + len(lines), head=head)
        self._unmarked += lines
        self._last_use = None
        # A row without an id of its own is named by its file, its number and its content.
        name = blake2b(b"%d %b" % (at.inode, bytes(self.path)), digest_size=4).hexdigest().encode()
        numbers = range(at.line + 1, self._at.line + 1)
        keys = [b"%b-%d-%08x" % (name, number, crc32(line)) for number, line in zip(numbers, lines, strict=True)]
        columns = np.zeros(len(lines), int), np.array(numbers), np.full(len(lines), time.time())
        return Delivery(self._part.stream, str(self.path), lines, keys, *columns, age)

    def _long_line(self) -> tuple[bytes, int]:
        """The start of a line that is longer than one read, which the decoder will reject, and its whole length."""
        start, size = os.pread(self._file.fileno(), MAX_LINE_BYTES, self._at.offset), 0
        while data := os.pread(self._file.fileno(), READ_BYTES, self._at.offset + size):
            if (end := data.find(b"\n")) >= 0:
                return start[: size + end], size + end + 1
            size += len(data)
        return start, size if self._replaced() else 0

    def _open(self, path: Path) -> None:
        self._file: BinaryIO = path.open("rb", buffering=0)
        self._at = Position(os.fstat(self._file.fileno()).st_ino)
        self._last_use = None

    def _replaced(self) -> bool:
        """Whether another file has taken the name, and the writer has had time to move over to it."""
        try:
            replaced = self.path.stat().st_ino != self._at.inode
        except FileNotFoundError:
            replaced = False
        self._last_use = (self._last_use or time.monotonic()) if replaced else None
        return self._last_use is not None and time.monotonic() - self._last_use >= ROTATION_SECONDS

    def _successor(self) -> Path:
        """The file that was written after this one. It may have been rotated too."""
        left = os.fstat(self._file.fileno()).st_mtime_ns
        later = [p for p in self.path.parent.glob(f"{glob.escape(self.path.name)}?*") if p.stat().st_mtime_ns > left]
        for path in sorted(later, key=lambda path: path.stat().st_mtime_ns):
            if path.suffix not in COMPRESSED:
                return path
            log.warning("%s was compressed before it was read. Give it to `hullwatch classify`.", path)
        return self.path

    def _find(self, left: Position) -> None:
        """Resume in the file that was being read, which may have been renamed or copied away since."""
        siblings = (path for path in self.path.parent.iterdir() if path.is_file() and os.access(path, os.R_OK))
        for path in sorted(siblings, key=lambda path: (path.stat().st_ino != left.inode, path != self.path)):
            with path.open("rb") as file:
                found = self._continues(file, left) and (left.offset or path == self.path)
            if found and (path.stat().st_ino == left.inode or path.name.startswith(self.path.stem)):
                self._file.close()
                self._open(path)
                self._at = replace(left, inode=self._at.inode)
                return
        log.warning(
            "%s was rotated away while Hullwatch was stopped. Lines after %d of the old file were not read.",
            self.path,
            left.line,
        )

    @staticmethod
    def _continues(file: BinaryIO, at: Position) -> bool:
        return os.fstat(file.fileno()).st_size >= at.offset and os.pread(file.fileno(), len(at.head), 0) == at.head
