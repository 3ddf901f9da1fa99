"""Files in, batches out, through the same decoder as a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.formats.bgp.mrt import is_mrt, read_mrt
from hullwatch.formats.decoded import Decoded
from hullwatch.formats.decoders import Decoder
from hullwatch.formats.fields import lacking, locate
from hullwatch.formats.lines import chunks, name_of
from hullwatch.formats.registry import format_for
from hullwatch.formats.rows import Aside, Rows
from hullwatch.formats.tables.table import Table

DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def read_files(pipeline: Pipeline, paths: Sequence[str], site: str = "") -> Iterator[tuple[str, Decoded]]:
    """Each file's name with each of its chunks. Traffic windows carry on from file to file."""
    decoder = Decoder(format_for(pipeline), site=site, lines=True)
    for name, rows, aside in rows_in(decoder, paths):
        yield name, decoder.finish(rows, aside)


def rows_in(decoder: Decoder, paths: Sequence[str]) -> Iterator[tuple[str, Rows, Aside]]:
    """The files' input fields, placed by line number."""
    for are_dumps, group in groupby(map(str, paths), lambda path: _is_dump(decoder.format.pipeline, path)):
        if are_dumps:
            yield from _minutes(decoder.format, list(group))
        else:
            for path in group:
                yield from _lines(decoder, path)


def describe(pipeline: Pipeline, path: str) -> str:
    """How the file's start is read."""
    if _is_dump(pipeline, path):
        return "an MRT dump, read as one record a minute"
    decoder = Decoder(format_for(pipeline), lines=True)
    if next(_lines(decoder, path), None) is None:
        return "an empty file"
    if (layout := decoder.text.headers.layout) is None:
        return "JSON, one record a line"
    found = locate(decoder.format.fields, layout.names)
    read = {at for places in found.values() for at in places}
    unread = [name for at, name in enumerate(layout.names) if name and at not in read]
    absent = [field.name for field in decoder.format.fields if field not in found]
    delimiter = DELIMITER_NAMES.get(layout.delimiter, repr(layout.delimiter))
    notes = [f"{what}: {', '.join(names)}" for what, names in (("not read", unread), ("absent", absent)) if names]
    return "; ".join([f"{len(layout.names)} columns parted by {delimiter}, with {layout.origin}", *notes])


def _lines(decoder: Decoder, path: str) -> Iterator[tuple[str, Rows, Aside]]:
    """A file that starts with nothing but rejects is for another pipeline, and is refused whole."""
    name, headers, started = name_of(path), decoder.text.headers, False
    decoder.next_file()
    for chunk in chunks(path):
        rows, aside = decoder.read(chunk.lines, chunk.ids())
        aside.rejects = [replace(reject, place=reject.place + chunk.first) for reject in aside.rejects]
        started = started or len(rows.places) > 0
        if not started and aside.rejects:
            raise HullwatchError(f"{name}, line {aside.rejects[0].place}: {aside.rejects[0].detail}")
        if not started and headers.titles and not headers.layout:
            raise HullwatchError(f"{name}: {lacking(headers.missing(()), 'The file').detail}")
        yield name, Rows(rows.columns, rows.places + chunk.first), aside


def _is_dump(pipeline: Pipeline, path: str) -> bool:
    return pipeline.records.format == "bgp" and is_mrt(path)


def _minutes(format: Table, paths: Sequence[str]) -> Iterator[tuple[str, Rows, Aside]]:
    name = paths[0] if len(paths) == 1 else f"{paths[0]} to {paths[-1]}"
    for decoded in read_mrt(format.pipeline, paths):
        batch = decoded.batch
        given = dict(zip(format.pipeline.numbers, batch.numbers.T, strict=True)) | {
            "start": batch.flows.start,
            "end": batch.flows.end,
            "id": batch.ids.astype(object),
        }
        columns = {field.name: given.get(field.name, np.full(len(batch), "", object)) for field in format.fields}
        yield name, Rows(columns, decoded.places), Aside(list(decoded.rejects))
