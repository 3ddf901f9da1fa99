"""Verdicts as JSON Lines on standard output, whose reader may be slow."""

import logging
import os
import select
import stat
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from hullwatch.errors import explained
from hullwatch.transport.file.incident_file import append_incidents
from hullwatch.transport.interfaces import Rejected

log = logging.getLogger(__name__)


class FileSink:
    """Writes to the descriptor itself, since an unbuffered Python stream hides a write that a signal cuts short.

    A pipe gets whole lines in writes of at most `PIPE_BUF` bytes. Those never block once it is writable, and a kill
    cannot tear them.
    """

    stall = "nothing reads the verdicts from standard output"

    def __init__(self, descriptor: int, incidents: Path | None = None) -> None:
        self._descriptor, self._incidents, self._lines = descriptor, incidents, deque[bytes]()
        status = os.fstat(descriptor)
        self._write_bytes = 1 << 20 if stat.S_ISREG(status.st_mode) else select.PIPE_BUF
        if stat.S_ISREG(status.st_mode) and status.st_size and not _ends_line(descriptor):
            self._lines.append(b"\n")

    def publish(self, ids: Sequence[str], documents: Sequence[bytes]) -> None:
        self._lines.extend(document + b"\n" for document in documents)
        self.delivered(0)

    def publish_incidents(self, ids: Sequence[str], documents: Sequence[bytes]) -> None:
        """Standard output is for verdicts alone."""
        if self._incidents:
            append_incidents(self._incidents, documents)

    def reject(self, rejected: Sequence[Rejected]) -> None:
        for each in rejected:
            log.warning("%s, line %d: %s", each.topic, each.offset, each.detail)

    def delivered(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._lines and select.select((), [self._descriptor], (), max(deadline - time.monotonic(), 0))[1]:
            self._write()
            if timeout and time.monotonic() > deadline:
                break
        return not self._lines

    def backlog(self) -> int:
        return len(self._lines)

    def _write(self) -> None:
        lines, written = [self._lines.popleft()], 0
        size = len(lines[0])
        while self._lines and (size := size + len(self._lines[0])) <= self._write_bytes:
            lines.append(self._lines.popleft())
        data = b"".join(lines)
        with explained("standard output"), suppress(BlockingIOError):
            written = os.write(self._descriptor, data[: self._write_bytes])
        if written < len(data):
            self._lines.appendleft(data[written:])


def write_lines(output: BinaryIO, lines: Sequence[bytes]) -> None:
    """For commands, which may block. An unbuffered stream may take only a part of each write."""
    data = memoryview(b"\n".join((*lines, b"")))
    while data:
        data = data[output.write(data) :]
    output.flush()


def _ends_line(descriptor: int) -> bool:
    """A kill or a full disk may have cut the file's last line short, and the next verdict must not continue it."""
    with suppress(OSError), Path(f"/proc/self/fd/{descriptor}").open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) == b"\n"
    return True
