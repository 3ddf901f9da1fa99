"""How delimited lines are laid out: by a header row, by ARFF's or Zeek's declarations, or by the pipeline."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hullwatch.records.fields import Fault, lacking, locate
from hullwatch.records.limits import MAX_COLUMNS
from hullwatch.records.rows import Aside
from hullwatch.records.table import Table

DELIMITERS = ",;\t|"
HAS_NUMBER = re.compile(rb"""[,;\t|] *["']?-?\d+(?:[.,;\t|"']|$)""")
"""Tells most rows from a header at a glance."""
BLANK = re.compile(rb'[\s,;|"]*')
ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.IGNORECASE)
ZEEK_DECLARATION = re.compile(r"#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types)\b.(.*)")
WIDE_GAP = "   "
"""Parts the last columns of IoT-23's labelled logs."""


@dataclass(frozen=True, eq=False)
class Layout:
    origin: str
    names: Sequence[str]
    delimiter: str
    quote: str = '"'
    unset: tuple[str, ...] = ()
    wide_gaps: bool = False


def split(line: str, delimiter: str, quote: str = '"') -> list[str]:
    if not quote or quote not in line:
        return line.split(delimiter, MAX_COLUMNS)
    try:
        return next(csv.reader([line], delimiter=delimiter, quotechar=quote, skipinitialspace=True))
    except csv.Error:
        return [line]


def widest(line: str) -> tuple[str, list[str]]:
    """The delimiter that gives a line the most cells, and those cells.

    >>> widest("1,5;tcp;2,5;0")
    (';', ['1,5', 'tcp', '2,5', '0'])
    """
    splits = ((delimiter, split(line, delimiter)) for delimiter in reversed(DELIMITERS))
    return max(splits, key=lambda pair: len(pair[1]))


class Headers:
    """Follows the header lines of one stream, and says which layout each other line has."""

    def __init__(self, format: Table) -> None:
        self._format = format
        self._required = [field for field in format.fields if field.required]
        self.forget()

    def forget(self) -> None:
        self.layout: Layout | None = None
        self._attributes: list[str] | None = None
        self._declared: dict[str, str] = {}
        self._logs: dict[int, Layout] = {}

    def layout_of(self, line: bytes, aside: Aside) -> Layout | None:
        """None for a line that is no row."""
        if self.layout and line[:1] not in b"#@%" and HAS_NUMBER.search(line):
            return self._among_logs(line) if len(self._logs) > 1 else self.layout
        text = line.decode(errors="replace")
        if BLANK.fullmatch(line) or self._declares(text.strip()):
            return None
        delimiter, cells = widest(text)
        if len(cells) > MAX_COLUMNS:
            raise Fault("too_large", f"The line has more than the limit of {MAX_COLUMNS} columns.")
        if self._is_header(cells):
            self.forget()
            self.layout = Layout("a header", [cell.strip() for cell in cells], delimiter)
            return None
        filled = sum(bool(cell.strip()) for cell in cells)
        is_short = filled < min(len(self._required) / 2, 6)
        if (text.startswith("#") and (is_short or not self.layout)) or (is_short and not self.layout):
            aside.passed_over += 1
            return None
        self.layout = self.layout or self._without_header(delimiter, cells)
        return self.layout

    def _is_header(self, cells: Sequence[str]) -> bool:
        known = sum(field.required for field in locate(self._required, cells))
        return known >= len(self._required) / (1 if self.layout else 2)

    def _without_header(self, delimiter: str, cells: Sequence[str]) -> Layout:
        columns = self._format.pipeline.records.columns
        names = [*columns[: len(cells)], *[""] * (len(cells) - len(columns))]
        if any(cell.strip() for cell in cells[len(columns) :]) or self.fault(names):
            fault = lacking(self._required, locate(self._required, cells), "it")
            expected = f"where a file with no header has {len(columns)}" if columns else "and no header is above it"
            cause = f"The line has {len(cells)} cells, {expected}. As a header {fault.detail if fault else ''}"
            raise Fault("missing_features", cause)
        return Layout("no header", names, delimiter)

    def fault(self, names: Sequence[str]) -> Fault | None:
        return lacking(self._required, locate(self._required, names), "The header")

    def _declares(self, line: str) -> bool:
        """Take in a line of an ARFF or Zeek header."""
        word = line[:10].lower()
        if word.startswith("@relation"):
            self.forget()
            self._attributes = []
        elif self._attributes is not None and (attribute := ATTRIBUTE.match(line)):
            self._attributes[MAX_COLUMNS:] = []
            self._attributes.append(next(filter(None, attribute.groups()), ""))
        elif self._attributes and word.startswith("@data"):
            self.layout = Layout("an ARFF header", tuple(self._attributes), ",", quote="'", unset=("?",))
        elif declaration := ZEEK_DECLARATION.match(line):
            self._declare(*declaration.groups())
        else:
            return (line.startswith("%") and (self._attributes is not None or not self.layout)) or word[:4] == "sep="
        return True

    def _declare(self, name: str, value: str) -> None:
        self._declared[name] = value
        if name != "fields":
            return
        escaped = self._declared.get("separator", "\t").strip(" ")
        delimiter = chr(int(escaped[2:], 16)) if re.fullmatch(r"\\x[0-7][0-9a-fA-F]", escaped) else escaped
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in "\0\r\n":
            delimiter = "\t"
        unset = self._declared.get("unset_field", "-"), self._declared.get("empty_field", "(empty)")
        names = split(value.replace(WIDE_GAP, delimiter), delimiter, quote="")
        self.layout = Layout("a Zeek header", names, delimiter, "", unset, WIDE_GAP in value)
        self._logs = dict(list(self._logs.items())[-64:]) | {value.count(delimiter): self.layout}

    def _among_logs(self, line: bytes) -> Layout | None:
        """A shipper may interleave several logs, whose rows then differ only in their widths."""
        return self.layout and self._logs.get(line.count(self.layout.delimiter.encode()), self.layout)
