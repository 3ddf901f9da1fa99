"""Messages or lines in, a batch out. A bad record is set aside and its neighbours are decoded."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.formats.decoded import Decoded, Reject
from hullwatch.formats.events.event_log import EventLog
from hullwatch.formats.events.event_reader import EventReader
from hullwatch.formats.json.encoding import encode
from hullwatch.formats.json.json_splitter import FOLDED, JsonSplitter
from hullwatch.formats.limits import MAX_TEXT
from hullwatch.formats.line_parser import LineParser
from hullwatch.formats.lines import Lines
from hullwatch.formats.registry import format_for
from hullwatch.formats.schema.fields import Fault
from hullwatch.formats.schema.rows import Parsed, Rows
from hullwatch.formats.tables.table import Table

OBJECT_LINE = re.compile(rb"^[^{\n]*+\{.*\}[ \t\r]*+$", re.MULTILINE)
FOLDED_LINE = r"^\s*[\[{]\s*$"


def decoder_for(pipeline: Pipeline, stream: str, *, site: str | None = None, lines: bool = False) -> "Decoder":
    """The decoder of one joined sensor, or of one site's input. With `lines` its values are the lines of a file."""
    if pipeline.records.joined and stream in pipeline.sensors:
        return Decoder(format_for(pipeline, [stream]), lines=lines)
    return Decoder(format_for(pipeline), stream=stream, site=stream if site is None else site, lines=lines)


