"""A log of events: which of a sensor's fields fill which columns of a protocol's table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from hullwatch.data.events import EventTable
from hullwatch.features.recent_facts import RecentFacts
from hullwatch.formats.limits import MAX_LINE, MAX_TEXT
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Rows

FieldMap: TypeAlias = Mapping[str, tuple[Any, ...]]
"""For each column: its field's kind and name, and then the field's other spellings."""
Memory: TypeAlias = Mapping[str, RecentFacts]
"""What a stream's earlier records said, in a table for each purpose."""
Tables: TypeAlias = Iterable[tuple[type[EventTable], Rows]]
Conversion: TypeAlias = Callable[[Rows, Memory], Tables]


@dataclass(frozen=True, eq=False, kw_only=True)
class EventLog(Log):
    columns: tuple[str, ...]
    """What `convert` calls each field. It may drop or use up those that no table has."""
    convert: Conversion
    is_private: bool = False
    """Whether its lines may hold a password, a cookie or a query string."""

    @property
    def harmless(self) -> list[Field]:
        """Of a private log, the fields that later records depend on."""
        return [
            field for column, field in zip(self.columns, self.fields, strict=True) if field.required or column == "host"
        ]

    @classmethod
    def of(cls, name: str, convert: Conversion, columns: FieldMap, required: Sequence[str], **rest: Any) -> "EventLog":
        """The first column is the time. `required` are the columns that every record has."""
        fields = []
        for column, (kind, field, *spellings) in columns.items():
            is_traffic = kind in ("text", "list") and not column.endswith("_ip")
            longest = MAX_LINE if is_traffic else MAX_TEXT
            fields.append(Field(field, kind, column in required, tuple(spellings), longest, is_traffic))
        return cls(name, tuple(fields), columns=tuple(columns), convert=convert, **rest)

    def tables(self, rows: Rows, memory: Memory) -> Tables:
        columns = {column: rows.columns[field.name] for column, field in zip(self.columns, self.fields, strict=True)}
        return self.convert(Rows(columns, rows.places), memory)


def as_they_are(kind: type[EventTable]) -> Conversion:
    return lambda rows, memory: [(kind, rows)]
