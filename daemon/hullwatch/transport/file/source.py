"""Followed logs in place of Kafka."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Decoded
from hullwatch.pace import Every
from hullwatch.store.database import Database
from hullwatch.store.journal import Chunk, FilePosition, Journal
from hullwatch.transport.file.follow import SEARCH_SECONDS, FollowedLog, LineRun
from hullwatch.transport.file.rotation import FOLDER_LOGS, logs_in, rotated_files
from hullwatch.transport.interfaces import Age, Delivery, Partition
from hullwatch.transport.merge import PartitionMerge, WriteOrder

PAST_LINES = 5000
"""In one delivery."""

logger = logging.getLogger(__name__)


class SiteProgress(NamedTuple):
    path: str
    moved: dict[Path, FilePosition]
    lines: Chunk | None


class FileProgress(NamedTuple):
    sites: list[SiteProgress]

    def store(self, db: Database) -> None:
        for site in self.sites:
            journal = Journal(db, site.path)
            for log, position in site.moved.items():
                journal.move(log, position)
            if site.lines:
                journal.append(site.lines)


class FollowedSite:
    """One file, or the logs of a sensor's folder merged by time."""

    def __init__(self, path: Path, pipeline: Pipeline, db: Database, *, from_now: bool) -> None:
        self.name, self._journal = str(path), Journal(db, str(path.absolute()))
        self._path, self._pipeline, self._search = path, pipeline, Every(SEARCH_SECONDS)
        self._unsaved: list[Sequence[bytes]] = []
        self._open(from_now=from_now)
        if path.is_dir() and not any(each.live.exists() or rotated_files(each.live) for each in self._logs[:1]):
            main = FOLDER_LOGS[pipeline.records.format][0]
            logger.warning(
                "%s has no %s log yet, nor has current/ or a dated folder in it. Waiting for one.", path, main
            )

    def _open(self, *, from_now: bool) -> None:
        path, pipeline = self._path, self._pipeline
        paths = logs_in(path, pipeline.records.format) if path.is_dir() else [path]
        self._saved = [self._journal.position(each) for each in paths]
        # Zeek makes a log anew only when it has a row for it, so the live file may be missing for a while.
        if not (path.is_dir() or path.is_file() or (not path.exists() and (self._saved[0] or rotated_files(path)))):
            raise HullwatchError(f"{path}: no such file to follow.")
        is_new = not any(self._saved[:1])
        self._logs = [
            FollowedLog(each, saved, rotated_too=is_new and path.is_dir(), from_now=is_new and from_now)
            for each, saved in zip(paths, self._saved, strict=True)
        ]
        headers = [line for line in self._journal.lines() if line.startswith(b"#")] if path.is_dir() else []
        self._merge = PartitionMerge(range(len(paths)), WriteOrder(pipeline, headers, lines=True), idle_wait=0)
        self._files = dict(enumerate(map(str, paths)))

    @property
    def has_more(self) -> bool:
        return any(log.has_more for log in self._logs) or bool(self._merge.waiting())

    def past(self) -> Iterator[Delivery]:
        """The lines before the last checkpoint."""
        lines = self._journal.lines()
        for first in range(0, len(lines), PAST_LINES):
            yield Delivery.of_past(self.name, self.name, lines[first : first + PAST_LINES], first)

    def read(self) -> Delivery | None:
        if not self._logs and self._search.due() and self._path.is_dir():
            self._open(from_now=False)  # All that appears is newer than the start.
        if (delivery := self._read_next()) is None:
            return None
        self._unsaved.append(delivery.values)
        return replace(delivery, files=dict(self._files))

    def keep(self, lines: Sequence[bytes]) -> None:
        """Put these lines in the journal in place of those that were read last."""
        if self._unsaved:
            self._unsaved[-1] = lines

    def unread_lines(self) -> int:
        return sum(log.unread_lines() + self._merge.buffered(number) for number, log in enumerate(self._logs))

    def progress(self) -> SiteProgress | None:
        positions = [log.position(self._merge.buffered(number)) for number, log in enumerate(self._logs)]
        moved = {log.live: at for log, at, was in zip(self._logs, positions, self._saved, strict=True) if at != was}
        lines, self._saved, self._unsaved = list(chain.from_iterable(self._unsaved)), list(positions), []
        return SiteProgress(self._journal.path, moved, Chunk.of(lines) if lines else None) if moved or lines else None

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def _read_next(self) -> Delivery | None:
        """What was written before a start `--from now` comes first. It only gives the headers and fills the windows."""
        logs = list(enumerate(self._logs))
        skipping = [(number, log) for number, log in logs if log.skipping]
        for number, log in skipping[-1:] or logs:
            if self._merge.needs_more(number) and (run := log.read()):
                if run.is_skipped:
                    return replace(self._delivery(number, run), age=Age.SCORED)
                self._merge.add(self._delivery(number, run), 0.0)
        return self._merge.release([number for number, log in logs if log.has_more], 0.0)

    def _delivery(self, number: int, run: LineRun) -> Delivery:
        self._files[number], count = str(run.path), len(run.lines)
        columns = np.full(count, number), np.array(run.numbers()), np.full(count, time.time())
        return Delivery(self.name, self.name, run.lines, run.keys(self._logs[number].live), *columns)


class FileSource:
    """Each path is a stream, named as it was given."""

    generation = 1
    epoch = lost = 0

    def __init__(self, paths: Sequence[Path], pipeline: Pipeline, db: Database, *, from_now: bool) -> None:
        sites = (FollowedSite(path, pipeline, db, from_now=from_now) for path in dict.fromkeys(paths))
        self._sites = {Partition(site.name, 0): site for site in sites}
        self._past = chain.from_iterable(site.past() for site in self._sites.values())
        self._paused: Collection[Partition] = ()
        self.caught_up: dict[str, float] = {}
        self.lag = {site.name: site.unread_lines() for site in self._sites.values()}

    def poll(self, timeout: float) -> list[Delivery]:
        if past := next(self._past, None):
            return [past]
        active = [site for partition, site in self._sites.items() if partition not in self._paused]
        deliveries = [delivery for site in active if (delivery := site.read())]
        self.lag = {site.name: site.unread_lines() for site in self._sites.values()}
        if not (deliveries or any(site.has_more for site in active)):
            time.sleep(timeout)
        return deliveries

    def partitions(self) -> Collection[Partition]:
        return self._sites.keys()

    def note(self, delivery: Delivery, decoded: Decoded) -> None:
        if decoded.lines_to_keep is not None:
            self._sites[Partition(delivery.stream, 0)].keep(decoded.lines_to_keep)

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused = partitions

    def progress(self, oldest_waiting: int | None) -> FileProgress | None:
        sites = [progress for site in self._sites.values() if (progress := site.progress())]
        return FileProgress(sites) if sites else None

    def saved(self, count: int, *, is_done: bool) -> None:
        """A file has no other reader."""

    def trouble(self) -> str | None:
        return None

    def close(self) -> None:
        for site in self._sites.values():
            site.close()
