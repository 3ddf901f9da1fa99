"""Sort the delimited lines of a stream into headers and rows, and read the rows."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from hullwatch.data.arrays import Bools, Ints
from hullwatch.formats.limits import MAX_CELL_LINES
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.fields import Fault
from hullwatch.formats.schema.rows import Parsed
from hullwatch.formats.tables.delimited import read_rows
from hullwatch.formats.tables.headers import Headers
from hullwatch.formats.tables.layouts import Layout, split
from hullwatch.formats.tables.table import Table

FEW = 100
"""Fewer rows of mixed logs are quicker to sort one by one."""


class TextRecords:
    def __init__(self, format: Table, *, in_file: bool) -> None:
        self._format = format
        self.headers = Headers(format, in_file=in_file)

    def read(self, lines: Lines, parsed: Parsed) -> None:
        numbers: dict[Layout, int] = {}
        layouts, continues = np.full(len(lines), -1), np.zeros(len(lines), bool)
        irregular: dict[tuple[Layout, bool], Ints] = {}
        at = sorted_until = 0
        no_rows = np.append(np.flatnonzero(~lines.start_with(b"0123456789")), len(lines))
        while at < len(lines):
            if at >= sorted_until and self.headers.is_mixed():
                sorted_until = int(no_rows[no_rows.searchsorted(at)])
                run = np.arange(at, sorted_until)
                for each, rows in self.headers.sort(lines.take(run)) if len(run) >= FEW else ():
                    layouts[run[rows]] = numbers.setdefault(each, len(numbers))
                unsorted = np.append(run[layouts[run] < 0], sorted_until)
            if layouts[at] >= 0:
                at = int(unsorted[unsorted.searchsorted(at)])
                continue
            layout, end = self.headers.layout, at
            # Take at once the lines up to the next one that could be anything but a row of the same layout.
            if layout and not self.headers.has_rival() and len(irregular) < 64:
                if (key := (layout, self.headers.is_alone())) not in irregular:
                    irregular[key] = np.flatnonzero(np.append(~self._are_plain_rows(lines, layout), True))
                end = int(irregular[key][irregular[key].searchsorted(at)])
            if end == at:
                end += 1
                try:
                    layout = self.headers.layout_of(lines[at], parsed)
                    parsed.headers += [] if layout else [int(lines.places[at])]
                    if layout and layout.quote and not _closed_row(layout.delimiter, layout.quote).fullmatch(lines[at]):
                        end = at + _span([lines[row] for row in range(at, len(lines))[:MAX_CELL_LINES]], layout)
                        continues[at + 1 : end] = True
                except Fault as fault:
                    layout = None
                    parsed.rejects.append(fault.reject(int(lines.places[at]), lines[at]))
            if layout:
                layouts[at:end] = numbers.setdefault(layout, len(numbers))
            at = end
        for layout, number in numbers.items():
            group, starts = lines.take(layouts == number), ~continues[layouts == number]
            self._read_group(
                layout, Lines(group.data, group.offsets[np.append(starts, True)], group.places[starts]), parsed
            )

    def _are_plain_rows(self, lines: Lines, layout: Layout) -> Bools:
        plain = self.headers.are_rows(lines, layout)
        if layout.quote and layout.quote.encode() in lines.data:
            pattern = _closed_row(layout.delimiter, layout.quote).pattern.decode()
            plain &= lines.match(f"^(?:{pattern.replace('*+', '*').replace('++', '+')})\n$")
        return plain

    def _read_group(self, layout: Layout, lines: Lines, parsed: Parsed) -> None:
        try:
            logs = self.headers.logs_of(layout)
        except Fault as fault:
            parsed.rejects += (fault.reject(*line) for line in lines)
            return
        if isinstance(logs, str):
            parsed.others[logs] += len(lines)
        else:
            read_rows(self._format, logs, layout, lines, parsed)


def _span(lines: Sequence[bytes], layout: Layout) -> int:
    """How many of the lines the first row takes, when one of its quoted cells holds a line break."""
    closed = _closed_row(layout.delimiter, layout.quote)
    for count in range(2, len(lines) + 1):
        if ord(layout.quote) in lines[count - 1] and closed.fullmatch(row := b"\n".join(lines[:count])):
            if len(split(row.decode(errors="replace"), layout.delimiter, layout.quote)) == len(layout.names):
                return count
            break
    raise Fault("malformed", "A quote is opened and never closed. Close it or remove it.")


@cache
def _closed_row(delimiter: str, quote: str) -> re.Pattern[bytes]:
    """Without its possessive marks, the pattern is RE2's too."""
    gap = f"\\x{ord(delimiter):02x}"
    cell = f"(?:(?:{quote}(?:[^{quote}]++|{quote}{quote})*+{quote})?(?:[^{gap}{quote}\\n][^{gap}\\n]*+)?)"
    return re.compile(f"{cell}(?:{gap}{cell})*+".encode())
