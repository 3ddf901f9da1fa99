"""The history's files, in a folder or a bucket. Their names are the whole catalogue.

A file holds what one writer stored for one site and day, between two of its stamps. A file whose stamps lie within
another's is left over from a merge, and is ignored. So every step is one whole file written, or one deleted.
"""

import errno
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from hullwatch.data.arrays import Ints
from hullwatch.formats.schema.arrow_arrays import from_numpy, to_numpy
from hullwatch.store.database import write_whole
from hullwatch.store.history.ecs_columns import DESTINATION, DURATION, ID, PORT, SCHEMA, TEXTS, TIME

FULL_ROWS = 1 << 18
"""A file of so many rows is merged no further. A merge holds fewer than twice as many in memory."""
GROUP_ROWS = 1 << 15
FALSE_MATCHES = 0.01
"""The share of row groups that a Bloom filter lets through in vain."""
PART_NAME = re.compile(r"(site=[\w%.~-]+/day=[\d-]+)/([0-9a-f]+)-(\d+)-(\d+)-(\d+)-(\d+)-(\d+)\.parquet")
FILE_SCHEMA = pa.schema({each.name: pa.string() if each.name in TEXTS else each.type for each in SCHEMA})
WITH_STATISTICS = [TIME, PORT, *(name for name in TEXTS if name.startswith(("source.", "destination.", "dns.")))]
"""Every search reads every file's footer, so that has no more than searches use."""
ENCODINGS = {TIME: "DELTA_BINARY_PACKED", ID: "DELTA_LENGTH_BYTE_ARRAY"} | dict.fromkeys(
    (DURATION, "source.port", "source.bytes", "destination.bytes"), "BYTE_STREAM_SPLIT"
)


def site_folder(site: str) -> str:
    return f"site={quote(site, safe='')[-200:] or 'default'}"


def partition_of(site: str, day: int) -> str:
    """
    >>> partition_of("", 0), partition_of("/logs/east", 366)
    ('site=default/day=1970-01-01', 'site=%2Flogs%2Feast/day=1971-01-02')
    """
    return f"{site_folder(site)}/day={datetime.fromtimestamp(day * 86_400, UTC):%Y-%m-%d}"


@dataclass(frozen=True)
class Part:
    """A file, or the rows of a checkpoint that wait for one."""

    partition: str
    writer: str
    first: int
    last: int
    """Stamps: when the rows were stored, in milliseconds, and never the same twice."""
    start: int
    end: int
    """The whole seconds in which its earliest and its latest connection began."""
    rows: int
    size: int = field(default=0, compare=False)
    place: "Place | None" = field(default=None, compare=False)
    """None while it waits."""

    @classmethod
    def named(cls, name: re.Match[str]) -> "Part":
        first, last, start, end, rows = map(int, name.groups()[2:])
        return cls(name[1], name[2], first, last, start, end, rows)

    @property
    def name(self) -> str:
        return f"{self.partition}/{self.writer}-{self.first}-{self.last}-{self.start}-{self.end}-{self.rows}.parquet"

    @property
    def series(self) -> tuple[str, str]:
        return self.partition, self.writer

    @property
    def day(self) -> int:
        return self.start // 86_400

    @property
    def is_full(self) -> bool:
        return self.rows >= FULL_ROWS


def current(parts: Iterable[Part]) -> list[Part]:
    """Those that no other one covers, by series and stamp. Of two that are the same, the first."""
    kept: list[Part] = []
    for part in sorted(parts, key=lambda part: (part.series, part.first, -part.last)):
        if not (kept and kept[-1].series == part.series and part.last <= kept[-1].last):
            kept.append(part)
    return kept


