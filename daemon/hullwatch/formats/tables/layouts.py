"""How delimited lines are laid out, and the two dialects that declare it: ARFF and Zeek's TSV."""

import csv
import re
from dataclasses import dataclass

from hullwatch.formats.limits import MAX_COLUMNS

DELIMITERS = ",;\t|"
BLANK = re.compile(rb'[\s,;|"]*')
ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.IGNORECASE)
ZEEK_DECLARATION = re.compile(r"#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types)\b.(.*)")
NO_HEADER = "no header"
WIDE_GAP = "   "
"""Parts the last columns of IoT-23's labelled logs."""


@dataclass(frozen=True)
class Layout:
    origin: str
    names: tuple[str, ...]
    delimiter: str
    quote: str = '"'
    unset: tuple[str, ...] = ()
    wide_gaps: bool = False
    declaration: str = ""
    """The lines of a Zeek header that give this layout again."""
    path: str = ""
    """What a Zeek header calls its log."""

    @property
    def width(self) -> int:
        """The cells between a row's delimiters."""
        return len(self.names) - 2 * self.wide_gaps

    @property
    def is_zeeks(self) -> bool:
        return bool(self.declaration)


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


class Declarations:
    """Collects the lines of an ARFF or Zeek header."""

    def __init__(self) -> None:
        self._attributes: list[str] | None = None
        self._zeek: dict[str, str] = {}

    def read(self, line: str) -> Layout | bool:
        """The layout that this line completes, or else whether the line belongs to a header."""
        keyword = line[:10].lower()
        if keyword.startswith("@relation"):
            self._attributes = []
        elif self._attributes is not None and (attribute := ATTRIBUTE.match(line)):
            self._attributes[MAX_COLUMNS:] = []
            self._attributes.append(next(filter(None, attribute.groups()), ""))
        elif self._attributes and keyword.startswith("@data"):
            return Layout("an ARFF header", tuple(self._attributes), ",", quote="'", unset=("?",))
        elif declaration := ZEEK_DECLARATION.match(line):
            name, self._zeek[name] = declaration.groups()
            return self._zeek_layout() if name == "fields" else True
        else:
            return self._attributes is not None and line.startswith("%")
        return True

    def _zeek_layout(self) -> Layout:
        delimiter = self._zeek.get("separator", "").strip(" ")
        if re.fullmatch(r"\\x[0-7][0-9a-fA-F]", delimiter):
            delimiter = chr(int(delimiter[2:], 16))
        if not re.fullmatch(r"[\x01-\x09\x0e-\x7f]", delimiter):
            delimiter = "\t"
        unset = self._zeek.get("unset_field", "-"), self._zeek.get("empty_field", "(empty)")
        fields = self._zeek["fields"]
        names = split(fields.replace(WIDE_GAP, delimiter), delimiter, quote="")
        needed = (name for name in ("separator", "unset_field", "empty_field", "path", "fields") if name in self._zeek)
        declaration = "".join(f"#{name}\t{self._zeek[name]}\n" for name in needed)
        path = self._zeek.pop("path", "").strip()
        return Layout("a Zeek header", tuple(names), delimiter, "", unset, WIDE_GAP in fields, declaration, path)
