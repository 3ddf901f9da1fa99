"""The plainest format: a record's fields are its features. The other formats build on it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any, ClassVar

import numpy as np

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.arrays import Bools, Floats, Ids, Strings, id_column
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.errors import HullwatchError
from hullwatch.features.names import Placed
from hullwatch.formats.events.event_log import EventLog
from hullwatch.formats.flow_columns import KINDS, flows_of, span_of
from hullwatch.formats.schema.fields import Field, Kind, plain
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Columns, Parsed, Rows

BINARY_LABEL = "label"
"""Beside a column of attack names that is blank for normal records, this one says which they are."""


class Table:
    id = "id"
    """The field that names a connection."""
    delimited_messages = ""
    """If a message may hold delimited lines instead of JSON, a pattern that each of them has."""
    other_files = ""
    """A pattern for the names of files that lie among the logs and hold no records."""
    trailing: frozenset[str] = frozenset()
    """The features that depend on earlier connections."""
    event_logs: tuple[EventLog, ...] = ()
    """The logs beside that of connections."""
    needs: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The fields behind each feature that is not a field itself."""

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        """A flow format may have no sensors, and then gives flows without features."""
        self.pipeline, self.sensors = pipeline, sensors
        features = [pipeline.sensors[name] for name in sensors]
        self.numbers = [name for sensor in features for name in sensor.numbers]
        self.categories = [name for sensor in features for name in sensor.categories]
        if misused := {self.id, pipeline.records.label} & {*self.numbers, *self.categories}:
            raise HullwatchError(f"{pipeline.name}: {min(misused)!r} cannot be a feature. Take it out of its sensor.")
        fields: dict[str, Field] = {}
        for field in (*self.inputs(), self.field(self.id, "id"), self.field(pipeline.records.label, "label")):
            fields.setdefault(field.name, field)
        if plain(pipeline.records.label) != BINARY_LABEL and BINARY_LABEL not in map(plain, fields):
            fields[BINARY_LABEL] = Field(BINARY_LABEL, "label")
        self.log = self.main_log(tuple(fields.values()))
        self.logs: tuple[Log, ...] = (self.log, *self.event_logs)

    def inputs(self) -> Iterable[Field]:
        yield from (self.field(name, "number", required=True) for name in self.numbers)
        yield from (self.field(name, "text", required=True) for name in self.categories)
        yield from (self.field(name, KINDS[detail]) for detail, name in self._context().items())

    def field(self, name: str, kind: Kind, *spellings: str, required: bool = False) -> Field:
        aliases = (alias for alias, meant in self.pipeline.records.aliases.items() if plain(meant) == plain(name))
        return Field(name, kind, required, (*aliases, *spellings))

    def main_log(self, fields: tuple[Field, ...]) -> Log:
        return Log("records", fields)

    def columns_of(self, cells: Sequence[str]) -> tuple[str, ...]:
        """The names for a row that has no header."""
        return self.pipeline.records.columns

    def other_kind(self, record: Mapping[str, Any]) -> str:
        """What a record with these dotted names is, if it is of another kind that may share the stream."""
        return ""

    def ids(self, columns: Columns) -> Ids:
        """A new array, which is empty where a record has no id."""
        ids = columns[self.id].copy()
        ids[(ids == "-") | (ids == "(empty)")] = ""
        return ids  # type: ignore[no-any-return]

    def derived_ids(self, columns: Columns) -> Ids:
        """For records that have no id of their own, and none from their place."""
        return id_column([""] * len(columns[self.id]))

    def labels(self, columns: Columns) -> Strings:
        labels: Strings = columns[self.pipeline.records.label].apply(
            lambda text: text if self.pipeline.is_label(text) else ""
        )
        if self.pipeline.records.label != BINARY_LABEL and BINARY_LABEL in self.log.by_name:
            says_normal = columns[BINARY_LABEL].apply(lambda text: self.pipeline.class_of(text) == NORMAL, bool)
            labels[says_normal & (labels == "")] = NORMAL
        return labels

    def signatures(self, parsed: Parsed) -> tuple[tuple[str, str], ...]:
        """The labels that the sensor's own alerts give."""
        return ()

    def adopt(self, parsed: Parsed) -> None:
        """Turn another sensor's records of connections into the format's own."""

    def connections(self, parsed: Parsed) -> Rows:
        """A row for each connection that is now whole. Call it once for all records, in their order."""
        return parsed.rows(self.log)

    def are_ongoing(self, rows: Rows) -> Bools:
        """The records that report on a connection that is still open."""
        return np.zeros(len(rows), bool)

    def flush(self, idle: float = inf) -> Rows:
        """The connections that `connections` held back, and that a stream so long idle will not add to."""
        return Rows.of(self.log)

    def details(self, columns: Columns) -> Columns:
        """What `flows_of` takes."""
        return {detail: columns[name] for detail, name in self._context().items()}

    def times(self, log: Log, rows: Rows) -> Floats:
        """When each record's subject ended, if it tells."""
        if log is not self.log:
            return span_of({"start": rows.columns[log.required[0].name]})[0] - log.ahead
        details = self.details(rows.columns)
        return np.fmax(*span_of(details)) if "start" in details else np.full(len(rows), np.nan)

    def write_times(self, log: Log, rows: Rows) -> Floats:
        """About when the sensor wrote each record."""
        return self.times(log, rows)

    def absent(self, rows: Rows) -> dict[str, Bools]:
        """For a field, the rows in which it is unknown and not merely unset."""
        return rows.absent

    def absent_fields(self, batch: Batch, rows: Rows) -> list[str]:
        """Those that the batch's absent features are made of."""
        return [] if batch.absent is None else list(self._absent_inputs(rows))

    def batch(self, rows: Rows) -> Batch:
        """The connections, each by itself."""
        return self.assemble(rows, rows.columns, flows_of(len(rows), self.details(rows.columns)))

    def in_traffic(self, batch: Batch, rows: Rows, records: Sequence[Placed]) -> Batch:
        """The connections with what depends on earlier records. Call it once for each, in order."""
        return batch

    def assemble(self, rows: Rows, features: Columns, flows: Flows) -> Batch:
        """A batch of the named columns. A feature that is not among them stays unset."""
        pipeline, count = self.pipeline, len(rows)
        number_names, category_names = (pipeline.numbers, pipeline.categories) if self.sensors else ((), ())
        numbers = np.full((count, len(number_names)), np.nan)
        for column, name in enumerate(number_names):
            if name in features and name in self.numbers:
                numbers[:, column] = features[name]
        unset = Categorical.full(count)
        given = [features[name] if name in self.categories else unset for name in category_names]
        categories = Categorical.stack(count, given)
        if (absent := self._absent_features(rows)) is not None:
            numbers[absent[:, : len(number_names)]] = np.nan
            categories.codes[absent[:, len(number_names) :]] = 0
        reported = np.array([[name in self.sensors for name in pipeline.sensors]]).repeat(count, axis=0)
        return Batch(rows.columns[self.id], numbers, categories, reported, flows, absent)

    def _absent_inputs(self, rows: Rows) -> dict[str, Bools]:
        absent = self.absent(rows) if self.sensors else {}
        return {name: absent[name] for name in self._needed if name in absent and absent[name].any()}

    @cached_property
    def _needed(self) -> list[str]:
        needed = {field for name in (*self.numbers, *self.categories) for field in self.needs.get(name, (name,))}
        return [name for name in self.log.by_name if name in needed]

    def _absent_features(self, rows: Rows) -> Bools | None:
        if not (absent := self._absent_inputs(rows)):
            return None
        names = self.pipeline.numbers + self.pipeline.categories
        features = np.zeros((len(rows), len(names)), bool)
        for name in (*self.numbers, *self.categories):
            for field in absent.keys() & self.needs.get(name, (name,)):
                features[:, names.index(name)] |= absent[field]
        return features

    def _context(self) -> dict[str, str]:
        """The field behind each detail, but for the features of sensors that report elsewhere."""
        elsewhere = {*self.pipeline.numbers, *self.pipeline.categories} - {*self.numbers, *self.categories}
        context = self.pipeline.records.context.items()
        return {detail: name for detail, name in context if name not in elsewhere}
