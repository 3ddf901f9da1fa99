"""The files behind a path, and their text. Libraries undo compression and open archives; nothing is written."""

import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from xopen import xopen

from hullwatch.errors import HullwatchError
from hullwatch.formats.json.json_splitter import FOLDED, JsonSplitter
from hullwatch.formats.limits import FREE_EXPANSION, MAX_CELL_LINES, MAX_EXPANSION, MAX_LINE, MAX_MEMBERS
from hullwatch.formats.lines import Lines

CHUNK = 1 << 20
"""Characters. Row ids depend on it."""
KEPT_MEMBERS = 1 << 27
"""Bytes of a tar file's members that are kept from the pass that lists them. The others take a pass each."""
PARQUET = b"PAR1"
UTF_16 = (b"\xff\xfe", b"\xfe\xff")
PACKET_CAPTURES = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n")
"""How pcap files begin, in either byte order and with micro- or nanoseconds, and pcapng files."""
NFCAPD = b"\x0c\xa5"
MANY_LINES = 50_000
"""In a chunk. So many are too short for records."""

Opener = Callable[[], AbstractContextManager[Any]]


class Damaged(HullwatchError):
    """A file that can be read up to some point, and no further."""


@dataclass(frozen=True, eq=False)
class LogFile:
    name: str
    open: Opener
    """Gives its bytes as they are stored."""
    is_found: bool = False
    """Whether it was found in a folder or an archive, and not named by the user."""
    is_pipe: bool = False
    """Whether it can be read only once."""


@dataclass(frozen=True)
class Chunk:
    lines: Lines
    """Placed by their numbers."""
    digest: str
    """Of the file's text up to the chunk's end."""
    is_last: bool = False
    """Whether nothing follows it, not even a fault. It may be unset when that is not yet known."""


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def files_in(path: str, *, is_found: bool = False) -> Iterator[LogFile]:
    """The file itself, or the files of a folder, its subfolders and its archives. Hidden ones are left out."""
    with _explained(name_of(path)):
        if path == "-":
            yield LogFile(name_of(path), lambda: nullcontext(sys.stdin.buffer), is_pipe=True)
        elif Path(path).is_dir():
            for file in _walk(path):
                try:
                    yield from files_in(file, is_found=True)
                except HullwatchError:
                    yield LogFile(file, partial(Path(file).open, "rb"), is_found=True)
        elif not Path(path).is_file():
            yield LogFile(path, partial(Path(path).open, "rb"), is_pipe=True)
        else:
            yield from _members(path) or [LogFile(path, partial(Path(path).open, "rb"), is_found)]


def open_log(path: str | Path) -> IO[bytes]:
    """A file's bytes, whatever its compression."""
    return xopen(path, "rb", threads=0)


@contextmanager
def unpacked(file: LogFile) -> Iterator["Unpacked"]:
    with _explained(file.name), file.open() as stored:
        buffered = io.BufferedReader(packed := Metered(stored), 1 << 16)
        with xopen(buffered, "rb", threads=0) as stream:
            # The faster gzip readers that xopen prefers lose their last block when a file is cut short.
            yield Unpacked(gzip.GzipFile(fileobj=buffered) if isinstance(stream, gzip.GzipFile) else stream, packed)


def is_parquet(file: LogFile) -> bool:
    with _explained(file.name), file.open() as stored:
        return not file.is_pipe and bool(stored.read(len(PARQUET)) == PARQUET)


def parquet_tables(file: LogFile, rows: int) -> Iterator[Any]:
    """Arrow tables of so many rows, in which nested columns have dotted names."""
    from pyarrow.parquet import ParquetFile

    try:
        with file.open() as stored:
            for batch in ParquetFile(stored).iter_batches(rows, use_threads=False):
                table = pa.Table.from_batches([batch])
                table.validate(full=True)
                while any(pa.types.is_struct(kind) for kind in table.schema.types):
                    table = table.flatten()
                yield table
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise HullwatchError(f"{file.name}: the Parquet file cannot be read: {cause}") from None


