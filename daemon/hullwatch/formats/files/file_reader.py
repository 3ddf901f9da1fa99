"""Files, folders and archives in, batches out, through the same decoder as a stream."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.formats.bgp.mrt import is_mrt, read_mrt
from hullwatch.formats.decoded import Decoded
from hullwatch.formats.decoders import Decoder
from hullwatch.formats.files.file_order import in_order
from hullwatch.formats.files.file_parser import FileParser
from hullwatch.formats.files.sources import files_in
from hullwatch.formats.files.spans import in_spans
from hullwatch.formats.registry import format_for
from hullwatch.formats.schema.fields import Fault
from hullwatch.formats.schema.rows import Parsed, Rows, unset_column
from hullwatch.formats.suricata import EveFormat
from hullwatch.formats.tables.columns import wanted
from hullwatch.formats.tables.table import Table

BLOCKS_AHEAD = 2
DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def read_files(
    pipeline: Pipeline, paths: Sequence[str], site: str = "", *, windows: bool = True, threads: bool = True
) -> Iterator[tuple[str, Decoded]]:
    """Each block of records with its file's name. Traffic windows and names carry on from file to file.

    Without `windows`, flow formats give only ids, labels and flows. That is all that is needed where no model scores.
    """
    decoder, name = Decoder(format_for(pipeline, features=windows), site=site, lines=True), ""
    blocks = parse_files(decoder.format, paths)
    # A thread that waits on a pipe could not be stopped.
    threads = threads and all(Path(path).is_file() or Path(path).is_dir() for path in paths)
    for name, parsed in _read_ahead(blocks) if threads else blocks:
        yield from ((name, span) for span in in_spans(decoder.finish(parsed)))
    if (held := decoder.flush()).batch or held.events:
        yield name, held


def parse_files(format: Table, paths: Sequence[str]) -> Iterator[tuple[str, Parsed]]:
    """The files' input fields."""
    for are_dumps, group in groupby(map(str, paths), lambda path: _is_dump(format.pipeline, path)):
        if are_dumps:
            yield from _minutes(format, list(group))
        else:
            yield from in_order(format, [file for path in group for file in files_in(path)])


def describe(pipeline: Pipeline, path: str) -> str:
    """How the file's start is read."""
    if _is_dump(pipeline, path := str(path)):
        return "an MRT dump, read as one record a minute"
    if len(files := list(files_in(path))) != 1 or files[0].is_found:
        return f"{len(files):,} file{'s' * (len(files) != 1)}, read in time order"
    parser = FileParser(format := format_for(pipeline), files[0])
    if parser.is_parquet:
        return "a Parquet table"
    if not len(parser.sample()[0].places):
        return "an empty file"
    if (layout := parser.lines.text.headers.layout) is None:
        return "JSON"
    delimiter = DELIMITER_NAMES.get(layout.delimiter, repr(layout.delimiter))
    notes = [f"{len(layout.names)} columns parted by {delimiter}, with {layout.origin}"]
    try:
        logs = parser.lines.text.headers.logs_of(layout)
    except Fault as fault:
        return "; ".join([*notes, fault.detail])
    if not isinstance(logs, str):
        read = wanted(logs)
        unread = [name for at, name in enumerate(layout.names) if name and at not in read]
        has_ids = isinstance(format, EveFormat) or format.log.by_name[format.id] in logs[0].places
        absent = [format.id] * (logs[0].log is format.log and not has_ids)
        notes += [f"{what}: {', '.join(names)}" for what, names in (("not read", unread), ("absent", absent)) if names]
    return "; ".join(notes)


def _read_ahead(blocks: Iterator[tuple[str, Parsed]]) -> Iterator[tuple[str, Parsed]]:
    """Parse the next blocks while this one is used. Arrow and the decompressors leave the interpreter free."""
    with ThreadPoolExecutor(1, "read-ahead") as thread:
        coming = deque(thread.submit(next, blocks, None) for _ in range(BLOCKS_AHEAD))
        while block := coming.popleft().result():
            coming.append(thread.submit(next, blocks, None))
            yield block


def _is_dump(pipeline: Pipeline, path: str) -> bool:
    return pipeline.records.format == "bgp" and is_mrt(path)


def _minutes(format: Table, paths: Sequence[str]) -> Iterator[tuple[str, Parsed]]:
    name = paths[0] if len(paths) == 1 else f"{paths[0]} to {paths[-1]}"
    for decoded in read_mrt(format.pipeline, paths):
        batch = decoded.batch
        given = dict(zip(format.pipeline.numbers, batch.numbers.T, strict=True))
        given |= {"start": batch.flows.start, "end": batch.flows.end, "id": batch.ids}
        columns = {field.name: given.get(field.name, unset_column(field, len(batch))) for field in format.log.fields}
        parsed = Parsed(np.append(decoded.places, [reject.place for reject in decoded.rejects]).astype(int))
        parsed.add(format.log, Rows(columns, np.arange(len(batch))))
        parsed.rejects += (replace(each, place=at) for at, each in enumerate(decoded.rejects, len(batch)))
        yield name, parsed
