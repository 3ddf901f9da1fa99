"""JSON objects to rows: at full speed when they are spelled as the format is, and otherwise one by one."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from hullwatch.data.arrays import Ints
from hullwatch.formats.fields import Fault, Field, Kind, lacking, locate
from hullwatch.formats.limits import MAX_NESTING, MAX_TEXT
from hullwatch.formats.rows import Rows

UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
"""All that msgspec raises on bad bytes."""

ShortText = Annotated[str, msgspec.Meta(max_length=MAX_TEXT // 4)]
"""Within the limit whatever its characters."""
Hex = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-fA-F]{0,4}\Z")]
TYPES: dict[Kind, Any] = {"flag": bool, "text": ShortText, "name": ShortText, "hex": Hex}
CACHED_NAMES = 8192
"""The most characters in a record's names for which their meaning is remembered."""


class JsonRecords:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = sorted(fields, key=lambda field: field.dtype is object)
        self._numbers = sum(field.dtype is float for field in fields)
        self._record = msgspec.defstruct(
            "Record",
            [_member(f"field{place}", field) for place, field in enumerate(self._fields)],
            kw_only=True,
            gc=False,
        )
        self.exact: Callable[[bytes], list[Any]] = msgspec.json.Decoder(self._record).decode_lines
        """The records of a message, if each has the format's own names and types. Else one of `UNREADABLE`."""
        self._plan = lru_cache(maxsize=256)(self._find_fields)

    def loose(self, record: dict[str, Any]) -> Any:
        """A record from an object in any spelling of its names and values."""
        flat = flatten(record)
        plan = self._plan if sum(map(len, flat)) <= CACHED_NAMES else self._find_fields
        return self._record(**{member: field.read(flat[name]) for member, field, name in plan(tuple(flat))})

    def rows(self, records: Sequence[Any], places: Ints) -> Rows:
        shape = len(records), len(self._fields)
        cells = np.fromiter(chain.from_iterable(map(astuple, records)), object, shape[0] * shape[1]).reshape(shape)
        numbers, texts = cells[:, : self._numbers].astype(float), cells[:, self._numbers :].copy()
        texts[np.equal(texts, np.array(None))] = ""
        columns = zip(self._fields, chain(numbers.T, texts.T), strict=True)
        return Rows({field.name: column for field, column in columns}, places)

    def _find_fields(self, names: tuple[str, ...]) -> list[tuple[str, Field, str]]:
        found = locate(self._fields, names)
        if missing := [field.name for field in self._fields if field.required and field not in found]:
            raise lacking(missing, "The record")
        if twice := [field.name for field, places in found.items() if len(places) > 1]:
            raise Fault("malformed", f"The record spells {twice[0]} in two ways. Keep one.")
        members = zip(self._record.__struct_fields__, self._fields, strict=True)
        return [(member, field, names[found[field][0]]) for member, field in members if field in found]


def parse(text: bytes) -> dict[str, Any]:
    if not text.lstrip().startswith(b"{"):
        raise Fault("malformed", "Not a JSON object. Write one object a line, with no list around them.")
    try:
        record: dict[str, Any] = msgspec.json.decode(text)
    except RecursionError:
        raise _too_deep() from None
    except msgspec.ValidationError:
        raise Fault("wrong_type", "A number is out of range. Write null for an unset value.") from None
    except UNREADABLE as error:
        cause = "the text is not UTF-8" if isinstance(error, UnicodeError) else str(error).split(": ", 1)[-1]
        raise Fault("malformed", f"Not JSON: {cause}. Write one JSON object a line.") from None
    return record


def flatten(record: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """Give each nested value a dotted name as well.

    >>> flatten({"id": {"orig_h": "::1"}})["id.orig_h"]
    '::1'
    """
    if depth > MAX_NESTING:
        raise _too_deep()
    if dict not in map(type, record.values()):
        return record
    nested = [(name, flatten(value, depth + 1)) for name, value in record.items() if type(value) is dict]
    return {
        f"{name}.{key}": value
        for name, inner in nested
        for key, value in inner.items()
        if len(name) + len(key) < MAX_TEXT
    } | record


def _too_deep() -> Fault:
    return Fault("too_large", f"The record nests deeper than the limit of {MAX_NESTING} levels.")


def _member(name: str, field: Field) -> tuple[str, Any, Any]:
    default = msgspec.NODEFAULT if field.required else field.unset
    # msgspec takes no name that needs escaping. Such a field is found the slow way.
    key = name if re.search(r'["\\\x00-\x1f]', field.name) else field.name
    return name, TYPES.get(field.kind, float) | None, msgspec.field(default=default, name=key)