def chunks(file: LogFile, size: int = 0) -> Iterator[Chunk]:
    """Whole lines, about `size` characters at a time. After the last ones that can be read, it may raise `Damaged`."""
    first, digest = 1, sha256()
    with unpacked(file) as stream:
        buffered = io.BufferedReader(stream, 1 << 16)
        # After `copytruncate`, a writer that does not append leaves a hole at the file's start.
        while hole := len(start := buffered.peek(1)) - len(start.lstrip(b"\0")):
            buffered.read(hole)
        refuse_captures(file.name, start)
        if b"\0" in start[:100]:
            found = (
                "UTF-16, not UTF-8 text"
                if start.startswith(UTF_16) or not start[1:9:2].strip(b"\0")
                else "not UTF-8 text"
            )
            raise HullwatchError(f"{file.name}: {found}. Save or export it as UTF-8.")
        text = io.TextIOWrapper(buffered, encoding="utf-8-sig", errors="surrogateescape")
        splitter = JsonSplitter() if FOLDED.match(start.removeprefix(b"\xef\xbb\xbf")) else None
        while piece := text.read(size or CHUNK) if splitter else _whole_lines(text, size or CHUNK):
            digest.update(data := piece.encode(errors="surrogateescape"))
            if splitter:
                lines, first = _objects(splitter.feed(piece), first), first + piece.count("\n")
            else:
                # What a damaged file has of its last line could pass for a record with a shorter value.
                ending = b"" if stream.fault or data.endswith(b"\n") else b"\n"
                lines = Lines.split(data[: data.rfind(b"\n") + 1] if stream.fault else data + ending, first)
                first += len(lines)
                if len(lines) > MANY_LINES:
                    lines = lines.take(lines.lengths > 0)
                    lines = lines.take(~lines.match(r"^[\s,;|]*$"))
            yield Chunk(lines, digest.hexdigest()[:16], len(piece) < size and not (splitter or stream.fault))
        if splitter and (rest := splitter.feed("", last=True)):
            yield Chunk(_objects(rest, first), digest.hexdigest()[:16])
    if stream.fault:
        raise Damaged(stream.fault)


def refuse_captures(name: str, start: bytes) -> None:
    """`start` is the file's first bytes."""
    if start.startswith(PACKET_CAPTURES) and b"\0" in start[:100]:
        raise HullwatchError(
            f"{name}: a packet capture, so run `zeek -C -r FILE` or `suricata -k none -r FILE -l .` on it in an empty"
            " folder, and give that folder to the zeek or the suricata pipeline."
        )
    if start.startswith(NFCAPD):
        raise HullwatchError(
            f"{name}: nfcapd's own format, so run `TZ=UTC nfdump -r FILE -o json | hullwatch hunt netflow -`."
        )


def lines_in(path: str, most_bytes: float = float("inf")) -> Iterator[tuple[int, bytes]]:
    """The numbered lines of a file, which may be the only one in an archive, as UTF-8."""
    if len(files := list(files_in(path))) > 1:
        raise HullwatchError(f"{path}: it holds {len(files):,} files. Name one.")
    for file in files:
        try:
            for chunk in chunks(file):
                yield from ((number, line.decode(errors="replace").encode()) for number, line in chunk.lines)
                if (most_bytes := most_bytes - len(chunk.lines.data)) <= 0:
                    return
        except Damaged as error:
            raise HullwatchError(f"{file.name}: {error}") from None


class Metered(io.RawIOBase):
    """Counts the bytes that are read. It has no name, so their content alone says how they are compressed."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.count = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.count += (count := int(self._stream.readinto(buffer)))
        return count


class Unpacked(io.RawIOBase):
    """Ends where the data is damaged or passes the limit of expansion, and keeps the cause."""

    def __init__(self, stream: Any, packed: Metered) -> None:
        self._stream, self._packed, self._count, self.fault = stream, packed, 0, ""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.fault and self._count > FREE_EXPANSION + MAX_EXPANSION * self._packed.count:
            self.fault = f"The file unpacks to more than {MAX_EXPANSION} times its size. Unpack it yourself to read on."
        try:
            count = 0 if self.fault else int(self._stream.readinto1(buffer))
        except Exception as error:  # noqa: BLE001 (Each decompressor has an error class of its own.)
            count, self.fault = 0, f"The file is damaged or cut short here ({error}). Copy it again to read the rest."
        self._count += count
        return count


def _walk(folder: str) -> Iterator[str]:
    """Links are followed, as Zeek's `current` is one, but no file or folder is taken twice."""
    seen: set[Path] = set()
    for root, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        for entries in (folders, names):
            paths = {Path(root, name).resolve(): name for name in sorted(entries) if not name.startswith(".")}
            entries[:] = [name for path, name in paths.items() if path not in seen]
            seen.update(paths)
        yield from (str(Path(root, name)) for name in names if Path(root, name).is_file())


