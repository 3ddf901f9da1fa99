"""Followed logs in place of Kafka."""

import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path

from hullwatch.formats.decoded import Decoded
from hullwatch.store.database import Database
from hullwatch.store.journal import Journal
from hullwatch.transport.file.follow import FollowedFile
from hullwatch.transport.interfaces import Delivery, Partition


class FileSource:
    """Each file is a site, named by its path as given."""

    generation = 1
    epoch = lost = 0

    def __init__(self, paths: Sequence[Path], db: Database, *, from_now: bool) -> None:
        self._files = {
            (part := Partition(str(path), 0)): FollowedFile(
                path, part, Journal(db, str(path.absolute())), from_now=from_now
            )
            for path in dict.fromkeys(paths)
        }
        self.origins: Mapping[str, str] = {str(path): str(path) for path in paths}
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

    def partitions(self) -> Collection[Partition]:
        return self._files.keys()

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        """A file is never shared, and its journal counts lines."""

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused = partitions

    def save(self, oldest_waiting: int | None) -> None:
        for file in self._files.values():
            file.save()

    def commit(self) -> None:
        """A file has no other reader."""

    def trouble(self) -> str | None:
        return None

    def close(self) -> None:
        for file in self._files.values():
            file.close()
