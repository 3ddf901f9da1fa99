"""Files in place of Kafka: followed logs in, JSON Lines out."""

import logging
import time
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from hullwatch.formats.decoded import Decoded
from hullwatch.store.database import Database
from hullwatch.store.journal import Journal
from hullwatch.transport.file.follow import FollowedFile
from hullwatch.transport.interfaces import Commit, Delivery, Partition, Rejected

log = logging.getLogger(__name__)


class FileSource:
    """Each file is a site, named by its path as given."""

    session = 1
    turn = lost = 0

    def __init__(self, paths: Sequence[Path], db: Database, *, from_now: bool) -> None:
        self._files = {
            (part := Partition(str(path), 0)): FollowedFile(
                path, part, Journal(db, str(path.absolute())), from_now=from_now
            )
            for path in dict.fromkeys(paths)
        }
        self._past = chain.from_iterable(file.past() for file in self._files.values())
        self._paused: Collection[Partition] = ()
        self.caught_up: dict[str, float] = {}
        self.lag: dict[str, int] = {}

    def poll(self, timeout: float) -> list[Delivery]:
        if past := next(self._past, None):
            return [past]
        read = [found for part, file in self._files.items() if part not in self._paused and (found := file.read())]
        self.lag = {part.stream: file.unread_lines() for part, file in self._files.items()}
        if not read:
            time.sleep(timeout)
        return read

    def parts(self) -> Collection[Partition]:
        return self._files.keys()

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        """A file is never shared, and its journal counts lines."""

    def pause(self, parts: Collection[Partition]) -> None:
        self._paused = parts

    def mark(self, oldest_waiting: int | None) -> Commit:
        commits = [file.mark() for file in self._files.values()]

        def commit() -> None:
            for each in commits:
                each()

        return commit

    def trouble(self) -> str | None:
        return None

    def close(self) -> None:
        for file in self._files.values():
            file.close()


class FileSink:
    def __init__(self, output: BinaryIO) -> None:
        self._output = output

    def publish(self, ids: Sequence[str], documents: Sequence[bytes]) -> None:
        self._output.write(b"\n".join((*documents, b"")))
        self._output.flush()

    def reject(self, rejected: Sequence[Rejected]) -> None:
        for each in rejected:
            log.warning("%s, line %d: %s", each.topic, each.offset, each.detail)

    def delivered(self, timeout: float) -> bool:
        return True

    def backlog(self) -> int:
        return 0
