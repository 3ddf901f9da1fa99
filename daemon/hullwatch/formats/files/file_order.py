"""Read many files as the one stream that their sensor would have sent.

A look at its start tells whether a file holds connections, events or neither. Files that were found in folders are
merged by time, and so are Zeek's and Suricata's. Events are put among the connections, just ahead of their own.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePath

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Reject
from hullwatch.formats.files.file_parser import FileParser
from hullwatch.formats.files.sources import LogFile
from hullwatch.formats.schema.rows import Parsed, Rows
from hullwatch.formats.tables.table import Table

OVERLAP = 900.0
"""Seconds by which one file may run ahead of another. Rotated logs overlap by less, so they stay in their order."""
LEAD = 600.0
"""Seconds by which events run ahead of connections. A sensor writes a record at most this late."""
FAR = 7 * 86400.0
"""A time this far beyond the median of its block is taken to be wrong."""
MAX_OPEN = 64
MAX_EVENTS = 100_000
"""In one block."""
KEPT_LINES = 200_000

Part = tuple[str, Parsed, Floats]
"""A file's name, some of its lines, and the clock at each line of their block."""


@dataclass(frozen=True)
class SampledFile:
    file: LogFile
    first_time: float = np.inf
    whole: Parsed | None = None
    """A small file is parsed only once."""
    is_eve: bool = False


@dataclass
class SortedFiles:
    connections: list[SampledFile] = field(default_factory=list)
    ongoing: list[SampledFile] = field(default_factory=list)
    events: list[SampledFile] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)
    """For each file that is passed over, what it holds instead."""


def in_order(format: Table, files: Sequence[LogFile]) -> Iterator[tuple[str, Parsed]]:
    """Each block with its file's name."""
    if len(files) == 1 and not files[0].is_found:
        yield from ((files[0].name, parsed) for parsed in FileParser(format, files[0]).blocks())
        return
    found = _sort_files(format, files)
    if found.others:
        shown = ", ".join(f"{PurePath(name).name} ({kind})" for name, kind in list(found.others.items())[:3])
        note = f"Passed over {len(found.others):,} other file{'s, such as' if len(found.others) > 1 else ':'} {shown}."
        yield next(iter(found.others)), Parsed(np.zeros(0, int), notes=[note])
    events, latest = TimeMerge(format, found.events), LatestReports(format)
    for each in found.ongoing:
        yield from ((each.file.name, latest.keep(parsed)) for parsed in _blocks(format, each))
    has_both_sensors = len({each.is_eve for each in found.connections}) > 1
    for are_found, group in groupby(found.connections, lambda each: each.file.is_found or has_both_sensors):
        for merged in [list(group)] if are_found else ([each] for each in group):
            for name, parsed, clock in TimeMerge(format, merged).until(np.inf):
                latest.close(parsed)
                yield from _with_events(format, name, parsed, clock, events)
    for _, parts in events.rounds(np.inf):
        rest = Parsed(np.zeros(1, int))
        yield from _gather(format, parts, rest, lambda times: np.zeros(len(times), int))
        yield parts[0][0], rest
    if unclosed := latest.unclosed():
        yield found.ongoing[-1].file.name, unclosed


class FileCursor:
    """One file's blocks, to be taken up to a time."""

    def __init__(self, format: Table, sampled: SampledFile) -> None:
        self.name, self._format, self._blocks = sampled.file.name, format, _blocks(format, sampled)
        self.block: Parsed | None = None
        self._clock: Floats = np.array([-np.inf])
        self._first = 0
        self._advance()

    @property
    def time(self) -> float:
        return float(self._clock[self._first])

    @property
    def block_end(self) -> float:
        return float(self._clock[-1])

    def take(self, until: float) -> tuple[Parsed, Floats]:
        """The lines up to that time, and the clock at each line of their block."""
        assert self.block is not None
        block, clock, first = self.block, self._clock, self._first
        self._first = end = int(clock.searchsorted(until, "right"))
        # The rejects and the counts go with a block's first part.
        part = replace(block, parts={}) if first == 0 else Parsed(block.places)
        for log in block.parts:
            rows = block.rows(log)
            part.add(log, rows.take(slice(*rows.places.searchsorted([first, end]))))
        if end == len(clock):
            self._advance()
        return part, clock

    def _advance(self) -> None:
        self.block, self._first = next(self._blocks, None), 0
        if self.block is not None:
            self._clock = np.maximum(running_clock(_times(self._format, self.block)), self._clock[-1])


