"""Files as the messages that sensors would send, and the record that a label message may carry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hullwatch.arrays import Strings, strings
from hullwatch.errors import HullwatchError
from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.batch import Batch
from hullwatch.records.decoded import Reject
from hullwatch.records.decoders import Decoder, decoder_for
from hullwatch.records.fields import Fault, Field, locate
from hullwatch.records.files import rows_in
from hullwatch.records.formats import format_for
from hullwatch.records.rows import Columns
from hullwatch.records.table import Table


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
    """One connection from its features by name. A sensor none of whose features is given has not reported."""
    table = Table(pipeline, tuple(pipeline.sensors))
    features = {*pipeline.numbers, *pipeline.categories}
    values = list(record.values())
    found = locate([field for field in table.fields if field.name in features], list(record))
    try:
        given = {field.name: field.read(values[places[0]]) for field, places in found.items()}
    except Fault as fault:
        raise HullwatchError(f"The label's record: {fault.detail}") from None
    if not given:
        raise HullwatchError(f"The label's record has none of the features of {pipeline.name}. Give them by name.")
    batch = table.assemble(
        {name: np.array([value], object) for name, value in given.items()} | {"id": strings([id])}, {}
    )
    batch.reported[:] = [any(name in given for name in s.numbers + s.categories) for s in pipeline.sensors.values()]
    return batch
