"""Read a table that no pipeline describes yet, and say what each of its columns holds."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import pyarrow as pa

from hullwatch.errors import HullwatchError
from hullwatch.formats.files.sources import LogFile, files_in, is_parquet, lines_in, name_of, parquet_tables
from hullwatch.formats.json.envelopes import flatten, parse
from hullwatch.formats.limits import MAX_COLUMNS, MAX_TEXT
from hullwatch.formats.schema.fields import NO_NUMBER, Fault, is_number
from hullwatch.formats.tables.delimited import parse_cells
from hullwatch.formats.tables.layouts import BLANK, NO_HEADER, Declarations, Layout, widest

SAMPLE_BYTES = 32 << 20
ROWS = 50_000
"""Taken evenly from the first `SAMPLE_BYTES`."""
NO_VALUE = {*NO_NUMBER, "nan", "inf", "-inf", "infinity", "-infinity", "n/a"}
ADDRESS = re.compile(r"(\d{1,3}\.){3}\d{1,3}\b.*|([0-9a-f]{0,4}:){3,7}[0-9a-f.]{0,15}|[0-9a-f]*::[0-9a-f:]*", re.I)
TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([ T].*)?|\d\d?:\d\d(:\d\d.*)?|1[2-9]\d{8}(\d{3})?(\.\d+)?")
ID_WORDS = {"id", "uid", "uuid", "guid", "index", "idx", "unnamed", "rowid", "flowid", "seq"}
TIME_WORDS = {"ts", "timestamp", "date", "datetime", "stime", "ltime", "epoch"}
ADDRESS_WORDS = {"addr", "address", "srcip", "dstip", "saddr", "daddr", "srcaddr", "dstaddr", "mac"}
SOURCE_WORDS = {"src", "source", "orig", "client", "cli", "s"}
SOURCE_PORT = re.compile(r"(?:l4|tcp|udp)?(?:s|src|source|orig|client|cli)(?:transport)?(?:port|prt|pt)|sp")


@dataclass(frozen=True, eq=False)
class SampledColumn:
    name: str
    values: Counter[str]
    """Each value that is set, with its count."""
    cells: Sequence[str]
    """Row by row, and empty where it is unset."""
    follows_address: bool = False
    """Whether it comes right after the table's first column of addresses."""

    @cached_property
    def words(self) -> list[str]:
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @cached_property
    def is_numeric(self) -> bool:
        """One value in twenty may be wrong: a reject is better than a category for every number."""
        return sum(count for value, count in self.values.items() if is_number(value)) >= 0.95 * self.values.total()

    def unfit(self) -> str:
        """Why a model should not see this column, if there is a reason."""
        words, total, distinct = self.words, self.values.total(), len(self.values)
        if not words or not total:
            return "it is empty" if words else "it has no name"
        if self._is_source_port():
            return "it looks like a source port, which is chosen at random"
        if self._all(ADDRESS) or words[-1] in {*ADDRESS_WORDS, "ip"}:
            return "it looks like an address"
        if self._all(TIME) or words[-1] in TIME_WORDS:
            return "it looks like a time"
        ends = set() if words[-1] in ("p", "port") else {words[0], words[-1]}
        if ends & ID_WORDS or words == ["no"] or (total > 10 and self._counts_rows()):
            return "it looks like an id"
        if not self.is_numeric and distinct > max(10, 0.5 * total):
            return "it looks like an id or free text"
        return "its values are too long" if max(len(value.encode()) for value in self.values) > MAX_TEXT else ""

    def _is_source_port(self) -> bool:
        """By its name, unless that counts or averages ports. Without a name, by ephemeral values that seldom repeat."""
        if re.fullmatch(r"column_\d+", self.name):
            ports = [int(value) for value in self.values if re.fullmatch(r"\d{1,5}", value)]
            ephemeral = sum(32768 <= port < 65536 for port in ports)
            return self.follows_address and max(ports, default=0) < 65536 and ephemeral > len(self.values) / 3 > 3
        names_port = {"port", "p"} & {self.words[0], self.words[-1]} and SOURCE_WORDS & {*self.words}
        return bool((names_port and len(self.words) <= 4) or SOURCE_PORT.fullmatch("".join(self.words)))

    def holds_addresses(self) -> bool:
        return bool(self.values) and self._all(ADDRESS)

    def _all(self, pattern: re.Pattern[str]) -> bool:
        values = list(islice(self.values, 500))
        return sum(bool(pattern.fullmatch(value[:100])) for value in values) >= 0.9 * len(values)

    def _counts_rows(self) -> bool:
        if len(self.values) < self.values.total() or not all(re.fullmatch(r"\d{1,18}", value) for value in self.values):
            return False
        numbers = list(map(int, self.values))
        return numbers == sorted(numbers) and len({b - a for a, b in pairwise(numbers)}) == 1


