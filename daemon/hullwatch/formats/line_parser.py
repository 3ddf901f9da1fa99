"""Lines in, rows out: tell JSON from delimited text, cut off prefixes, and read what envelopes hold."""

import re
from codecs import BOM_UTF8
from dataclasses import replace

import numpy as np

from hullwatch.data.arrays import Bools
from hullwatch.formats.json.envelopes import OBJECT_START
from hullwatch.formats.json.json_records import JsonRecords
from hullwatch.formats.limits import MAX_ENVELOPES, MAX_LINE
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.fields import Fault
from hullwatch.formats.schema.rows import Parsed
from hullwatch.formats.tables.table import Table
from hullwatch.formats.tables.text_records import TextRecords

ROW_START = r"(\d{9,19}(\.\d+)?\t|\d{4}-\d\d-\d\dT[^ \t]+\t|#(separator |[a-z_]+\t))"
"""The time that starts a row of a Zeek log, or the keyword of a header line."""
LEADING = re.compile(rb"\A(?:\0++|\xef\xbb\xbf)*+(?:[ \t]++(?=[{\[]))?")
"""The hole that `copytruncate` leaves, a byte-order mark, and the space before JSON."""
RUN_TOGETHER = b'}{"type":"'
"""goflow2's workers write a record and its line feed apart, so now and then two records share a line."""
TOO_LONG = Fault("too_large", f"The record is longer than the limit of {MAX_LINE:,} bytes.")


class LineParser:
    """Holds what one stream or one file has shown of its syntax."""

    def __init__(self, format: Table, *, in_file: bool) -> None:
        self._format, self._in_file, self.holds_json = format, in_file, False
        self._json, self.text = JsonRecords(format), TextRecords(format, in_file=in_file)

    def read(self, lines: Lines) -> Parsed:
        parsed = Parsed(lines.places)
        self._read(replace(lines, places=np.arange(len(lines))), parsed, 0)
        self._format.adopt(parsed)
        return parsed

    def _read(self, lines: Lines, parsed: Parsed, depth: int) -> None:
        lines = _tidied(_parted(lines) if self._format.pipeline.records.format == "netflow" else lines)
        if len(lines.data) > MAX_LINE and (is_long := lines.lengths > MAX_LINE).any():
            parsed.rejects += (TOO_LONG.reject(*each) for each in lines.take(is_long))
            lines = lines.take(~is_long)
        lines = self._without_json_prefixes(lines)
        is_json = self._is_json(lines, depth)
        if self._in_file and self.holds_json:
            is_blank, is_comment = lines.lengths == 0, is_json & (lines.first_bytes == ord("#"))
            parsed.remarks += int(is_comment.sum())
            lines, is_json = lines.take(kept := ~is_blank & ~is_comment), is_json[kept]
        if not is_json.all():
            self.text.read(self._without_row_prefixes(lines.take(~is_json)), parsed)
        if is_json.any() and (inner := Lines.merge(self._json.read(lines.take(is_json), parsed))):
            if depth < MAX_ENVELOPES:
                self._read(inner, parsed, depth + 1)
            else:
                fault = Fault("too_large", f"The record is wrapped more than {MAX_ENVELOPES} times.")
                parsed.rejects += (fault.reject(*each) for each in inner)

    def _is_json(self, lines: Lines, depth: int) -> Bools:
        """Among JSON lines, a line of anything else is a broken record and not a table's title."""
        is_json = lines.first_bytes == ord("{")
        if (is_list := lines.first_bytes == ord("[")).any():
            is_json |= is_list & lines.match(r"^\[\s*(\{|\]?\s*$)")
        if self._in_file and not (self.holds_json or self.text.headers.layout):
            self.holds_json = bool((is_json & (lines.last_bytes == ord("}")))[:3].any())
        if is_json.all() or (self._in_file and not self.holds_json):
            return np.asarray(is_json)
        if not self._format.delimited_messages:
            return np.ones(len(lines), bool)
        return np.asarray(is_json | ~lines.match(self._format.delimited_messages))

    def _without_json_prefixes(self, lines: Lines) -> Lines:
        prefixed = (lines.last_bytes == ord("}")) & ~lines.start_with(b"{[#")
        if not prefixed.any() or (self._in_file and self.text.headers.layout and not self.holds_json):
            return lines
        # A comma or a quote before it makes the object a cell of a table, or the end of a broken record.
        prefixed &= lines.match(r'^(?:[^{",;|]|\[[^\]]*\]|\{[^{}"]*\}|[,;|] )*' + OBJECT_START)
        return lines.after(np.where(prefixed, lines.find(OBJECT_START), 0))

    def _without_row_prefixes(self, lines: Lines) -> Lines:
        if not self._format.delimited_messages or b" " not in lines.data:
            return lines
        if b"#011" in lines.data:  # How rsyslog writes a tab.
            lines = lines.changed(lines.count("\t") == 0, lambda line: line.replace(b"#011", b"\t"))
        prefixed = lines.match(rf"^[^\t#][^\t]* {ROW_START}")
        return lines.after(np.where(prefixed, lines.find(f" {ROW_START}") + 1, 0)) if prefixed.any() else lines


def _parted(lines: Lines) -> Lines:
    if RUN_TOGETHER not in lines.data:
        return lines
    pieces = [line.replace(RUN_TOGETHER, b"}\n" + RUN_TOGETHER[1:]).split(b"\n") for _, line in lines]
    return Lines.of([piece for each in pieces for piece in each], lines.places.repeat(list(map(len, pieces))))


def _tidied(lines: Lines) -> Lines:
    """A byte that is not UTF-8 is replaced, and is refused only in a column that is read."""
    untidy = lines.start_with(b"\0 \t" + BOM_UTF8[:1]) | (lines.last_bytes == ord(" "))
    if not lines.data.isascii():
        try:
            lines.data.decode()
        except UnicodeDecodeError:
            untidy[:] = True
    return lines.changed(untidy, _tidy)


def _tidy(line: bytes) -> bytes:
    line = LEADING.sub(b"", line).decode(errors="replace").encode()
    return trimmed if (trimmed := line.rstrip()).endswith(b"}") or not trimmed else line