class TimeMerge:
    """Files in the order of their times. Those that overlap, as two sensors' logs do, take turns."""

    def __init__(self, format: Table, files: Iterable[SampledFile]) -> None:
        self._format, self._waiting = format, deque(sorted(files, key=lambda each: each.first_time))
        self._open: list[FileCursor] = []

    def until(self, time: float) -> Iterator[Part]:
        while True:
            self._open = sorted((each for each in self._open if each.block is not None), key=lambda each: each.time)
            next_file = self._waiting[0].first_time if self._waiting and len(self._open) < MAX_OPEN else np.inf
            cursor = self._open[0] if self._open and self._open[0].time <= time else None
            if cursor and cursor.time <= next_file + OVERLAP:
                limit = min([next_file, *(each.time for each in self._open[1:2])]) + OVERLAP
                yield cursor.name, *cursor.take(max(min(limit, time), cursor.time))
            elif self._waiting and len(self._open) < MAX_OPEN and next_file <= time:
                self._open.append(FileCursor(self._format, self._waiting.popleft()))
            else:
                return

    def rounds(self, time: float) -> Iterator[tuple[float, list[Part]]]:
        """All files' lines up to a time, and that time. A round ends where the first of their blocks does."""
        while True:
            self._open = [each for each in self._open if each.block is not None]
            end = min([time, *(each.block_end for each in self._open)])
            if self._waiting and len(self._open) < MAX_OPEN and self._waiting[0].first_time <= end:
                self._open.append(FileCursor(self._format, self._waiting.popleft()))
            elif due := [each for each in self._open if each.time <= end]:
                yield end, [(each.name, *each.take(end)) for each in due]
            else:
                return


class LatestReports:
    """The last report on each connection that the logs never show closed. The earlier ones are passed over."""

    def __init__(self, format: Table) -> None:
        self._format, self._rows, self._count = format, Rows.of(format.log), 0

    def keep(self, parsed: Parsed) -> Parsed:
        """Returns what is left of the block."""
        format, rows = self._format, parsed.rows(self._format.log)
        ongoing = format.are_ongoing(rows)
        self._count += int(ongoing.sum())
        reports = Rows.merge([self._rows, rows.take(ongoing).placed(parsed.places[rows.places[ongoing]])])
        newest_first = (-format.times(format.log, reports)).argsort(kind="stable")
        self._rows = reports.take(
            newest_first[np.unique(reports.columns[format.id][newest_first], return_index=True)[1]]
        )
        parsed.parts.pop(format.log, None)
        parsed.add(format.log, rows.take(~ongoing))
        return parsed

    def close(self, parsed: Parsed) -> None:
        if self._rows:
            closed = set(parsed.rows(self._format.log).columns[self._format.id].tolist())
            self._rows = self._rows.take(np.array([id not in closed for id in self._rows.columns[self._format.id]]))

    def unclosed(self) -> Parsed | None:
        if not self._count:
            return None
        rows = self._rows.take(self._format.times(self._format.log, self._rows).argsort(kind="stable"))
        parsed = Parsed(np.sort(rows.places))
        parsed.add(self._format.log, rows.placed(np.arange(len(rows))))
        parsed.others.update(["earlier reports on open connections"] * (self._count - len(rows)))
        return parsed


def running_clock(times: Floats) -> Floats:
    """The latest of a block's times so far, but for those that are far too late."""
    known = times[np.isfinite(times)]
    return np.maximum.accumulate(np.where(times > (np.median(known) + FAR if len(known) else np.inf), -np.inf, times))


