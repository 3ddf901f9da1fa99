"""Follow the headers of one stream of delimited lines, and say which layout each row has."""

import re
from collections.abc import Sequence

from hullwatch.records.fields import Fault, is_number, lacking, locate
from hullwatch.records.layouts import BLANK, Declarations, Layout, widest
from hullwatch.records.limits import MAX_COLUMNS, MAX_TITLES
from hullwatch.records.rows import Aside
from hullwatch.records.table import Table

HAS_NUMBER = re.compile(rb"""[,;\t|] *["']?-?\d+(?:[.,;\t|"']|$)""")
"""Tells most rows from a header at a glance."""
TOTAL = re.compile(rb'"?(?:grand |sub)?totals?:?"?[,;\t|]', re.IGNORECASE)
MAX_LOGS = 64


class Headers:
    def __init__(self, format: Table) -> None:
        self._columns = format.pipeline.records.columns
        self._required = [field for field in format.fields if field.required]
        self.forget()

    def forget(self) -> None:
        self.layout: Layout | None = None
        self.titles = 0
        self._declarations = Declarations()
        self._logs: dict[int, Layout] = {}

    def layout_of(self, line: bytes, aside: Aside) -> Layout | None:
        """None for a line that is no row."""
        if self.layout and line[:1] not in b"#@%" and HAS_NUMBER.search(line) and not TOTAL.match(line):
            return self._by_width(line, self.layout) if len(self._logs) > 1 else self.layout
        if BLANK.fullmatch(line):
            return None
        text = line.decode(errors="replace")
        if declared := self._declarations.read(text.strip()):
            if isinstance(declared, Layout):
                self._declare(declared)
            return None
        delimiter, cells = widest(text)
        if len(cells) > MAX_COLUMNS:
            raise Fault("too_large", f"The line has more than the limit of {MAX_COLUMNS} columns.")
        if not text.startswith("%") and self._is_header(cells):
            self.layout, self._logs = Layout("a header", [cell.strip() for cell in cells], delimiter), {}
            return None
        if self._is_remark(text, cells):
            aside.passed_over += 1
            return None
        if TOTAL.match(line):
            raise Fault("malformed", "The row is a spreadsheet's total, not a record. Remove it.")
        self.layout = self.layout or self._without_header(delimiter, cells)
        return self.layout

    def missing(self, names: Sequence[str]) -> list[str]:
        found = locate(self._required, names)
        return [field.name for field in self._required if field not in found]

    def _declare(self, layout: Layout) -> None:
        width = len(layout.names) - 2 * layout.wide_gaps
        self.layout, self._logs = layout, dict(list(self._logs.items())[-MAX_LOGS:]) | {width: layout}

    def _by_width(self, line: bytes, latest: Layout) -> Layout:
        """A shipper may interleave several Zeek logs, whose rows then differ only in their widths."""
        return self._logs.get(1 + line.count(latest.delimiter.encode()), latest)

    def _is_header(self, cells: Sequence[str]) -> bool:
        return len(locate(self._required, cells)) >= len(self._required) / 2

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
        if has_more or self.missing(names) or (texts and all(map(is_number, texts))):
            whose = f"The line is no row of the pipeline's {len(self._columns)} columns, and as a header it"
            raise lacking(self.missing(cells), whose if self._columns else "The header")
        return Layout("no header", names, delimiter)