class Decoder:
    def __init__(self, format: Table, *, stream: str = "", site: str = "", lines: bool = False) -> None:
        self.format, self._stream, self.site, self._in_file = format, stream, site, lines
        self._parser = LineParser(format, in_file=lines)
        self._splitter: JsonSplitter | None = None
        self._noted: set[str] = set()
        self._events = EventReader(format.event_logs)

    def decode(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> Decoded:
        parsed = self._parser.read(self._lines(values))
        identify(
            self.format,
            parsed,
            lambda lines: self._ids_in(keys, parsed.places[lines]),
            lambda line: values[parsed.places[line]],
        )
        is_sensors_log = self._in_file and self.format.event_logs and not self._splitter
        decoded = self._decoded(self.format.connections(parsed), parsed, as_written=True)
        return replace(decoded, lines_to_keep=self._to_keep(values, parsed) if is_sensors_log else None)

    def write_times(self, values: Sequence[bytes]) -> Floats:
        """About when the sensor wrote each message, or minus infinity. For a decoder that decodes nothing."""
        parsed, times = self._parser.read(self._lines(values)), np.full(len(values), -inf)
        for log in parsed.parts:
            rows = parsed.rows(log)
            np.fmax.at(times, parsed.places[rows.places], self.format.write_times(log, rows))
        return times

    def flush(self, idle: float = inf) -> Decoded:
        """The connections that were held for more of their records, now that none came for `idle` seconds."""
        held = self._decoded(self.format.flush(idle), Parsed(np.zeros(1, int)))
        return replace(held, events=self._events.flush().at_site(self.site)) if idle == inf else held

    def finish(self, parsed: Parsed) -> Decoded:
        """Turn fields into features. Call it once for all records, in their order."""
        return self._decoded(self.format.connections(parsed), parsed)

    def _decoded(self, rows: Rows, parsed: Parsed, *, as_written: bool = False) -> Decoded:
        """A stream's lines are in the order in which they were written. Those of several whole files are not."""
        format = self.format
        events, records = self._events.read(parsed, rows.places if as_written else None)
        batch = format.in_traffic(format.batch(rows), rows, records)
        if self.site:
            batch = replace(batch, flows=replace(batch.flows, site=Categorical.full(len(batch), self.site)))
        notes = list(parsed.notes)
        if absent := [name for name in format.absent_fields(batch, rows) if name not in self._noted]:
            self._noted.update(absent)
            notes.append(f"The records lack {', '.join(absent)}. They are judged on the rest.")
        others, event_records = others_in(format, parsed)
        return Decoded(
            batch,
            parsed.places[rows.places],
            format.labels(rows.columns),
            rejects_in(parsed),
            parsed.remarks + others.total() - event_records,
            format.signatures(parsed),
            self._parser.text.headers.declared(),
            others,
            event_records,
            tuple(notes),
            events.at_site(self.site),
        )

    def _to_keep(self, values: Sequence[bytes], parsed: Parsed) -> list[bytes]:
        """The headers and the records that were read. Those of private logs are written anew."""
        lines, kept = np.array(values, object), np.zeros(len(values), bool)
        kept[parsed.places[parsed.headers]] = True
        for log in parsed.parts:
            kept[places := parsed.places[parsed.rows(log).places]] = True
            if isinstance(log, EventLog) and log.is_private:
                lines[places] = np.array(encode(log.harmless, parsed.rows(log)), object)
        return list(lines[kept])

    def _lines(self, values: Sequence[bytes]) -> Lines:
        lines = Lines.split(b"\n".join([*values, b""]))
        if len(lines) != len(values) or b"\r" in lines.data:
            pieces = list(map(self._pieces, values))
            places = np.arange(len(values)).repeat(list(map(len, pieces)))
            lines = Lines.of([line for each in pieces for line in each], places)
        if not self._in_file:
            return lines
        is_undecided = not (self._splitter or self._parser.holds_json or self._parser.text.headers.layout)
        if is_undecided and lines.match(FOLDED_LINE).any():
            self._splitter = JsonSplitter()
        if self._splitter is None:
            return lines
        objects = self._splitter.feed(lines.data.decode(errors="replace"))
        return Lines.of([text for _, text in objects], lines.places[[max(line, 0) for line, _ in objects]])

    def _pieces(self, value: bytes) -> Sequence[bytes]:
        """A message's records: its lines, unless its objects span lines or it holds no records at all."""
        if len(lines := value.removeprefix(BOM_UTF8).splitlines()) < 2:
            return lines or [b""]
        if FOLDED.match(text := b"\n".join(lines)):
            return [piece for _, piece in JsonSplitter().feed(text.decode(errors="replace"), last=True)] or [b"[]"]
        if OBJECT_LINE.search(text) or (not text.lstrip().startswith(b"{") and self._is_delimited(text)):
            return list(filter(bytes.strip, lines))
        return [b" ".join(lines)]

    def _is_delimited(self, text: bytes) -> bool:
        pattern = self.format.delimited_messages
        return self._in_file or bool(pattern and re.search(pattern, text.decode(errors="replace")))

    def _ids_in(self, keys: Sequence[bytes | None], places: Ints) -> list[str]:
        """A key names a record only if it is the one record of its message that has no id."""
        sharers = np.bincount(places)[places].tolist()
        ids = [(keys[place] or b"").decode(errors="replace") for place in places.tolist()]
        return [
            id if count == 1 and id != self._stream and "\N{REPLACEMENT CHARACTER}" not in id else ""
            for id, count in zip(ids, sharers, strict=True)
        ]


def identify(
    format: Table, parsed: Parsed, ids_at: Callable[[Ints], list[str]], text_at: Callable[[int], bytes]
) -> None:
    """Give every connection an id: its own, or the one of its line, or else one that the format can derive."""
    if not (rows := parsed.rows(format.log)):
        return
    ids = format.ids(rows.columns)
    if len(unnamed := np.flatnonzero(ids == "")):
        given = ids_at(rows.places[unnamed])
        ids[unnamed] = given
        if not all(given):
            ids = np.where(ids == "", format.derived_ids(rows.columns), ids)
        faults = dict.fromkeys(
            np.flatnonzero(ids == "").tolist(),
            Fault("no_id", f"The record has no {format.id}. Give it one, or a message keyed by one."),
        )
        if max(map(len, given)) > MAX_TEXT // 4:
            fault = Fault("too_large", f"The message's key is longer than an id's limit of {MAX_TEXT} bytes.")
            faults |= {
                row: fault for row, id in zip(unnamed.tolist(), given, strict=True) if len(id.encode()) > MAX_TEXT
            }
        for row, fault in faults.items():
            parsed.rejects.append(fault.reject(line := int(rows.places[row]), text_at(line)))
        if faults:
            rows, ids = rows.take(kept := np.delete(np.arange(len(rows)), list(faults))), ids[kept]
    parsed.parts[format.log] = [replace(rows, columns=rows.columns | {format.id: ids})]


def rejects_in(parsed: Parsed) -> tuple[Reject, ...]:
    rejects = sorted(parsed.rejects, key=lambda reject: reject.place)
    return tuple(replace(reject, place=int(parsed.places[reject.place])) for reject in rejects)


def others_in(format: Table, parsed: Parsed) -> tuple[Counter[str], int]:
    """The records that are no connections, by kind, and how many of them were read as events."""
    read = Counter({log.name: sum(map(len, parts)) for log, parts in parsed.parts.items() if log is not format.log})
    return parsed.others + read, sum(read[log.name] for log in format.event_logs)