def _sort_files(format: Table, files: Sequence[LogFile]) -> SortedFiles:
    found, unreadable, room = SortedFiles(), [], KEPT_LINES
    for file in files:
        if file.is_pipe:
            found.connections.append(SampledFile(file))
            continue
        try:
            sample, is_whole = FileParser(format, file).sample()
        except HullwatchError as error:
            unreadable.append((file, str(error).removeprefix(file.name).lstrip(":, ").partition(". ")[0].rstrip(".")))
            continue
        times = _times(format, sample)
        room -= len(sample.places) + 100 if is_whole else 0
        first_time = float(known.min()) if len(known := times[np.isfinite(times)]) else -np.inf
        flow_ids = sample.rows(format.log).columns.get("flow_id", np.zeros(0, "T"))
        is_eve = any(log.tag for log in sample.parts) or bool((flow_ids != "").any())
        sampled = SampledFile(file, first_time, sample if is_whole and room > 0 else None, is_eve)
        kinds = {log.name for log in sample.parts} or set(sample.others)
        if rows := sample.rows(format.log):
            (found.ongoing if format.are_ongoing(rows).all() else found.connections).append(sampled)
        elif not is_eve and len(kinds) == 1 and kinds <= {log.name for log in format.event_logs}:
            found.events.append(sampled)
        elif len(kinds) == 1 and not sample.parts and format.other_files:
            found.others[file.name] = next(iter(sample.others))
        else:
            found.connections.append(sampled)  # A mixed stream may have its first connection further on.
    # A file that is named like a log that is read, or by the user, was meant to be read: its fault is reported.
    stems = {_stem(each.file) for each in found.connections}
    for file, cause in unreadable:
        is_other = format.other_files and re.match(format.other_files, PurePath(file.name).name)
        if is_other or (file.is_found and _stem(file) not in stems):
            found.others[file.name] = "no log" if is_other else cause
        else:
            found.connections.append(SampledFile(file))
    order = {file: place for place, file in enumerate(files)}
    found.connections.sort(key=lambda each: order[each.file])
    return found


def _with_events(
    format: Table, name: str, parsed: Parsed, clock: Floats, events: TimeMerge
) -> Iterator[tuple[str, Parsed]]:
    """The block with the events that are due. It is cut where they grow many, so that memory stays bounded."""
    if rows := parsed.rows(format.log):
        first, last = rows.places[[0, -1]]

        def places_at(times: Floats) -> Ints:
            return clock.searchsorted(times - LEAD).clip(first, last)

        for time, parts in events.rounds(clock[last] + LEAD):
            yield from _gather(format, parts, parsed, places_at)
            if sum(len(each) for log in format.event_logs for each in parsed.parts.get(log, ())) > MAX_EVENTS:
                # No event that is still to come belongs before this line.
                (cut,), before, parsed = places_at(np.array([time])), parsed, Parsed(parsed.places)
                for log in list(before.parts):
                    held = before.rows(log)
                    is_before = held.places < cut if log is format.log else held.places <= cut
                    before.parts[log] = [held.take(is_before)]
                    parsed.add(log, held.take(~is_before))
                yield name, before
    yield name, parsed


def _gather(
    format: Table, parts: Sequence[Part], into: Parsed, places_at: Callable[[Floats], Ints]
) -> Iterator[tuple[str, Parsed]]:
    """Put events into a block, by their times. Gives the parts that must stay with their own file's line numbers."""
    for file, part, times in parts:
        if format.log in part.parts or part.rejects:
            yield file, part
            continue
        into.others += part.others
        into.remarks += part.remarks
        into.notes += part.notes
        for log in part.parts:
            into.add(log, part.rows(log).placed(places_at(times[part.rows(log).places])))


def _blocks(format: Table, sampled: SampledFile) -> Iterator[Parsed]:
    """A file in a folder that cannot be read costs only itself."""
    file = sampled.file
    try:
        yield from [sampled.whole] if sampled.whole else FileParser(format, file).blocks()
    except HullwatchError as error:
        if not file.is_found:
            raise
        line, detail = re.match(r"(?:, line (\d+))?: ?(.*)|", str(error).removeprefix(file.name)).groups()  # type: ignore[union-attr]
        yield Parsed(np.array([int(line or 1)]), rejects=[Reject(0, "malformed", detail or str(error), "")])


def _times(format: Table, parsed: Parsed) -> Floats:
    """For each line of a block. Minus infinity where it tells none."""
    times = np.full(max(len(parsed.places), 1), -np.inf)
    for log in parsed.parts:
        rows = parsed.rows(log)
        times[rows.places] = np.nan_to_num(format.times(log, rows), nan=-np.inf)
    return times


def _stem(file: LogFile) -> str:
    return re.split(r"[\d.]", PurePath(file.name).name)[0]