def _raise(error: OSError) -> None:
    raise error


def _members(path: str) -> list[LogFile]:
    """None, unless the file is an archive."""
    members: list[tuple[str, Opener]] = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        if sum(entry.file_size for entry in entries) > FREE_EXPANSION + MAX_EXPANSION * Path(path).stat().st_size:
            raise HullwatchError(f"{path}: it unpacks to more than {MAX_EXPANSION} times its size. Unpack it yourself.")
        members = [(entry.filename, partial(_zip_member, path, entry)) for entry in entries]
    else:
        members = list(islice(_tar_members(path), MAX_MEMBERS + 1))
    if len(members) > MAX_MEMBERS:
        raise HullwatchError(f"{path}: more than the limit of {MAX_MEMBERS:,} files. Unpack it yourself.")
    members = [(name, opener) for name, opener in members if not Path(name).name.startswith(".")]
    return [LogFile(f"{path}/{name}", opener, len(members) > 1) for name, opener in sorted(members, key=lambda m: m[0])]


@contextmanager
def _zip_member(path: str, entry: zipfile.ZipInfo) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive, archive.open(entry) as member:
        yield member


@contextmanager
def _tar(path: str) -> Iterator[tarfile.TarFile | None]:
    with unpacked(LogFile(path, partial(Path(path).open, "rb"))) as stream, ExitStack() as opened:
        try:
            archive = opened.enter_context(tarfile.open(fileobj=io.BufferedReader(stream), mode="r|"))
        except tarfile.TarError:
            archive = None
        yield archive
        if archive and stream.fault:
            raise HullwatchError(f"{path}: {stream.fault}")


def _tar_members(path: str) -> Iterator[tuple[str, Opener]]:
    room = KEPT_MEMBERS
    with _tar(path) as archive:
        for number, entry in enumerate(archive or ()):
            if entry.isfile() and not entry.issparse() and entry.size <= room:
                room -= entry.size
                yield entry.name, partial(io.BytesIO, archive.extractfile(entry).read())  # type: ignore[union-attr]
            elif entry.isfile() and not entry.issparse():
                yield entry.name, partial(_tar_member, path, number)


@contextmanager
def _tar_member(path: str, number: int) -> Iterator[Any]:
    with _tar(path) as archive:
        assert archive is not None
        yield archive.extractfile(next(islice(archive, number, None)))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HullwatchError(f"{error.filename or name}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise HullwatchError(f"{name}: the archive cannot be read ({error}). Copy it again, or unpack it.") from None


def _objects(objects: list[tuple[int, bytes]], first: int) -> Lines:
    return Lines.of([text for _, text in objects], [first + line for line, _ in objects])


def _whole_lines(file: IO[str], size: int) -> str:
    """About so much text that ends with a line, and not inside a quoted cell."""
    parts = [file.read(size), _rest_of_line(file)]
    quotes = sum(map(_quotes, parts))
    while quotes % 2 and len(parts) < MAX_CELL_LINES and sum(map(len, parts)) < size + 2 * MAX_LINE:
        parts.append(_rest_of_line(file))
        quotes += _quotes(parts[-1])
    return "".join(parts)


def _quotes(text: str) -> int:
    """Several times quicker than `str.count`."""
    data = text.encode(errors="surrogateescape") if '"' in text else b""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord('"')))


def _rest_of_line(file: IO[str]) -> str:
    """Of a line past the limit, only enough to have it refused."""
    line = rest = file.readline(MAX_LINE + 1)
    while rest and not rest.endswith("\n"):
        rest = file.readline(MAX_LINE)
    return line if len(line) <= MAX_LINE else line.rstrip("\n") + "\n"
