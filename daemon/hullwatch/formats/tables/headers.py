"""Follow the headers of one stream of delimited lines, and say which layout each row has."""

import re
from collections.abc import Sequence

from hullwatch.formats.fields import Fault, is_number, lacking, locate
from hullwatch.formats.limits import MAX_COLUMNS, MAX_TITLES
from hullwatch.formats.rows import Aside
from hullwatch.formats.tables.layouts import BLANK, NO_HEADER, Declarations, Layout, widest
from hullwatch.formats.tables.table import Table

HAS_NUMBER = re.compile(rb"""[,;\t|] *["']?-?\d+(?:[.,;\t|"']|$)""")
"""Tells most rows from a header at a glance."""
TOTAL = re.compile(rb'"?(?:grand |sub)?totals?:?"?[,;\t|]', re.IGNORECASE)
MAX_LOGS = 64
MAX_DECLARED = 3900
"""Characters. A Kafka broker takes 4,096 beside a committed offset."""


class Headers:
    def __init__(self, format: Table, *, in_file: bool) -> None:
        self._in_file = in_file
        self._fields = [field for field in format.fields if field.name != format.pipeline.records.label]
        self._columns = format.pipeline.records.columns
        self._required = [field for field in format.fields if field.required]
        self.forget()

    def forget(self) -> None:
        self.layout: Layout | None = None
        self.titles = 0
        self._declarations = Declarations()
        self._by_width: dict[int, Layout] = {}

    def layout_of(self, line: bytes, aside: Aside) -> Layout | None:
        """None for a line that is no row."""
        layout = self._known(line)
        if layout and line[:1] not in b"#@%" and HAS_NUMBER.search(line) and not TOTAL.match(line):
            return layout
        text = line.decode(errors="replace")
        if BLANK.fullmatch(line) or self._takes_header(text):
            return None
        delimiter, cells = widest(text)
        if len(cells) > MAX_COLUMNS:
            raise Fault("too_large", f"The line has more than the limit of {MAX_COLUMNS} columns.")
        if self._in_file and self._is_remark(text, cells):
            aside.passed_over += 1
            return None
        if TOTAL.match(line):
            raise Fault("malformed", "The row is a spreadsheet's total, not a record. Remove it.")
        return layout or self._declare(self._without_header(delimiter, cells))

    def missing(self, names: Sequence[str]) -> list[str]:
        found = locate(self._required, names)
        return [field.name for field in self._required if field not in found]

    def declared(self) -> str:
        """Zeek's headers in force, as many as fit: first the pipeline's own log, and the newest before the older."""
        layouts, text = [each for each in self._by_width.values() if 0 < len(each.declaration) <= MAX_DECLARED], ""
        for layout in sorted(layouts, key=lambda each: not self.missing(each.names))[::-1]:
            text += layout.declaration if len(text) + len(layout.declaration) <= MAX_DECLARED else ""
        return text

    def _known(self, line: bytes) -> Layout | None:
        """A shipper may interleave several Zeek logs, whose rows then differ only in their widths."""
        if not self.layout or (self._in_file and len(self._by_width) == 1):
            return self.layout
        width = 1 + line.count(self.layout.delimiter.encode())
        return self._by_width.get(width, self.layout if self._in_file else None)

    def _takes_header(self, text: str) -> bool:
        if declared := self._declarations.read(text.strip()):
            if isinstance(declared, Layout):
                self._declare(declared)
            return True
        delimiter, cells = widest(text)
        is_named = len(locate(self._required, cells)) >= len(self._required) / 2
        if is_header := is_named and len(cells) <= MAX_COLUMNS and not text.startswith("%"):
            self._by_width = {}
            self._declare(Layout("a header", [cell.strip() for cell in cells], delimiter))
        return is_header

    def _declare(self, layout: Layout) -> Layout:
        width = len(layout.names) - 2 * layout.wide_gaps
        self.layout, self._by_width = layout, dict(list(self._by_width.items())[-MAX_LOGS:]) | {width: layout}
        return layout

    def _is_remark(self, text: str, cells: Sequence[str]) -> bool:
        """Whether a line is a title above the table, or a comment in it."""
        is_short = sum(bool(cell.strip()) for cell in cells) < min(max(2, len(self._required) / 2), 6)
        if self.layout:
            return is_short and text.startswith("#")
        self.titles += 1
        return text.startswith(("#", "%")) or (is_short and self.titles <= MAX_TITLES)

    def _without_header(self, delimiter: str, cells: Sequence[str]) -> Layout:
        """The pipeline's own columns, if the line has enough of them, no more, and text where they have text."""
        names = [*self._columns[: len(cells)], *[""] * (len(cells) - len(self._columns))]
        texts = [cells[at[0]] for field, at in locate(self._required, names).items() if field.kind == "text"]
        has_more = any(cell.strip() for cell in cells[len(self._columns) :])
        has_fewer = len(locate(self._fields, names)) < len(locate(self._fields, self._columns))
        if has_more or has_fewer or self.missing(names) or (texts and all(map(is_number, texts))):
            whose = f"The line is no row of the pipeline's {len(self._columns)} columns, and as a header it"
            raise lacking(self.missing(cells), whose if self._columns else "The header")
        return Layout(NO_HEADER, names, delimiter)
