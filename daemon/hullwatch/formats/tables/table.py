"""The plainest format: a record's fields are its features. The other formats build on it."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Strings, id_column
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.errors import HullwatchError
from hullwatch.formats.context import KINDS, context_of, respelled
from hullwatch.formats.fields import NO_LABEL, Field, Kind, plain
from hullwatch.formats.rows import Aside, Columns


class Table:
    id = "id"
    """The field that names a connection."""
    delimited_messages = False
    """Whether a message may hold delimited lines instead of JSON."""
    trailing: frozenset[str] = frozenset()
    """The features that depend on earlier connections."""

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        self.pipeline, self.sensors = pipeline, sensors
        features = [pipeline.sensors[name] for name in sensors]
        self.numbers = [name for sensor in features for name in sensor.numbers]
        self.categories = [name for sensor in features for name in sensor.categories]
        if misused := {self.id, pipeline.records.label} & {*self.numbers, *self.categories}:
            raise HullwatchError(f"{pipeline.name}: {min(misused)!r} cannot be a feature. Take it out of its sensor.")
        self._places = (
            [(pipeline.numbers.index(name), name) for name in self.numbers],
            [(pipeline.categories.index(name), name) for name in self.categories],
        )
        self._details = self.details()
        fields: dict[str, Field] = {}
        for field in (*self.inputs(), self.field(self.id, "name"), self.field(pipeline.records.label, "name")):
            fields.setdefault(field.name, field)
        self.fields = tuple(fields.values())

    def inputs(self) -> Iterable[Field]:
        yield from (self.field(name, "number", required=True) for name in self.numbers)
        yield from (self.field(name, "text", required=True) for name in self.categories)
        yield from (self.field(name, KINDS[detail]) for detail, name in self._details.items())

    def field(self, name: str, kind: Kind, *, required: bool = False) -> Field:
        aliases = (alias for alias, meant in self.pipeline.records.aliases.items() if plain(meant) == plain(name))
        return Field(name, kind, required, tuple(aliases))

    def details(self) -> dict[str, str]:
        """The context's columns, but for the features of sensors that report elsewhere."""
        elsewhere = {*self.pipeline.numbers, *self.pipeline.categories} - {*self.numbers, *self.categories}
        return {detail: name for detail, name in self.pipeline.records.context.items() if name not in elsewhere}

    def unwrap(self, record: dict[str, Any], aside: Aside) -> dict[str, Any] | bytes | None:
        """The record inside a JSON object, or the line inside it, or None for a record of another kind."""
        return record

    def is_other(self, names: Iterable[str]) -> bool:
        """Whether these are the fields of another kind of record, which shares the stream."""
        return False

    def labels(self, columns: Columns) -> Strings:
        return respelled(columns[self.pipeline.records.label], lambda label: "" if label.lower() in NO_LABEL else label)

    def batch(self, columns: Columns) -> Batch:
        """The connections, each by itself."""
        return self.assemble(columns, self.context(columns))

    def context(self, columns: Columns) -> Columns:
        return context_of({detail: columns[name] for detail, name in self._details.items()})

    def in_traffic(self, batch: Batch, columns: Columns) -> Batch:
        """The connections with the features that depend on earlier ones. Call it once for each, in order."""
        return batch

    def assemble(self, features: Columns, context: Columns) -> Batch:
        """A batch of the named columns. A feature that is not among them stays unset."""
        pipeline, count = self.pipeline, len(features[self.id])
        numbers = np.full((count, len(pipeline.numbers)), np.nan)
        categories = np.empty((count, len(pipeline.categories)), dtype=object)
        categories.fill("")
        for matrix, places in zip((numbers, categories), self._places, strict=True):
            for column, name in places:
                if name in features:
                    matrix[:, column] = features[name]
        reported = np.array([[name in self.sensors for name in pipeline.sensors]]).repeat(count, axis=0)
        return Batch(
            id_column(features[self.id]), numbers, Categorical.of(categories), reported, Flows.of(count, context)
        )
