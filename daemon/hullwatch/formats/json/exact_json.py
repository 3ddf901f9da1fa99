"""JSON records with just a log's own names and plain types, by msgspec. It starts faster than Arrow does."""

import re
from collections.abc import Iterable
from itertools import chain
from math import nan
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from hullwatch.data.arrays import id_column
from hullwatch.data.categorical import Categorical
from hullwatch.formats.json.envelopes import UNREADABLE
from hullwatch.formats.limits import MAX_TEXT
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.fields import Fault, Field
from hullwatch.formats.schema.logs import Log
from hullwatch.formats.schema.rows import Rows, is_unset

NEEDS_ESCAPING = re.compile(r'["\\\x00-\x1f]')
"""msgspec takes no such name."""


class ExactJson:
    def __init__(self, log: Log, other_keys: Iterable[str]) -> None:
        """A record with one of the `other_keys` may spell a field in another way, and is left to the other readers."""
        self._log = log
        self._numbers = [field for field in log.fields if field.is_numeric]
        self._texts = [field for field in log.fields if not field.is_numeric]
        members = [(field.name, *_member(field)) for field in (*self._numbers, *self._texts)]
        members += [(key, None, None) for key in set(other_keys) - log.by_name.keys()]
        self._is_usable = not any(NEEDS_ESCAPING.search(key) for key, _, _ in members)
        members = members if self._is_usable else []
        fields = [
            (f"m{at}", kind, msgspec.field(default=unset, name=key)) for at, (key, kind, unset) in enumerate(members)
        ]
        self._decode = msgspec.json.Decoder(msgspec.defstruct("Record", fields, kw_only=True, gc=False)).decode_lines
        self._values = attrgetter(*(f"m{at}" for at in range(len(log.fields))))

    def read(self, lines: Lines) -> Rows | None:
        """None, unless every line is such a record and is sound."""
        if not (self._is_usable and lines.data.isascii() and (lines.last_bytes == ord("}")).all()):
            return None
        try:
            if len(records := self._decode(lines.data)) != len(lines):
                return None
            count = len(records) * len(self._log.fields)
            cells = np.fromiter(chain.from_iterable(map(self._values, records)), object, count).reshape(
                len(records), -1
            )
            numbers, texts = cells[:, : len(self._numbers)].T.astype(float, order="C"), cells[:, len(self._numbers) :].T
            columns: dict[str, Any] = dict(zip((field.name for field in self._numbers), numbers, strict=True))
            for field, text in zip(self._texts, texts, strict=True):
                columns[field.name] = id_column(text) if field.kind == "id" else _checked(field, Categorical.of(text))
        except (*UNREADABLE, Fault):
            return None
        unmarked = (
            self._log.marks and np.logical_and.reduce([is_unset(columns[name]) for name in self._log.marks]).any()
        )
        return None if unmarked or not np.all(self._log.is_tagged(columns)) else Rows(columns, lines.places)


def _member(field: Field) -> tuple[Any, Any]:
    kind: Any = Annotated[str, msgspec.Meta(max_length=MAX_TEXT // 4)] if field.kind == "id" else str
    if field.is_numeric:
        kind = (bool if field.kind == "flag" else float) | None
    return kind, msgspec.NODEFAULT if field.required else nan if field.is_numeric else ""


def _checked(field: Field, column: Categorical) -> Categorical:
    values = tuple(str(field.read(value)) for value in column.values)
    return column if values == column.values else Categorical.of(values)[column.codes]
