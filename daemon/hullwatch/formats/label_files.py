"""Files of labels: JSON Lines of label messages, or a table with the columns id and label."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, dropwhile, filterfalse
from typing import Any, TypeVar

from hullwatch.errors import HullwatchError
from hullwatch.formats.envelopes import parse
from hullwatch.formats.fields import NO_LABEL, Fault, Field, locate
from hullwatch.formats.sources import lines_in, name_of
from hullwatch.formats.tables.layouts import widest

ID = Field("id", "name", aliases=("event.id", "uid"))
LABEL = Field("label", "name")
FIELDS = (ID, LABEL, Field("class", "name"), Field("source", "name"))

Converted = TypeVar("Converted")


def read_labels(path: str, convert: Callable[[dict[str, Any]], Converted]) -> Iterator[Converted]:
    """Each label as a label message, converted. The first line that is no label raises."""
    lines = _Numbered(line for _, line in lines_in(str(path)))
    try:
        filled = dropwhile(lambda line: _is_remark(line) and not _columns(widest(line.rstrip("\n"))[1]), lines)
        if (first := next(filled, None)) is not None:
            read = _from_json if first.lstrip().startswith(("{", "[")) else _from_table
            yield from map(convert, read(chain([first], filled)))
    except UnicodeDecodeError:
        raise HullwatchError(f"{name_of(path)}, line {lines.number}: not UTF-8 text. Save it as UTF-8.") from None
    except (Fault, csv.Error, HullwatchError) as fault:
        if not lines.number:
            raise
        raise HullwatchError(f"{name_of(path)}, line {lines.number}: {fault}") from None


class _Numbered:
    def __init__(self, lines: Iterable[bytes]) -> None:
        self._lines, self.number = lines, 0

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.number += 1
            yield line.decode("utf-8-sig") + "\n"


def _is_remark(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _columns(cells: list[str]) -> dict[Field, list[int]]:
    """Nothing, unless the cells are a header's."""
    found = locate(FIELDS, cells)
    return found if {ID, LABEL} <= found.keys() else {}


def _from_json(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for line in filterfalse(_is_remark, lines):
        message = parse(line.encode())
        if not ID.read(message.get("id")) or "label" not in message:
            raise Fault("no_id", 'A label needs both fields, as in {"id": "C1", "label": "scan"}.')
        yield message | {
            "id": ID.read(message["id"]),
            "label": None if message["label"] is None else LABEL.read(message["label"]),
        }


def _from_table(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        delimiter, header = widest(line.rstrip("\n"))
        if found := _columns(header):
            break
        if len(header) > 1 and all(cell.strip() for cell in header) and not _is_remark(line):
            raise Fault("missing_features", "The header must name the columns id and label.")
    else:
        raise Fault("missing_features", "No header names the columns id and label. Add one.")
    if any(len(places) > 1 for places in found.values()):
        raise Fault("malformed", "The header names a column twice. Remove one.")
    # A first column of notes may begin with a #, so there only a short line is a comment.
    leads = 0 in found[ID] + found[LABEL]
    lines = (
        line
        for line in lines
        if not (line.startswith("#") and (line.count(delimiter) < len(header) - 1 or (leads and line[1].isspace())))
    )
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
        if cells == header or not "".join(cells).strip():
            continue
        if len(cells) <= max(found[ID] + found[LABEL]) or "".join(cells[len(header) :]).strip():
            raise Fault("malformed", f"The row has {len(cells)} cells, not {len(header)}. Mend it or remove it.")
        message = {field.name: field.read(cells[at].strip()) for field, (at,) in found.items() if at < len(cells)}
        if not message["id"] or str(message["label"]).lower() in NO_LABEL:
            raise Fault(
                "no_id", "The row lacks its id or its label. Fill it in or remove it. --retract withdraws labels."
            )
        yield {name: value for name, value in message.items() if value}
