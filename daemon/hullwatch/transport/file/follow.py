"""Follow one log through rotation, compression and truncation."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple
from zlib import crc32

from msgspec.structs import replace

from hullwatch.errors import HullwatchError
from hullwatch.formats.files.sources import open_log
from hullwatch.formats.limits import MAX_LINE
from hullwatch.store.journal import Checksum, FilePosition
from hullwatch.transport.file.rotation import RotatedFile, is_compressed, modified, rotated_files

READ_BYTES = 1 << 20
HEAD_BYTES = 1024
TAIL_BYTES = 64
ROTATION_SECONDS = 5.0
"""How long a writer may go on writing to a file that was renamed away."""
QUICK_LISTING_SECONDS, LISTING_PAUSE = 0.02, 1000
"""A search among rotated files that takes longer is followed by a pause, so many times as long as the excess."""
SEARCH_SECONDS = 1.0
"""How often the rotated files are listed while the live one is missing."""
COMPRESSION_SECONDS = 60
"""A compressed file that ends too soon is taken to be still in the making for this long."""

log = logging.getLogger(__name__)


class FileVersion(NamedTuple):
    """An inode alone is soon given to another file."""

    inode: int
    size: int
    modified: int


@dataclass(frozen=True)
class LineRun:
    """Lines that follow each other in one file."""

    path: Path
    before: FilePosition
    """After the line before them, which may be the last of another file."""
    start: FilePosition
    lines: list[bytes]
    sizes: list[int]
    """Their bytes in the file, which are more than those of a line that was cut at the limit."""
    headers: int
    """How many of them are headers that only headers precede. Those do not tell a file from the log's others."""

    @property
    def is_skipped(self) -> bool:
        """Whether they were written before a start `--from now`."""
        return self.start.offset + sum(self.sizes) <= self.start.skip_to

    def numbers(self) -> range:
        return range(self.start.line + 1, self.start.line + 1 + len(self.lines))

    def keys(self, live: Path) -> list[bytes]:
        """A row without an id of its own is named by its file, its number and its content."""
        name = blake2b(b"%d %b" % (self.start.inode, bytes(live)), digest_size=4).hexdigest().encode()
        return [b"%b-%d-%08x" % (name, n, crc32(line)) for n, line in zip(self.numbers(), self.lines, strict=True)]

    def position_after(self, count: int) -> FilePosition:
        start, last = self.start, self.lines[count - 1]
        offset, tail = start.offset + sum(self.sizes[:count]), last[-TAIL_BYTES:] if len(last) <= MAX_LINE else b""
        return replace(start, offset=offset, line=start.line + count, tail=Checksum.of(tail), finished=False)


