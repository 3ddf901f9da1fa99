"""Follow the headers of one stream of delimited lines, and say which layout each row has."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from hullwatch.data.arrays import Bools, Ints
from hullwatch.formats.limits import MAX_COLUMNS, MAX_TITLES
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.fields import Fault, is_number, lacking, locate
from hullwatch.formats.schema.logs import Log, Match, find_logs
from hullwatch.formats.schema.rows import Parsed
from hullwatch.formats.tables.columns import logs_in
from hullwatch.formats.tables.layouts import BLANK, NO_HEADER, Declarations, Layout, split, widest
from hullwatch.formats.tables.table import Table

HAS_NUMBER = re.compile(rb"""[,;\t|] *["']?-?\d+(?:[.,;\t|"'\n]|$)""")
"""Tells most rows from a header at a glance."""
TOTAL = re.compile(rb'(?i)^"?(?:grand |sub)?totals?:?"?[,;\t|]')
SUMMARY = (b"Summary", b"No matching flows")
"""What nfdump prints in place of, or after, its rows."""
MAX_LOGS = 64
MAX_DECLARED = 3900
"""Characters. A Kafka broker takes 4,096 beside a committed offset."""


class Headers:
    def __init__(self, format: Table, *, in_file: bool) -> None:
        self._format, self._log, self._in_file = format, format.log, in_file
        self.logs_of = lru_cache(maxsize=4 * MAX_LOGS)(self._logs_of)
        self._declarations = Declarations()
        self._by_width: dict[int, list[Layout]] = {}
        """A shipper may interleave several Zeek logs. The newest of each width comes first."""
        self._summary_lines = 0
        self.layout: Layout | None = None
        self.titles = 0

    def _logs_of(self, layout: Layout) -> list[Match] | str:
        """As `logs_in`, but a Zeek header may say outright that it is another log's."""
        kind = self._format.other_kind({"_path": layout.path}) if layout.path else ""
        try:
            logs = logs_in(self._format, layout.names)
        except Fault:
            if not kind:
                raise
            return kind
        return kind or logs if isinstance(logs, str) else logs

    def is_alone(self) -> bool:
        """Whether every row must have the current layout, whatever its width."""
        return self._in_file and len(self._by_width) == 1

    def has_rival(self) -> bool:
        """Whether a row as wide as the current layout could have another."""
        assert self.layout is not None
        is_foreign = not self._in_file and self.layout.is_zeeks and not self._is_own(self.layout)
        return len(self._by_width[self.layout.width]) > 1 or is_foreign or self._summary_lines > 0

    def are_rows(self, lines: Lines, layout: Layout) -> Bools:
        """The lines for which `layout_of` would give this layout, unless it has a rival."""
        first = lines.first_bytes
        rows = (first >= ord("0")) & (first <= ord("9"))
        if not (layout.is_zeeks and (rows | (first == ord("#"))).all()):
            rows = ~lines.start_with(b"#@%") & lines.match(HAS_NUMBER.pattern.decode())
            rows &= ~lines.match(TOTAL.pattern.decode())
        return rows if self.is_alone() else rows & (lines.count(layout.delimiter) + 1 == layout.width)

    def is_mixed(self) -> bool:
        """Whether rows of several of Zeek's logs may come."""
        return self.layout is not None and self.layout.is_zeeks and (len(self._by_width) > 1 or self.has_rival())

    def sort(self, lines: Lines) -> Iterator[tuple[Layout, Ints]]:
        """The rows for which `layout_of` would give each layout, as far as their cells show it."""
        widths = lines.count("\t") + 1
        for width, rivals in self._by_width.items():
            left = np.flatnonzero(widths == width)
            for layout in rivals if all(each.delimiter == "\t" and not each.wide_gaps for each in rivals) else ():
                if len(left) and (patterns := {at: each.pattern for at, each in self._patterns(layout.names)}):
                    cells = (f"(?:{patterns[at]})" if at in patterns else "[^\t]*" for at in range(max(patterns) + 1))
                    fits = lines.take(left).match("^" + "\t".join(cells) + "[\t\n]")
                    yield from [(layout, left[fits])] if fits.any() else ()
                    left = left[~fits]

    def layout_of(self, line: bytes, parsed: Parsed) -> Layout | None:
        """None for a line that is no row."""
        if self._in_file and self._is_summary(line):
            parsed.remarks += 1
            return None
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
            parsed.remarks += 1
            return None
        if TOTAL.match(line):
            raise Fault("malformed", "The row is a spreadsheet's total, not a record. Remove it.")
        return layout or self._declare(self._without_header(delimiter, cells))

    def declared(self) -> str:
        """Zeek's headers in force, as many as fit: first the pipeline's own logs, and the newest before the older."""
        layouts, text = [each for rivals in reversed(self._by_width.values()) for each in rivals], ""
        for layout in sorted(layouts, key=self._rank):
            text += layout.declaration if len(text) + len(layout.declaration) <= MAX_DECLARED else ""
        return text

    def _known(self, line: bytes) -> Layout | None:
        """Rows of several logs are told apart by their widths, and then by their cells."""
        if not self.layout:
            return None
        if self.is_alone() and not self.has_rival():
            return self.layout
        rivals = self._by_width.get(1 + line.count(self.layout.delimiter.encode()), [])
        if not any(each.is_zeeks for each in rivals):
            return rivals[0] if rivals else self.layout if self._in_file else None
        cells = split(line.decode(errors="replace"), rivals[0].delimiter, "")
        if fitting := next((each for each in rivals if self._fits(each.names, cells)), None):
            return fitting
        if not any(map(self._is_own, rivals)) and self._fits(self._format.columns_of(cells)[: len(cells)], cells):
            return None
        return next((each for each in rivals if not self._patterns(each.names)), rivals[0])

    def _fits(self, names: tuple[str, ...], cells: Sequence[str]) -> bool:
        patterns = self._patterns(names)
        return bool(patterns) and all(at < len(cells) and pattern.fullmatch(cells[at]) for at, pattern in patterns)

    def _patterns(self, names: tuple[str, ...]) -> list[tuple[int, re.Pattern[str]]]:
        return _cell_patterns(self._format.logs, names)

    def _rank(self, layout: Layout) -> int:
        try:
            logs = self.logs_of(layout)
        except Fault:
            logs = ""
        return len(self._format.logs) if isinstance(logs, str) else self._format.logs.index(logs[0].log)

    def _is_own(self, layout: Layout) -> bool:
        return self._rank(layout) == 0

    def _takes_header(self, text: str) -> bool:
        if declared := self._declarations.read(text.lstrip().rstrip(" ")):
            if isinstance(declared, Layout):
                self._declare(declared)
            return True
        delimiter, cells = widest(text)
        if len(cells) > MAX_COLUMNS or text.startswith("%"):
            return False
        names = tuple(cell.strip() for cell in cells)
        is_header = len(locate(self._log.required, names)) >= len(self._log.required) / 2
        if is_header := is_header or bool(find_logs(self._format.logs, names)):
            self._by_width = {}
            self._declare(Layout("a header", names, delimiter))
        return is_header

    def _declare(self, layout: Layout) -> Layout:
        """A log's new header replaces its old one of the same width."""
        is_read = self._rank(layout) < len(self._format.logs)
        rivals = [
            each
            for each in self._by_width.pop(layout.width, [])[:MAX_LOGS]
            if each.names != layout.names and not (is_read and self._rank(each) == self._rank(layout))
        ]
        self.layout = layout
        self._by_width = dict(list(self._by_width.items())[-MAX_LOGS:]) | {layout.width: [layout, *rivals]}
        return layout

    def _is_summary(self, line: bytes) -> bool:
        """The heading, and then a row of names and a row of totals."""
        is_summary = line in SUMMARY or (self._summary_lines > 0 and line.count(b",") == 5)
        self._summary_lines = 2 if line in SUMMARY else self._summary_lines - 1 if is_summary else 0
        return is_summary

    def _is_remark(self, text: str, cells: Sequence[str]) -> bool:
        """Whether a line is a title above the table, or a comment in it."""
        is_short = sum(bool(cell.strip()) for cell in cells) < min(max(2, len(self._log.fields) / 2 - 1), 6)
        if self.layout:
            return is_short and text.startswith("#")
        self.titles += 1
        return text.startswith(("#", "%")) or (is_short and self.titles <= MAX_TITLES)

    def _without_header(self, delimiter: str, cells: Sequence[str]) -> Layout:
        """The pipeline's own columns, if the line has enough of them and text where they have text.

        It may have more only if its cells are recognisably the log's.
        """
        columns = self._format.columns_of(cells)
        names = (*columns[: len(cells)], *[""] * (len(cells) - len(columns)))
        fields = [field for field in self._log.fields if field.kind != "label"]
        texts = [cells[at[0]] for field, at in locate(self._log.required, names).items() if field.kind == "text"]
        has_more = any(cell.strip() for cell in cells[len(columns) :]) and not self._fits(names, cells)
        has_fewer = len(locate(fields, names)) < len(locate(fields, columns))
        layout = Layout(NO_HEADER, names, delimiter)
        if has_more or has_fewer or not self._is_own(layout) or (texts and all(map(is_number, texts))):
            whose = f"The line is no row of the pipeline's {len(columns)} columns, and as a header it"
            raise lacking(self._log.missing(cells), whose if columns else "The header")
        return layout


@lru_cache(maxsize=4 * MAX_LOGS)
def _cell_patterns(logs: tuple[Log, ...], names: tuple[str, ...]) -> list[tuple[int, re.Pattern[str]]]:
    match = next(iter(find_logs(logs, names)), None)
    cells = match.log.cells if match else {}
    return [(at, re.compile(cells[name])) for at, name in enumerate(names) if name in cells]
