"""One file's records as rows, a block at a time."""

from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import numpy as np

from hullwatch.data.arrays import Ints
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Reject
from hullwatch.formats.decoders import identify
from hullwatch.formats.files.sources import Chunk, Damaged, LogFile, chunks, is_parquet, parquet_tables
from hullwatch.formats.line_parser import LineParser
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.arrow_arrays import whole
from hullwatch.formats.schema.cells import Cells
from hullwatch.formats.schema.fields import Fault, lacking
from hullwatch.formats.schema.rows import Parsed
from hullwatch.formats.tables.columns import logs_in, read_columns, wanted
from hullwatch.formats.tables.table import Table
from hullwatch.text import counted

BLOCK_CHUNKS = 8
BLOCK_LINES = 200_000
"""Memory goes by lines as well as by bytes."""
PARQUET_ROWS = 1 << 15
SAMPLE = 1 << 18
"""Characters from a file's start that show what it holds."""


class FileParser:
    def __init__(self, format: Table, file: LogFile) -> None:
        self._format, self._file = format, file
        self.lines = LineParser(format, in_file=True)
        self._is_at_end = False
        self.is_parquet = not file.is_pipe and is_parquet(file)

    def sample(self) -> tuple[Parsed, bool]:
        """The first records only, and whether they are all."""
        first = next(self.blocks(SAMPLE, 1), Parsed(np.zeros(0, int)))
        return first, self._is_at_end

    def blocks(self, size: int = 0, count: int = BLOCK_CHUNKS) -> Iterator[Parsed]:
        """A file that starts with nothing but rejects is for another pipeline, and is refused whole."""
        format, name, headers, started = self._format, self._file.name, self.lines.text.headers, False
        holds_events = True
        for parsed in self._parquet() if self.is_parquet else self._text(size, count):
            holds_events = holds_events and bool(parsed.parts or started) and _are_events(format, parsed)
            if holds_events and self._format.event_logs:
                _pass_over_rejects(name, parsed)
            started = started or bool(parsed.parts or parsed.others)
            if not started and (rejects := [each for each in parsed.rejects if each.reason != "too_large"]):
                first = min(rejects, key=lambda reject: reject.place)
                raise HullwatchError(f"{name}, line {parsed.places[first.place]}: {first.detail}")
            if not started and headers.titles and not headers.layout:
                raise HullwatchError(f"{name}: {lacking(format.log.missing(()), 'The file').detail}")
            yield parsed

    def _text(self, size: int, count: int) -> Iterator[Parsed]:
        block: list[Chunk] = []
        last, damage = 0, None
        try:
            for chunk in chunks(self._file, size):
                block.append(chunk)
                self._is_at_end = chunk.is_last
                last = int(chunk.lines.places[-1]) if chunk.lines else last
                if len(block) == count or self._file.is_pipe or sum(len(each.lines) for each in block) > BLOCK_LINES:
                    yield self._parse(block)
                    block = []
        except Damaged as error:
            damage = Parsed(np.array([last + 1]), rejects=[Reject(0, "malformed", str(error), "")])
        if block:
            yield self._parse(block)
        if damage:
            yield damage

    def _parse(self, block: list[Chunk]) -> Parsed:
        lines = Lines.concatenate([chunk.lines for chunk in block])
        parsed = self.lines.read(lines)
        if (rows := parsed.rows(self._format.log)) and self._format.log.source_field:
            del parsed.parts[self._format.log]
            parsed.add(self._format.log, rows, PurePath(self._file.name).name)
        digests = np.repeat([chunk.digest for chunk in block], [len(chunk.lines) for chunk in block])
        identify(self._format, parsed, partial(_row_ids, digests, lines.places), lambda line: lines[line])
        return parsed

    def _parquet(self) -> Iterator[Parsed]:
        first, digest = 1, sha256()
        for table in parquet_tables(self._file, PARQUET_ROWS):
            for batch in table.to_batches():
                digest.update(batch.serialize())
            parsed = Parsed(np.arange(first, first := first + len(table)))
            try:
                self._read_table(table, parsed)
            except Fault as fault:
                raise HullwatchError(f"{self._file.name}: {fault.detail}") from None
            digests = np.full(len(table), digest.hexdigest()[:16])
            identify(self._format, parsed, partial(_row_ids, digests, parsed.places), lambda row: b"")
            yield parsed

    def _read_table(self, table: Any, parsed: Parsed) -> None:
        if isinstance(logs := logs_in(self._format, table.column_names), str):
            parsed.others[logs] += len(table)
        else:
            arrays = {at: whole(table.column(at)) for at in wanted(logs)}
            rows = np.arange(len(table))
            read_columns(self._format, logs, arrays, rows, partial(Cells, len(rows)), lambda row: b"", parsed)
            self._format.adopt(parsed)


def _are_events(format: Table, parsed: Parsed) -> bool:
    """Whether all that could be read is of logs that have files of their own, with no connections in them."""
    return all(log in format.event_logs and not log.tag for log in parsed.parts)


def _pass_over_rejects(name: str, parsed: Parsed) -> None:
    if parsed.rejects:
        first, count = min(parsed.rejects, key=lambda reject: reject.place), counted(len(parsed.rejects), "line")
        parsed.notes.append(f"{name}, line {parsed.places[first.place]}: {first.detail} Passed over {count}.")
        parsed.others["unreadable lines"] += len(parsed.rejects)
        parsed.rejects = []


def _row_ids(digests: Any, numbers: Ints, lines: Ints) -> list[str]:
    """An id for the row on each of these lines, the same on every reading and under any file name."""
    numbers = numbers[lines]
    ranks = np.arange(len(numbers)) - numbers.searchsorted(numbers)
    return [
        f"{digest}-{number}.{rank}" if rank else f"{digest}-{number}"
        for digest, number, rank in zip(digests[lines].tolist(), numbers.tolist(), ranks.tolist(), strict=True)
    ]