class FollowedLog:
    def __init__(self, live: Path, stored: FilePosition | None, *, rotated_too: bool, from_now: bool) -> None:
        """Without a stored position it starts in the live file or, with `rotated_too`, in the oldest rotated one."""
        self.live = self._path = live
        self._file: IO[bytes] | None = None
        self._at = stored or FilePosition(modified=0.0 if rotated_too and not from_now else time.time(), finished=True)
        """After the last whole line that was read. It stays at a file's end until the next file has given a row."""
        self._begins: FilePosition | None = None
        """The place in the open file, until it has given a row."""
        self._rowless: set[FileVersion] = set()
        """The files since `_at` that had no row to give."""
        self._partial, self._partial_size = b"", 0
        self._runs: deque[LineRun] = deque()
        self._stamp, self._later = "", deque[RotatedFile]()
        self._replaced_since: float | None = None
        self._next_search = self._next_listing = 0.0
        self.has_more = True
        """False if the last read found nothing."""
        if live.is_file():
            with live.open("rb") as file:
                if is_compressed(live) or file.read(2) == b"\x1f\x8b":
                    raise HullwatchError(f"{live}: a compressed file cannot be followed. Give it to `hullwatch hunt`.")
            if stored is None and (from_now or not rotated_too):
                self._begin(live, live.open("rb", buffering=0), skip_to=live.stat().st_size * from_now)

    @property
    def skipping(self) -> bool:
        """Whether the next lines were written before a start `--from now`."""
        return self._file is not None and self._position.offset + self._partial_size < self._position.skip_to

    def read(self) -> LineRun | None:
        """The next whole lines. A last line without an end waits for it, unless its file has been replaced."""
        if self._file and self._was_truncated(self._file):
            log.info("%s was truncated.", self._path)
            self._at = replace(self._at, finished=self._at.finished or not self._partial)
            self.close()
            self._next_search = 0.0
        if self._file is None and time.monotonic() >= self._next_search:
            self._search()
        data = self._read_bytes(self._file) if self._file else b""
        self.has_more = bool(data)
        if data:
            return self._split(data)
        if self._file is None or not self._is_complete(self._file):
            return None
        if self._partial:
            self.has_more = True
            return self._run([self._partial], [self._partial_size])
        self._at = replace(self._at, finished=True)
        self.has_more = self._open_next()
        return None

    def position(self, undelivered: int) -> FilePosition:
        """Before so many of the lines that were read last."""
        position, needed = self._at, deque[LineRun]()
        while undelivered > 0:
            needed.appendleft(run := self._runs.pop())
            undelivered -= len(run.lines)
            position = run.position_after(-undelivered) if -undelivered > run.headers else run.before
        self._runs = needed
        return position

    def unread_lines(self) -> int:
        """An estimate for the open file, from the length of its lines so far. At least 1 if anything is left."""
        at, size = self._position, 0
        if self._file and not is_compressed(self._path):
            size = os.fstat(self._file.fileno()).st_size
        return max((size - at.offset - self._partial_size) * at.line // max(at.offset, 1), self._is_behind(size))

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._begins, self._partial, self._partial_size = None, None, b"", 0

    @property
    def _position(self) -> FilePosition:
        """In the open file."""
        return self._begins or self._at

    def _is_behind(self, size: int) -> bool:
        is_unread = size > self._position.offset + self._partial_size
        return is_unread or (self.has_more and (self._file is None or self._path != self.live))

    def _read_bytes(self, file: IO[bytes]) -> bytes:
        size = self._position.skip_to - self._position.offset - self._partial_size if self.skipping else READ_BYTES
        if not is_compressed(self._path):
            return file.read(min(size, READ_BYTES))
        try:
            return bytes(file.read1(READ_BYTES))  # type: ignore[attr-defined]
        except Exception as error:  # noqa: BLE001 (Each decompressor has an error class of its own.)
            if time.time() - modified(self._path) < COMPRESSION_SECONDS:
                self.close()
            else:
                log.error(
                    "%s is damaged after line %d, and the rest is lost: %s", self._path, self._position.line, error
                )
                self._partial, self._partial_size = b"", 0
            return b""

    def _split(self, data: bytes) -> LineRun | None:
        """A line past the limit is cut just past it, so that the decoder rejects it."""
        read = self._position.offset + self._partial_size
        if self._position.head.size == read < HEAD_BYTES:
            head = self._position.head.extended(data[: HEAD_BYTES - read])
            if self._begins:
                self._begins = replace(self._begins, head=head)
            else:
                self._at = replace(self._at, head=head)
        *lines, rest = data.split(b"\n")
        if not lines:
            # After `copytruncate`, a writer that does not append leaves a hole of zeros at the file's start.
            self._partial = (self._partial + rest).lstrip(b"\0")[: MAX_LINE + 1]
            self._partial_size += len(rest)
            return None
        sizes = [len(line) + 1 for line in lines]
        lines[0], sizes[0] = (self._partial + lines[0]).lstrip(b"\0")[: MAX_LINE + 1], sizes[0] + self._partial_size
        run = self._run(lines, sizes)
        self._partial, self._partial_size = rest, len(rest)
        return run

    def _run(self, lines: list[bytes], sizes: list[int]) -> LineRun:
        assert self._file is not None
        written = modified(self._path) if is_compressed(self._path) else os.fstat(self._file.fileno()).st_mtime
        headers = sum(1 for _ in takewhile(self._is_header, lines)) if self._begins else 0
        first_line = self._position.first_line if self._position.line else Checksum.of(lines[0])
        start = replace(self._position, modified=written, first_line=first_line)
        run = LineRun(self._path, self._at, start, lines, sizes, headers)
        self._runs.append(run)
        if headers == len(lines):
            self._begins = run.position_after(len(lines))
        else:
            self._at, self._begins, self._rowless = run.position_after(len(lines)), None, set()
        self._partial, self._partial_size, self._replaced_since = b"", 0, None
        return run

    def _is_header(self, line: bytes) -> bool:
        """A comment, or the first line of the file before."""
        return line.startswith(b"#") or Checksum.of(line) == self._at.first_line

    def _was_truncated(self, file: IO[bytes]) -> bool:
        if is_compressed(self._path):
            return False
        at, size = self._position, os.fstat(file.fileno()).st_size
        return size < at.offset + self._partial_size or not at.head.ends(os.pread(file.fileno(), at.head.size, 0))

    def _is_complete(self, file: IO[bytes]) -> bool:
        """Whether the file has lost the live name, and its writer has had time to move on."""
        if is_compressed(self._path) or self._later:
            return True
        with suppress(FileNotFoundError):
            if os.path.samestat(self.live.stat(), os.fstat(file.fileno())):
                self._replaced_since = None
                return False
        self._replaced_since = self._replaced_since or time.monotonic()
        return time.monotonic() - self._replaced_since >= ROTATION_SECONDS

    def _search(self) -> None:
        """Most of Zeek's logs are missing for hours, and listing a large archive for them must not take up the loop."""
        began = time.monotonic()
        self._next_search = began + SEARCH_SECONDS
        if began >= self._next_listing or self.live.exists():
            self._resume()
            seconds = time.monotonic() - began
            self._next_listing = began + LISTING_PAUSE * max(seconds - QUICK_LISTING_SECONDS, 0)

    def _resume(self) -> None:
        """Go on in the file that was being read, which may have been renamed, copied or compressed since."""
        rotated = rotated_files(self.live)
        for path in self._candidates(rotated):
            if file := _open_at(path, self._at):
                self._file, self._path, self._replaced_since = file, path, None
                self._later = deque(self._after(path, rotated) or ())
                return
        if self._at.offset and not self._at.finished:
            log.warning(
                "%s was rotated away before it was read to its end. Any lines after %d are lost.",
                self.live,
                self._at.line,
            )
        self._at = replace(self._at, finished=True)
        self._open_next()

    def _candidates(self, rotated: list[RotatedFile]) -> Iterator[Path]:
        """A file that was only renamed has the same inode, whatever its name."""
        if self._at.offset:
            with suppress(OSError), os.scandir(self.live.parent) as entries:
                yield from [Path(entry.path) for entry in entries if entry.inode() == self._at.inode]
            yield self.live
            yield from (each.path for each in reversed(rotated))

    def _after(self, path: Path, rotated: list[RotatedFile]) -> list[RotatedFile] | None:
        """The rotated files after one of them."""
        for place, each in enumerate(rotated):
            if each.path == path:
                self._stamp = each.stamp
                return rotated[place + 1 :]
        return None

    def _open_next(self) -> bool:
        """Open the file that was written after the one at `_at`, if there is one yet."""
        if self._begins and self._file:
            self._rowless.add(_version(self._path if is_compressed(self._path) else self._file.fileno()))
        self.close()
        live = None
        if not (self._later and self._later[0].is_dated and self._later[0].path.exists()):
            with suppress(FileNotFoundError):  # Before the listing, so that a rotation between the two skips nothing.
                live = self.live.open("rb", buffering=0)
            self._later = deque(self._unread_files())
        while self._later:
            following = self._later.popleft()
            is_copy = following.stamp == self._stamp and _starts_with(following.path, self._at.head)
            is_read = (is_copy and self._at.head.size) or _version(following.path) in self._rowless
            if not is_read and (file := _open_at(following.path, FilePosition())):
                if live:
                    live.close()
                self._stamp = following.stamp
                self._begin(following.path, file)
                return True
        with suppress(FileNotFoundError):
            self._begin(self.live, live or self.live.open("rb", buffering=0))
        return self._file is not None

    def _unread_files(self) -> list[RotatedFile]:
        rotated = rotated_files(self.live)
        for each in reversed(rotated if self._at.offset else ()):
            if file := _open_at(each.path, self._at):
                file.close()
                return self._after(each.path, rotated) or []
        return [each for each in rotated if modified(each.path) > self._at.modified]

    def _begin(self, path: Path, file: IO[bytes], skip_to: int = 0) -> None:
        inode = _version(path if is_compressed(path) else file.fileno()).inode
        self._file, self._path, self._replaced_since = file, path, None
        self._begins = FilePosition(inode, skip_to=skip_to)


def _open_at(path: Path, position: FilePosition) -> IO[bytes] | None:
    """The file, ready to read from a position, if its first bytes and the last line before the position are those."""
    if not _starts_with(path, position.head):
        return None
    file, start = _open(path), max(position.offset - TAIL_BYTES - 1, 0)
    with suppress(Exception):  # Each decompressor has an error class of its own.
        if is_compressed(path):
            for skipped in range(0, start, READ_BYTES):
                file.read(min(READ_BYTES, start - skipped))
        else:
            file.seek(start)
        before = file.read(position.offset - start)
        if len(before) == position.offset - start and position.tail.ends(before.removesuffix(b"\n")):
            return file
    file.close()
    return None


def _starts_with(path: Path, head: Checksum) -> bool:
    try:
        with _open(path) as file:
            return head.ends(file.read(head.size))
    except PermissionError:
        raise
    except Exception:  # noqa: BLE001 (It is gone, or damaged. Each decompressor has an error class of its own.)
        return False


def _version(file: Path | int) -> FileVersion:
    with suppress(FileNotFoundError):
        status = os.stat(file)  # noqa: PTH116 (It may be a descriptor.)
        return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns)
    return FileVersion(0, 0, 0)


def _open(path: Path) -> IO[bytes]:
    return open_log(path) if is_compressed(path) else path.open("rb", buffering=0)
