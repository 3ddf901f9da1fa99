"""Files as the messages that sensors would send."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Strings, id_column, strings
from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Reject
from hullwatch.formats.decoders import decoder_for, others_in, rejects_in
from hullwatch.formats.files.file_reader import parse_files
from hullwatch.formats.json.encoding import encode
from hullwatch.formats.json.envelopes import Envelopes, flatten
from hullwatch.formats.json.json_records import values_of
from hullwatch.formats.registry import format_for
from hullwatch.formats.schema.fields import Fault, lacking, locate
from hullwatch.formats.schema.logs import find_logs
from hullwatch.formats.schema.rows import Parsed, Rows
from hullwatch.formats.tables.table import Table


@dataclass(frozen=True)
class Messages:
    file: str
    ids: Strings
    """For each message. One of another log has no id and no label."""
    labels: Strings
    values: dict[str, list[bytes | None]]
    """For each stream, its messages. Labels are not in them."""
    rejects: tuple[Reject, ...]
    passed_over: int
    signatures: tuple[tuple[str, str], ...]
    others: Counter[str]
    event_records: int
    notes: tuple[str, ...]


def messages_from(pipeline: Pipeline, paths: Sequence[str]) -> Iterator[Messages]:
    """Whole records go to the first site, with those of the other logs among them."""
    format = format_for(pipeline)
    streams = list(pipeline.streams)[: None if pipeline.records.joined else 1]
    logs = {stream: decoder_for(pipeline, stream).format.log for stream in streams}
    for name, parsed in parse_files(format, paths):
        rows, named = (
            parsed.rows(format.log),
            [(log, parsed.rows(log)) for log in format.event_logs if log in parsed.parts],
        )
        order = np.concatenate([*(each.places for _, each in named), rows.places]).argsort(kind="stable")
        sent = [message for log, records in named for message in encode(log.fields, records)]
        blanks, (others, event_records) = [""] * len(sent), others_in(format, parsed)
        yield Messages(
            name,
            strings([*blanks, *rows.columns[format.id].tolist()])[order],
            strings([*blanks, *format.labels(rows.columns)])[order],
            {stream: np.array(sent + encode(log.fields, rows), object)[order].tolist() for stream, log in logs.items()},
            rejects_in(parsed),
            parsed.remarks + others.total() - event_records,
            format.signatures(parsed),
            others,
            event_records,
            tuple(parsed.notes),
        )


def record_from(pipeline: Pipeline, id: str, record: dict[str, Any]) -> Batch:
    """One connection from a label message: a record as its sensor logs it, or else whole sensors' features by name.

    A record by itself has no traffic around it, so the sensors that need some have not reported.
    """
    format = format_for(pipeline)
    try:
        flat = flatten(record)
        timeless = [name for name, sensor in pipeline.sensors.items() if not format.trailing & {*sensor.numbers}]
        if timeless and find_logs([format.log], list(flat)):
            format = format_for(pipeline, timeless)
        else:
            format = Table(pipeline, _sensors_in(pipeline, list(flat)))
        reading = Envelopes(format).open(flat)
        if isinstance(reading, str) or reading.log is not format.log or reading.lines:
            raise Fault("malformed", "It is no connection's record.")
        parsed = Parsed(np.zeros(1, int), {format.log: [Rows.of(format.log, [values_of(reading)], [0])]})
    except Fault as fault:
        raise HullwatchError(f"The label's record: {fault.detail}") from None
    rows = format.connections(parsed) or format.flush()
    return replace(format.batch(rows), ids=id_column([id]))


def _sensors_in(pipeline: Pipeline, names: Sequence[str]) -> list[str]:
    given = {field.name for field in locate(Table(pipeline, pipeline.sensors).log.fields, names)}
    if sensors := [name for name, sensor in pipeline.sensors.items() if given & {*sensor.numbers, *sensor.categories}]:
        return sensors
    raise lacking(pipeline.numbers + pipeline.categories, "It")
