"""Files as the messages that sensors would send."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Strings, strings
from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Reject
from hullwatch.formats.decoders import Decoder, decoder_for
from hullwatch.formats.fields import Fault, Field, lacking, locate
from hullwatch.formats.file_reader import rows_in
from hullwatch.formats.json_records import JsonRecords, flatten
from hullwatch.formats.registry import format_for
from hullwatch.formats.rows import Columns
from hullwatch.formats.tables.table import Table


@dataclass(frozen=True)
class Messages:
    file: str
    ids: Strings
    labels: Strings
    values: dict[str, list[bytes | None]]
    """For each stream, a message for each connection. Labels are not in them."""
    rejects: tuple[Reject, ...]
    passed_over: int
    signatures: tuple[tuple[str, str], ...]


def messages_from(pipeline: Pipeline, paths: Sequence[str]) -> Iterator[Messages]:
    """Whole records go to the first site."""
    decoder = Decoder(format_for(pipeline), lines=True)
    streams = list(pipeline.streams)[: None if pipeline.records.joined else 1]
    formats = {stream: decoder_for(pipeline, stream).format for stream in streams}
    for name, rows, aside in rows_in(decoder, paths):
        yield Messages(
            name,
            rows.columns[decoder.format.id],
            decoder.format.labels(rows.columns),
            {stream: _encode(format, rows.columns) for stream, format in formats.items()},
            tuple(aside.rejects),
            aside.passed_over,
            tuple(aside.signatures),
        )


def _encode(format: Table, columns: Columns) -> list[bytes | None]:
    fields = [field for field in format.fields if field.name != format.pipeline.records.label]
    names = [field.name for field in fields]
    cells = zip(*(_cells(field, columns[field.name]) for field in fields), strict=True)
    return [msgspec.json.encode(dict(zip(names, row, strict=True))) for row in cells]


def _cells(field: Field, column: Any) -> Any:
    """Python values, with whole numbers written as such. msgspec writes NaN as null."""
    if field.dtype is object:
        return column.tolist()
    cells, whole = column.astype(object), (column == np.trunc(column)) & (np.abs(column) < 2**53)
    cells[whole] = column[whole].astype(bool if field.kind == "flag" else np.int64)
    return cells.tolist()


def record_from(pipeline: Pipeline, id: str, record: dict[str, Any]) -> Batch:
    """One connection from a label message: a record as its sensor logs it, or else whole sensors' features by name.

    A record by itself has no traffic around it, so the sensors that need some have not reported.
    """
    format = format_for(pipeline)
    try:
        flat = flatten(record)
        required = [field for field in format.fields if field.required]
        timeless = [name for name, sensor in pipeline.sensors.items() if not format.trailing & {*sensor.numbers}]
        if timeless and len(locate(required, list(flat))) == len(required):
            format = format_for(pipeline, timeless)
        else:
            format = Table(pipeline, _sensors_in(pipeline, list(flat)))
        reader = JsonRecords(format.fields)
        rows = reader.rows([reader.loose(flat)], np.zeros(1, int))
    except Fault as fault:
        raise HullwatchError(f"The label's record: {fault.detail}") from None
    return format.batch(rows.columns | {format.id: strings([id])})


def _sensors_in(pipeline: Pipeline, names: Sequence[str]) -> list[str]:
    given = {field.name for field in locate(Table(pipeline, pipeline.sensors).fields, names)}
    if sensors := [name for name, sensor in pipeline.sensors.items() if given & {*sensor.numbers, *sensor.categories}]:
        return sensors
    raise lacking(pipeline.numbers + pipeline.categories, "It")
