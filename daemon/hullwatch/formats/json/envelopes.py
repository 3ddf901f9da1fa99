"""Find the record in a JSON object, wherever a shipper put it.

One rule serves every shipper: a record is wherever the fields of a log are. That may be the top of the object, any
path in it, a string that holds JSON or a delimited line, or a list of objects.
"""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from hullwatch.formats.limits import MAX_ENVELOPES, MAX_NESTING, MAX_TEXT
from hullwatch.formats.schema.fields import Fault, Field, lacking, locate, plain
from hullwatch.formats.schema.logs import Log, Match, find_logs
from hullwatch.formats.tables.table import Table

OBJECT_START = r'\{\s*"'
"""Whatever stands before it in a line is a prefix, such as syslog's."""
MIN_TABS = 5
ZEEK_LINE = re.compile(
    rf"(?:[^\t]*+\t){{{MIN_TABS}}}|(?:^|.*? )#(?:separator|set_separator|\w+_field|path|open|close)\s"
)
UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
"""All that msgspec raises on bad bytes."""


@dataclass(frozen=True)
class Reading:
    """A record that was found in an object. If it lies in a string or a list, `lines` are still to be read."""

    path: str
    log: Log | None = None
    names: tuple[tuple[Field, str], ...] = ()
    """Each of the log's fields that the record has, and its dotted name."""
    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    lines: tuple[bytes, ...] = ()
    in_list: bool = False


class Envelopes:
    def __init__(self, format: Table) -> None:
        self._format, self._path = format, format.pipeline.records.envelope

    def open(self, flat: dict[str, Any]) -> Reading | str:
        """The object's record, or else the kind of record that it is instead."""
        readings = list(self._readings(flat, 1))
        if self._path:
            readings = [each for each in readings if each.path == self._path] or readings
        records = [each for each in readings if each.log is self._format.log] or [each for each in readings if each.log]
        if records:
            best = max(records, key=lambda reading: len(reading.names))
            if rival := next((each for each in records if each.log is best.log and not _agree(each, best)), None):
                raise ambiguous(best.path, rival.path)
            return best
        if (kind := self._format.other_kind(flat)) and not any(b"\t" in each.lines[0] for each in readings):
            return kind
        if readings:
            return max(readings, key=lambda reading: sum(map(len, reading.lines)))
        for field, places in locate(self._format.log.required, names := list(flat)).items():
            field.read(flat[names[places[0]]])
        raise lacking(self._format.log.missing(names) or list(self._format.log.marks[:1]), "The record")

    def _readings(self, flat: dict[str, Any], depth: int) -> Iterator[Reading]:
        # An object is no field's value: `service` in Elastic's documents is the shipper's own.
        names = tuple([name for name, value in flat.items() if type(value) is not dict])
        matches = find_logs(self._format.logs, names)
        for match in matches:
            if reading := _reading(match, names, flat):
                yield reading
                first = match.log.required[0]
                if not (match.path or self._path) and plain(names[match.places[first][0]]) == plain(first.name):
                    return  # A sensor's own record is no envelope, whatever its other fields hold.
        for name, value in flat.items() if depth <= MAX_ENVELOPES else ():
            if type(value) is str and len(value) > 8:
                yield from self._in_string(name, value, depth)
            elif type(value) is list and value and type(value[0]) is dict:
                inner = flatten(value[0])
                if any(each.log or b"\t" in each.lines[0] for each in self._readings(inner, depth + 1)) or (
                    not matches and self._format.other_kind(inner)
                ):
                    yield Reading(name, lines=tuple(map(msgspec.json.encode, value)), in_list=True)

    def _in_string(self, name: str, text: str, depth: int) -> Iterator[Reading]:
        if text.rstrip().endswith("}") and (start := re.search(OBJECT_START, text)):
            line = text[start.start() :].strip().encode()
            try:
                inner = flatten(parse(line))
            except Fault:
                inner = {}
            lines = (line.replace(b"\n", b" ").replace(b"\r", b" "),)
            found = [replace(each, path=name, lines=lines, in_list=False) for each in self._readings(inner, depth + 1)]
            yield from found or [Reading(name, lines=lines)]
        elif self._format.delimited_messages and ZEEK_LINE.match(text):
            yield Reading(name, lines=tuple(text.encode().splitlines()))


def ambiguous(path: str, other: str) -> Fault:
    one, two = (f"under {each!r:.60}" if each.strip(".") else "at the top" for each in (path, other))
    cure = 'Set records.envelope to the path of the right one, or to "." for the top.'
    return Fault("malformed", f"There are two different records, {one} and {two}. {cure}")


def parse(text: bytes) -> Any:
    """An object, or a list."""
    if not text.lstrip().startswith((b"{", b"[")):
        raise Fault("malformed", "Not a JSON object. Write one object a line.")
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise _too_deep() from None
    except msgspec.ValidationError:
        raise Fault("wrong_type", "A number is out of range. Write null for an unset value.") from None
    except UNREADABLE as error:
        cause = "the text is not UTF-8" if isinstance(error, UnicodeError) else str(error).split(": ", 1)[-1]
        raise Fault("malformed", f"Not JSON: {cause}. Write one JSON object a line.") from None


def flatten(record: Any, depth: int = 1) -> dict[str, Any]:
    """Give each nested value a dotted name as well. The texts in a list of objects are gathered by their key.

    >>> flat = flatten({"id": {"orig_h": "::1"}, "answers": [{"rdata": "a"}, {"rdata": "b"}]})
    >>> flat["id.orig_h"], flat["answers[].rdata"]
    ('::1', ['a', 'b'])
    """
    if type(record) is not dict:
        raise Fault("malformed", "Not a JSON object. Write one object a line.")
    if depth > MAX_NESTING:
        raise _too_deep()
    nested: dict[str, Any] = {}
    for name, value in record.items():
        if type(value) is dict:
            inner = flatten(value, depth + 1).items()
            nested.update(
                {f"{name}.{key}": cell for key, cell in inner if len(name) + len(key) < MAX_TEXT and plain(key)}
            )
        elif type(value) is list and len(name) < MAX_TEXT:
            for key, cell in (pair for item in value if type(item) is dict for pair in item.items()):
                if type(cell) is str:
                    nested.setdefault(f"{name}[].{key}", []).append(cell)
    return nested | record if nested else record


def _reading(match: Match, names: tuple[str, ...], flat: dict[str, Any]) -> Reading | None:
    found = []
    for field, places in match.places.items():
        if len(places) > 1:
            raise Fault("malformed", f"The record spells {field.name} in two ways. Keep one.")
        value = flat[names[places[0]]]
        if match.log.tag and field.name == match.log.tag[0] and value not in (None, "", match.log.tag[1]):
            return None
        found.append((field, names[places[0]]))
    if "[]" in match.path:
        return None
    return Reading(match.path or ".", match.log, tuple(found), flat)


def _agree(one: Reading, other: Reading) -> bool:
    """Whether both describe one record, as an ECS document and the original line in it do."""
    texts = [
        {field: str(each.values[name]) for field, name in each.names if field.required or field.kind == "id"}
        for each in (one, other)
    ]
    shared = [field for field in texts[0].keys() & texts[1].keys() if not field.is_numeric]
    if not any(field.kind == "id" for field in shared):
        shared += [field for field in texts[0].keys() & texts[1].keys() if field.kind in ("number", "count")]
    return all(texts[0][field].lower() == texts[1][field].lower() for field in shared)


def _too_deep() -> Fault:
    return Fault("too_large", f"The record nests deeper than the limit of {MAX_NESTING} levels.")