class Place:
    def __init__(self, location: str) -> None:
        """A folder's path, or an `s3://` URI as PyArrow takes it."""
        self.location, self._is_bucket = location.partition("?")[0], location.startswith("s3://")
        uri = location if self._is_bucket else Path(location).expanduser().absolute()
        self._files, root = fs.FileSystem.from_uri(uri)
        self._root = root.rstrip("/")

    def parts(self) -> list[Part]:
        """It lists twice, since one listing can miss both a merged file and the files that it replaces."""
        top = self._root.partition("/")[0] if self._is_bucket else self._root
        if self._files.get_file_info(top).type != fs.FileType.Directory:  # Such as a share that is not mounted.
            raise FileNotFoundError(f"there is no {'bucket' if self._is_bucket else 'folder'} {top}")
        selector = fs.FileSelector(self._root, recursive=True, allow_not_found=True)
        found = {each.path: each.size for _ in range(2) for each in self._files.get_file_info(selector)}
        return [
            replace(Part.named(match), size=size, place=self)
            for path, size in found.items()
            if (match := PART_NAME.fullmatch(path.removeprefix(f"{self._root}/")))
        ]

    def open(self, part: Part) -> pa.NativeFile:
        return self._files.open_input_file(f"{self._root}/{part.name}")

    def fetch(self, part: Part) -> bytes:
        with self.open(part) as file:
            return bytes(file.read())

    def write(self, part: Part, data: bytes) -> None:
        if self._is_bucket:  # An object appears whole, or not at all.
            with self._files.open_output_stream(f"{self._root}/{part.name}") as file:
                file.write(data)
            return
        path = Path(self._root, part.name)
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        path.with_suffix(".partial").touch(mode=0o600)
        write_whole(path, data)

    def delete(self, part: Part) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(f"{self._root}/{part.name}")
        if not self._is_bucket:
            try:
                Path(self._root, part.partition).rmdir()
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                    raise

    def delete_partial_files(self, writer: str) -> None:
        for path in () if self._is_bucket else Path(self._root).glob(f"site=*/day=*/{writer}*.partial"):
            path.unlink()


def parquet_file(source: pa.NativeFile) -> pq.ParquetFile:
    return pq.ParquetFile(source, read_dictionary=TEXTS, page_checksum_verification=True)


def as_parquet(tables: list[pa.Table]) -> bytes:
    """Sorted by destination, so that a search for an address or a name skips most row groups.

    It sorts each table within the list and merges them a row group at a time, so that no row is held twice.
    """
    places, output = _sorted_places(tables), pa.BufferOutputStream()
    for at, own in enumerate(places):
        tables[at] = tables[at].take(from_numpy(own.argsort()))
        own.sort()
    count = sum(map(len, places))
    with pq.ParquetWriter(
        output,
        FILE_SCHEMA,
        compression="zstd",
        use_dictionary=[name for name in SCHEMA.names if name not in ENCODINGS],
        dictionary_pagesize_limit=1 << 30,  # A search trusts a dictionary to hold every value.
        column_encoding=ENCODINGS,
        bloom_filter_options={ID: {"ndv": min(count, GROUP_ROWS), "fpp": FALSE_MATCHES}},
        write_statistics=WITH_STATISTICS,
        write_page_checksum=True,
        store_schema=False,
    ) as writer:
        for first in range(0, count, GROUP_ROWS):
            spans = [slice(*own.searchsorted([first, first + GROUP_ROWS]).tolist()) for own in places]
            group = pa.concat_tables(table[span] for table, span in zip(tables, spans, strict=True))
            order = np.concatenate([own[span] for own, span in zip(places, spans, strict=True)]).argsort()
            writer.write_table(group.cast(FILE_SCHEMA).take(from_numpy(order)))
    return bytes(output.getvalue())


def _sorted_places(tables: Sequence[pa.Table]) -> list[Ints]:
    """For each table, its rows' places among all rows by destination and time."""
    keys = pa.concat_tables(table.select([DESTINATION, TIME]) for table in tables)
    destinations = keys[DESTINATION].cast(pa.string()).combine_chunks().dictionary_encode()
    ranks = pc.rank(destinations.dictionary).take(destinations.indices)
    order = pc.sort_indices(keys.set_column(0, DESTINATION, ranks), [(DESTINATION, "ascending"), (TIME, "ascending")])
    places = np.empty(len(keys), np.int32)
    places[to_numpy(order, np.uint64)] = np.arange(len(keys))
    return np.split(places, np.cumsum([len(table) for table in tables[:-1]], dtype=int))
