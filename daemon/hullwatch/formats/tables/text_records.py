"""Sort the delimited lines of a stream into headers and rows, and read the rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from hullwatch.formats.fields import Fault, lacking
from hullwatch.formats.limits import MAX_CELL_LINES
from hullwatch.formats.rows import Aside, Rows
from hullwatch.formats.tables.headers import Headers
from hullwatch.formats.tables.layouts import Layout, split
from hullwatch.formats.tables.table import Table

ROW_NUMBER = re.compile(r"\d{1,9}(?:[.,]0+)?")


class TextRecords:
    def __init__(self, format: Table, *, in_file: bool) -> None:
        self._format = format
        self.headers = Headers(format, in_file=in_file)

    def read(self, lines: Sequence[bytes], places: Sequence[int], aside: Aside) -> list[Rows]:
        groups: dict[Layout, tuple[list[bytes], list[int]]] = defaultdict(lambda: ([], []))
        at = 0
        while at < len(lines):
            line, place, span = lines[at], places[at], 1
            try:
                if layout := self.headers.layout_of(line, aside):
                    if layout.quote and ord(layout.quote) in line:
                        span = _span(lines[at : at + MAX_CELL_LINES], layout)
                        line = b"\n".join(lines[at : at + span])
                    rows, row_places = groups[layout]
                    rows.append(line)
                    row_places.append(place)
            except Fault as fault:
                aside.rejects.append(fault.reject(place, line))
            at += span
        return list(filter(None, (self._read_group(layout, *group, aside) for layout, group in groups.items())))

    def _read_group(self, layout: Layout, lines: list[bytes], places: list[int], aside: Aside) -> Rows | None:
        from hullwatch.formats.tables.delimited import (
            read_rows,  # A scorer that reads only JSON is spared PyArrow's memory.
        )

        if self._format.is_other(layout.names):
            aside.passed_over += len(lines)
            return None
        if missing := self.headers.missing(layout.names):
            aside.rejects += map(lacking(missing, "The header").reject, places, lines)
            return None
        rows = read_rows(self._format.fields, layout, lines, places, aside)
        # Every file counts its rows from the start again, so a row's number names no connection.
        ids = rows.columns[self._format.id]
        ids[[row for row, id in enumerate(ids.tolist()) if ROW_NUMBER.fullmatch(id)]] = ""
        return rows


def _span(lines: Sequence[bytes], layout: Layout) -> int:
    """How many of the lines the first row takes: more than one if a quoted cell holds a line break."""
    closed = _closed_row(layout.delimiter, layout.quote)
    if closed.fullmatch(lines[0]):
        return 1
    for count in range(2, len(lines) + 1):
        if ord(layout.quote) in lines[count - 1] and closed.fullmatch(row := b"\n".join(lines[:count])):
            if len(split(row.decode(errors="replace"), layout.delimiter, layout.quote)) == len(layout.names):
                return count
            break
    raise Fault("malformed", "A quote is opened and never closed. Close it or remove it.")


@cache
def _closed_row(delimiter: str, quote: str) -> re.Pattern[bytes]:
    gap = re.escape(delimiter)
    cell = f"(?:{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}|(?!{quote}))[^{gap}\\n]*+"
    return re.compile(f"{cell}(?:{gap}{cell})*+".encode())
