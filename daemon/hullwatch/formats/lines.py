"""A file's lines, a chunk at a time, whether it is plain, gzip or standard input."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import IO, Any

from hullwatch.errors import HullwatchError
from hullwatch.formats.limits import MAX_CELL_LINES, MAX_LINE

CHUNK = 1 << 20
"""Characters. Row ids depend on it."""
GZIP = b"\x1f"
"""The first byte of a gzip file, and of no text."""


@dataclass(frozen=True)
class Chunk:
    first: int
    """The number of its first line."""
    lines: list[bytes]
    digest: str
    """Of the file's text up to the chunk's end."""

    def ids(self) -> list[bytes]:
        """An id for each line, the same on every reading and under any file name."""
        prefix = f"{self.digest}-%d".encode()
        return [prefix % number for number in range(self.first, self.first + len(self.lines))]


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def chunks(path: str) -> Iterator[Chunk]:
    first, digest = 1, sha256()
    try:
        with ExitStack() as opened:
            source: Any = _standard_input(opened) if path == "-" else opened.enter_context(Path(path).open("rb"))
            if source.peek(1).startswith(GZIP):
                source = opened.enter_context(gzip.open(source))
            file = io.TextIOWrapper(source, encoding="utf-8-sig", errors="surrogateescape")
            opened.callback(file.detach)
            while text := _whole_lines(file):
                data = text.encode(errors="surrogateescape")
                if first == 1 and b"\0" in data[:100]:
                    raise HullwatchError(f"{name_of(path)}: not UTF-8 text. Save it as UTF-8, plain or with gzip.")
                digest.update(data)
                yield Chunk(first, lines := data.splitlines(), digest.hexdigest()[:16])
                first += len(lines)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise HullwatchError(f"{name_of(path)}: the gzip file is damaged or cut short. Copy it again.") from None
    except OSError as error:
        raise HullwatchError(f"{name_of(path)}: {error.strerror or error}.") from None


def _standard_input(opened: ExitStack) -> IO[bytes]:
    """One that can peek, and that stays open."""
    stream: Any = sys.stdin.buffer
    reader = io.BufferedReader(stream)
    opened.callback(reader.detach)
    return reader


def _whole_lines(file: IO[str]) -> str:
    """About a chunk of text that ends with a line, and not inside a quoted cell."""
    parts = [file.read(CHUNK), _rest_of_line(file)]
    quotes = sum(part.count('"') for part in parts)
    while quotes % 2 and len(parts) < MAX_CELL_LINES and sum(map(len, parts)) < CHUNK + 2 * MAX_LINE:
        parts.append(_rest_of_line(file))
        quotes += parts[-1].count('"')
    return "".join(parts)


def _rest_of_line(file: IO[str]) -> str:
    """Of a line past the limit, only enough to have it refused."""
    line = rest = file.readline(MAX_LINE + 1)
    while rest and not rest.endswith("\n"):
        rest = file.readline(MAX_LINE)
    return line if len(line) <= MAX_LINE else line.rstrip("\n") + "\n"