def sample_columns(path: str) -> tuple[list[SampledColumn], bool]:
    """The table's columns, and whether the file names them."""
    if (file := next(files_in(path), None)) and is_parquet(file):
        return _parquet_columns(file), True
    lines = [line for _, line in lines_in(path, SAMPLE_BYTES) if not BLANK.fullmatch(line)]
    try:
        if lines and lines[0].lstrip().startswith(b"{"):
            return _json_columns(lines[:: 1 + len(lines) // ROWS]), True
        layout, first = _layout(lines)
    except Fault as fault:
        raise HullwatchError(f"{name_of(path)}: {fault.detail}") from None
    rows = [line for line in lines[first:] if line[:1] not in b"#%" and not (first and line == lines[first - 1])]
    arrays, _ = parse_cells(layout, b"\n".join([*rows[:: 1 + len(rows) // ROWS], b""]), range(len(layout.names)))
    if not len(arrays[0]):
        raise HullwatchError(f"{name_of(path)}: the table has no rows. Give a file with labelled records.")
    cells = (array.to_pylist() for array in arrays.values())
    return _columns(zip(layout.names, cells, strict=True)), layout.origin != NO_HEADER


def _layout(lines: Sequence[bytes]) -> tuple[Layout, int]:
    """The layout, and the index of the first row. The table starts where lines reach their commonest width."""
    declarations, texts = Declarations(), [line.decode(errors="replace") for line in lines[: MAX_COLUMNS + 500]]
    for at, text in enumerate(texts):
        if isinstance(layout := declarations.read(text.strip()), Layout):
            return layout, at + 1
    splits = [widest(text) for text in texts[:200]]
    shapes = Counter((delimiter, len(cells)) for delimiter, cells in splits if 1 < len(cells) <= MAX_COLUMNS)
    for at, (delimiter, cells) in enumerate(splits):
        if shapes and (delimiter, len(cells)) == shapes.most_common(1)[0][0] and 2 * cells.count("") < len(cells):
            if sum(map(is_number, cells)) > len(cells) / 10:
                return Layout(NO_HEADER, tuple(f"column_{n + 1}" for n in range(len(cells))), delimiter), at
            return Layout("a header", tuple(cell.strip() for cell in cells), delimiter), at + 1
    raise Fault("malformed", "Not a table. Part its columns by commas, semicolons, tabs or bars.")


def _json_columns(lines: Sequence[bytes]) -> list[SampledColumn]:
    """Only a field that every record has can be a feature."""
    columns: dict[str, list[str | None]] = {name: [] for name in flatten(parse(lines[0]))}
    for record in map(flatten, map(parse, lines)):
        for name in list(columns):
            if name not in record or isinstance(record[name], dict | list | bool):
                del columns[name]
            else:
                columns[name].append(None if record[name] is None else str(record[name]))
    return _columns(columns.items())


def _parquet_columns(file: LogFile) -> list[SampledColumn]:
    return _columns(
        (name, [None if cell is None else str(cell) for cell in cells.to_pylist()])
        for table in islice(parquet_tables(file, ROWS), 1)
        for name, cells in zip(table.column_names, table.columns, strict=True)
        if not (pa.types.is_nested(cells.type) or pa.types.is_boolean(cells.type))
    )


def _columns(table: Iterable[tuple[str, Sequence[str | None]]]) -> list[SampledColumn]:
    columns: list[SampledColumn] = []
    first_address = None
    for place, (name, given) in enumerate(table):
        tidy = {cell: "" if (cell or "").strip().lower() in NO_VALUE else str(cell).strip() for cell in set(given)}
        cells = list(map(tidy.__getitem__, given))
        columns.append(SampledColumn(name, Counter(filter(None, cells)), cells, first_address == place - 1))
        if first_address is None and columns[-1].holds_addresses():
            first_address = place
    return columns
