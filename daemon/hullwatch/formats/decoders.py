"""Messages or lines in, a batch out. A bad record is set aside and its neighbours are decoded."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.categorical import Categorical
from hullwatch.formats.decoded import Decoded
from hullwatch.formats.fields import Fault
from hullwatch.formats.json_records import UNREADABLE, JsonRecords, parse
from hullwatch.formats.limits import MAX_LINE, MAX_TEXT
from hullwatch.formats.registry import format_for
from hullwatch.formats.rows import Aside, Rows
from hullwatch.formats.tables.table import Table
from hullwatch.formats.tables.text_records import TextRecords

TAB, LINE_FEED, RETURN = b"\t\n\r"
SLICE_BYTES = 1 << 17
"""The Python objects of so much JSON are still in the cache when they are turned into columns."""
OBJECT_LINE = re.compile(rb"^[ \t]*+\{.*\}[ \t\r]*+$", re.MULTILINE)
JSON_START = re.compile(rb"\s*+(?:\{|\[\s*+(?:\{|$))")


def decoder_for(pipeline: Pipeline, stream: str, *, lines: bool = False) -> "Decoder":
    """The decoder of one joined sensor, or of one site. With `lines` its values are the lines of a file."""
    if pipeline.records.joined and stream in pipeline.sensors:
        return Decoder(format_for(pipeline, [stream]), lines=lines)
    return Decoder(format_for(pipeline), site=stream, lines=lines)


@dataclass
class _Sorted:
    """One call's input, by syntax."""

    records: list[Any] = field(default_factory=list)
    record_places: list[int] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    line_places: list[int] = field(default_factory=list)


