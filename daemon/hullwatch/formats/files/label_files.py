"""Files of labels: JSON Lines of label messages, a sheet with a column of ids and one of labels, or a labelled log."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, dropwhile, filterfalse
from typing import Any, TypeVar

from hullwatch.config.pipeline import NORMAL, UNKNOWN, Pipeline, normalize_label
from hullwatch.errors import HullwatchError
from hullwatch.formats.files.sources import lines_in, name_of
from hullwatch.formats.json.envelopes import flatten, parse
from hullwatch.formats.schema.fields import ZEEK_UNSET, Fault, Field, attack_name, locate
from hullwatch.formats.tables.layouts import WIDE_GAP, ZEEK_DECLARATION, Declarations, Layout, split, widest

ID = Field("event.id", "name", aliases=("uid", "zeek.session_id", "id"))
"""Beside one of the others, a column named id only counts the rows."""
LABEL, DETAIL, CLASS = Field("label", "label"), Field("detailed-label", "label"), Field("class", "label")
FIELDS = (ID, LABEL, DETAIL, CLASS, Field("source", "name"))

Converted = TypeVar("Converted")
Message = dict[str, Any]


def read_labels(pipeline: Pipeline, path: str, convert: Callable[[Message], Converted]) -> tuple[list[Converted], int]:
    """Each label as a label message, converted, and how many rows had no label. The first faulty line raises."""
    lines, labels, blank = _Numbered(lines_in(str(path))), [], 0
    try:
        filled = dropwhile(lambda line: _is_remark(line) and not _starts_table(line), lines)
        first = next(filled, "")
        read = _from_json if first.lstrip()[:1] in "{[" else partial(_from_table, pipeline)
        for message in read(chain([first], filled)):
            if message["label"] is not None and not pipeline.is_label(message["label"]):
                blank += 1
            elif message["id"] in ("", *ZEEK_UNSET):
                raise Fault("no_id", "The row has a label and no id. Fill it in or remove it.")
            else:
                labels.append(convert(message))
    except (Fault, csv.Error, HullwatchError) as fault:
        if not lines.number or str(fault).startswith(name_of(str(path))):
            raise
        raise HullwatchError(f"{name_of(path)}, line {lines.number}: {fault}") from None
    return labels, blank


class _Numbered:
    def __init__(self, lines: Iterable[tuple[int, bytes]]) -> None:
        self._lines, self.number = lines, 0

    def __iter__(self) -> Iterator[str]:
        for number, line in self._lines:
            self.number = number
            yield line.decode("utf-8-sig") + "\n"


def _is_remark(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _starts_table(line: str) -> bool:
    return bool(ZEEK_DECLARATION.match(line) or _columns(widest(line.rstrip("\n"))[1]))


def _columns(names: Sequence[str]) -> dict[Field, list[int]]:
    """Nothing, unless the names are a header's."""
    found = locate(FIELDS, names)
    if any(len(places) > 1 for places in found.values()) and {ID, LABEL} <= found.keys():
        raise Fault("malformed", "The header names a column twice. Remove one.")
    return found if {ID, LABEL} <= found.keys() else {}


def _message(found: dict[Field, list[int]], cells: Sequence[Any]) -> Message:
    values = {field.name: str(field.read(cells[at])).strip() for field, (at,) in found.items() if at < len(cells)}
    label, detail = values.pop(LABEL.name, ""), values.pop(DETAIL.name, None)
    message = {"id": values.pop(ID.name, ""), "label": label if detail is None else attack_name(label, detail)}
    return message | {name: value for name, value in values.items() if value}


def _from_json(lines: Iterator[str]) -> Iterator[Message]:
    for line in filterfalse(_is_remark, lines):
        flat = flatten(record := parse(line.encode()))
        flat = {
            name: value for name, value in flat.items() if type(value) is not dict and not name.startswith("record.")
        }
        if not (found := _columns(list(flat))):
            raise Fault("no_id", 'A label needs both fields, as in {"id": "C1", "label": "scan"}.')
        message = _message(found, cells := list(flat.values()))
        retraction = {"label": None} if cells[found[LABEL][0]] is None else {}
        yield message | retraction | {name: record[name] for name in ("batch", "record") if name in record}


def _from_table(pipeline: Pipeline, lines: Iterator[str]) -> Iterator[Message]:
    for line in lines:
        if ZEEK_DECLARATION.match(line):
            yield from _from_zeek_log(chain([line], lines))
            return
        delimiter, header = widest(line.rstrip("\n"))
        if found := _columns(header):
            break
        if len(header) > 1 and all(cell.strip() for cell in header) and not _is_remark(line) and ", " not in line:
            raise Fault("missing_features", "The header must name the columns id and label.")
    else:
        raise Fault("missing_features", "No header names the columns id and label. Add one.")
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
        if "".join(cells[len(header) :]).strip():
            raise Fault("malformed", f"The row has {len(cells)} cells, not {len(header)}. Mend it or remove it.")
        _check_class(pipeline, message := _message(found, cells))
        yield message


def _from_zeek_log(lines: Iterator[str]) -> Iterator[Message]:
    declarations, layout, found = Declarations(), None, {}
    for line in (line.rstrip("\n") for line in lines):
        if isinstance(declared := declarations.read(line), Layout):
            if not (found := _columns((layout := declared).names)):
                raise Fault("missing_features", "The log must have the columns uid and label.")
        elif layout and not _is_remark(line):
            cells = split(line.replace(WIDE_GAP, layout.delimiter) if layout.wide_gaps else line, layout.delimiter, "")
            if len(cells) != len(layout.names):
                raise Fault(
                    "malformed", f"The row has {len(cells)} cells, not {len(layout.names)}. Mend it or remove it."
                )
            yield _message(found, cells)


def _check_class(pipeline: Pipeline, message: Message) -> None:
    """A sheet of verdicts has a column of the model's classes, which must not outrank the analyst's labels."""
    if (given := message.get("class")) and pipeline.is_label(label := message["label"]):
        is_normal = {pipeline.class_of(name) == NORMAL for name in (label, given)}
        if len(is_normal) > 1 or normalize_label(given) == UNKNOWN:
            cause = f"The label is {label!r:.60}, and the column class says {given!r:.60}"
            raise Fault("malformed", f"{cause}. If that column holds the verdicts, remove it or rename it.")
