"""Records as typed columns of input fields: what every syntax gives and every format takes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from hullwatch.data.arrays import Bools, Ints, id_column
from hullwatch.data.categorical import Categorical
from hullwatch.formats.decoded import Reject
from hullwatch.formats.limits import MAX_TEXT
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.logs import Log

Columns: TypeAlias = dict[str, Any]
"""By name: `Floats` for a numeric field, `Ids` for an id, and a `Categorical` for other text."""


@dataclass(frozen=True)
class Rows:
    columns: Columns
    places: Ints
    absent: dict[str, Bools] = field(default_factory=dict)
    """For a field, the rows whose table had no such column."""

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Ints | Bools | slice) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return type(self)(columns, self.places[rows], {name: mask[rows] for name, mask in self.absent.items()})

    def placed(self, places: Ints) -> Self:
        return replace(self, places=places)

    def with_columns(self, **columns: Any) -> Self:
        return replace(self, columns=self.columns | columns)

    def with_text(self, **texts: str) -> Self:
        """With columns that have one text in every row."""
        return self.with_columns(**{name: Categorical.full(len(self), text) for name, text in texts.items()})

    @classmethod
    def of(cls, log: Log, records: Sequence[Sequence[Any]] = (), places: Sequence[int] = ()) -> Self:
        """From each record's values, in the order of the log's fields."""
        values = zip(*records, strict=True) if records else [()] * len(log.fields)
        columns = {field.name: column_of(field, cells) for field, cells in zip(log.fields, values, strict=True)}
        return cls(columns, np.array(places, np.int64))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """All the rows, in the order of their places."""
        merged, *others = parts = list(filter(None, parts)) or parts[:1]
        if others:
            columns = {name: _concatenate([part.columns[name] for part in parts]) for name in merged.columns}
            absent = {
                name: np.concatenate([part.absent.get(name, np.zeros(len(part), bool)) for part in parts])
                for name in dict.fromkeys(name for part in parts for name in part.absent)
            }
            merged = cls(columns, np.concatenate([part.places for part in parts]), absent)
        return (
            merged.take(merged.places.argsort(kind="stable"))
            if (merged.places[1:] < merged.places[:-1]).any()
            else merged
        )


@dataclass
class Parsed:
    """What became of some lines. The place of a row or a reject is the index of its line."""

    places: Ints
    """Each line's number in its file, or the index of its message."""
    parts: dict[Log, list[Rows]] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    others: Counter[str] = field(default_factory=Counter)
    """Records of logs that are not read, by kind."""
    remarks: int = 0
    """Titles and comments."""
    headers: list[int] = field(default_factory=list)
    """The delimited lines that are no rows."""
    notes: list[str] = field(default_factory=list)

    def add(self, log: Log, rows: Rows, source: str = "") -> None:
        """`source` is what their header, envelope or file calls them."""
        if source and log.source_field:
            named = rows.columns[log.source_field].map(lambda name: name or source[:MAX_TEXT])
            rows = replace(rows, columns=rows.columns | {log.source_field: named})
        if rows:
            self.parts.setdefault(log, []).append(rows)

    def rows(self, log: Log) -> Rows:
        if log not in self.parts:
            return Rows.of(log)
        self.parts[log] = [Rows.merge(self.parts[log])]
        return self.parts[log][0]


def column_of(field: Field, values: Sequence[Any]) -> Any:
    if field.is_numeric:
        return np.array(values, float)
    return id_column(values) if field.kind == "id" else Categorical.of(values)


def unset_column(field: Field, count: int) -> Any:
    if field.is_numeric:
        return np.full(count, np.nan)
    return np.zeros(count, np.dtypes.StringDType()) if field.kind == "id" else Categorical.full(count)


def is_unset(column: Any) -> Bools:
    if isinstance(column, Categorical):
        return ~column.known | column.equals("-")
    return np.asarray(np.isnan(column) if column.dtype == float else column == "")


def _concatenate(parts: Sequence[Any]) -> Any:
    return Categorical.concatenate(parts) if isinstance(parts[0], Categorical) else np.concatenate(parts)