class Decoder:
    def __init__(self, format: Table, *, site: str = "", lines: bool = False) -> None:
        self.format, self.site = format, site
        self._reads_file, self._holds_json = lines, False
        self._json, self.text = JsonRecords(format.fields), TextRecords(format, in_file=lines)

    def decode(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> Decoded:
        return self.finish(*self.read(values, keys))

    def next_file(self) -> None:
        self._holds_json = False
        self.text.headers.forget()

    def read(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> tuple[Rows, Aside]:
        """The input fields of every record that is sound and has an id."""
        aside = Aside()
        if self._reads_file and not (self._holds_json or self.text.headers.layout):
            # Among JSON lines, a line of anything else is a broken record and not a table's title.
            self._holds_json = bool(OBJECT_LINE.search(b"\n".join(values[:3]).removeprefix(BOM_UTF8)))
        rows = self._read_exact(values) or self._read_mixed(values, aside)
        if not all(rows.columns[self.format.id].tolist()):
            rows = self._name_by_keys(rows, values, keys, aside)
        aside.rejects.sort(key=lambda reject: reject.place)
        return rows, aside

    def finish(self, rows: Rows, aside: Aside) -> Decoded:
        """Turn fields into features."""
        batch = self.format.in_traffic(self.format.batch(rows.columns), rows.columns)
        if self.site:
            batch = batch.with_flows(site=Categorical.full(len(batch), self.site))
        labels = self.format.labels(rows.columns)
        rejects, signatures = tuple(aside.rejects), tuple(aside.signatures)
        return Decoded(batch, rows.places, labels, rejects, aside.passed_over, signatures, self.text.headers.declared())

    def _read_exact(self, values: Sequence[bytes]) -> Rows | None:
        """The usual case, with no Python step for each record."""
        longest, parts = max(map(len, values), default=0), []
        if not 0 < longest <= MAX_LINE:
            return None
        for first in range(0, len(values), step := 1 + SLICE_BYTES // longest):
            try:
                messages = list(map(self._json.exact, values[first : first + step]))
            except UNREADABLE:
                return None
            if not all(messages):
                return None
            records, places = list(chain.from_iterable(messages)), np.arange(first, first + len(messages))
            if len(records) > len(messages):
                places = places.repeat(list(map(len, messages)))
            parts.append(self._json.rows(records, places))
        return Rows.merge(parts)

    def _read_mixed(self, values: Sequence[bytes], aside: Aside) -> Rows:
        if self._reads_file and not self._holds_json and _are_plain_lines(values):
            found = _Sorted(lines=list(values), line_places=list(range(len(values))))
        else:
            found = self._sort_all(values, aside)
        objects = self._json.rows(found.records, np.array(found.record_places, dtype=int))
        return Rows.merge([objects, *self.text.read(found.lines, found.line_places, aside)])

    def _sort_all(self, values: Sequence[bytes], aside: Aside) -> _Sorted:
        found = _Sorted()
        for place, value in enumerate(values):
            pieces = self._pieces(value)
            for piece in [value] if len(pieces) > 1 and self._exact(value) else pieces:
                try:
                    self._sort(piece, place, found, aside)
                except Fault as fault:
                    aside.rejects.append(fault.reject(place, piece))
        return found

    def _pieces(self, value: bytes) -> Sequence[bytes]:
        """A message's records: its lines, unless it is one object over several lines, or no records at all."""
        value = value.removeprefix(BOM_UTF8)
        if len(lines := value.splitlines()) < 2:
            return lines or [value]
        is_delimited = self._reads_file or (self.format.delimited_messages and TAB in value)
        if _is_one_object(value) or not (OBJECT_LINE.search(value) or (is_delimited and not JSON_START.match(value))):
            return [value]
        return [line for line in lines if line.strip()]

    def _sort(self, piece: bytes, place: int, found: _Sorted, aside: Aside, *, wrapped: bool = False) -> None:
        if len(piece) > MAX_LINE:
            raise Fault("too_large", f"The record is longer than the limit of {MAX_LINE:,} bytes.")
        if self._is_delimited(piece):
            found.lines.append(piece)
            found.line_places.append(place)
            return
        if self._reads_file and piece.startswith(b"#"):
            aside.passed_over += 1
            return
        if not (records := self._exact(piece)):
            inner = self.format.unwrap(parse(piece), aside)
            if isinstance(inner, dict):
                records = [self._json.loose(inner)]
            elif inner is None:
                aside.passed_over += 1
            elif wrapped:
                raise Fault("malformed", "The record is wrapped twice. Send the log's own line.")
            else:
                self._sort(inner.strip(b"\r\n"), place, found, aside, wrapped=True)
        found.records += records
        found.record_places += [place] * len(records)

    def _exact(self, value: bytes) -> list[Any]:
        try:
            return self._json.exact(value) if len(value) <= MAX_LINE else []
        except UNREADABLE:
            return []

    def _is_delimited(self, piece: bytes) -> bool:
        if JSON_START.match(piece) or LINE_FEED in piece or RETURN in piece:
            return False
        if self._reads_file and not (self._holds_json and piece.strip()):
            return True
        return self.format.delimited_messages and (TAB in piece or piece.startswith(b"#separator"))

    def _name_by_keys(self, rows: Rows, values: Sequence[bytes], keys: Sequence[bytes | None], aside: Aside) -> Rows:
        ids = rows.columns[self.format.id]
        unnamed = np.flatnonzero(ids == "")
        if len(unnamed) == len(keys) and (rows.places[unnamed] == np.arange(len(keys))).all():
            # The usual case: each message is one record, with a sound key.
            with suppress(UnicodeDecodeError):
                names = [key.decode() if key else "" for key in keys]
                if all(names) and self.site not in names and max(map(len, names)) <= MAX_TEXT // 4:
                    ids[unnamed] = names
                    return rows
        sharers = np.bincount(rows.places[unnamed]).tolist()
        for row, place in zip(unnamed.tolist(), rows.places[unnamed].tolist(), strict=True):
            try:
                ids[row] = self._id_from(keys[place] if sharers[place] == 1 else None)
            except Fault as fault:
                aside.rejects.append(fault.reject(place, values[place]))
        named = ids != ""
        return rows if named.all() else rows.take(named)

    def _id_from(self, key: bytes | None) -> str:
        if key and len(key) > MAX_TEXT:
            raise Fault("too_large", f"The message's key is longer than an id's limit of {MAX_TEXT} bytes.")
        try:
            id = (key or b"").decode()
        except UnicodeDecodeError:
            id = ""
        if id in ("", self.site):
            raise Fault("no_id", f"The record has no {self.format.id}. Give it one, or a message keyed by one.")
        return id


def _are_plain_lines(values: Sequence[bytes]) -> bool:
    """Whether none of them can be JSON or needs trimming."""
    text = b"".join(values)
    return max(map(len, values), default=0) <= MAX_LINE and not any(mark in text for mark in b"{[\r\n" + BOM_UTF8[:1])


def _is_one_object(value: bytes) -> bool:
    return value.lstrip()[:64].split(b"\n")[0].strip() == b"{" and value.rstrip().endswith(b"\n}")
