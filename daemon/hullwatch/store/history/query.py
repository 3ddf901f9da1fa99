"""Which connections are wanted. It is data, and no text of a user's becomes code."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools
from hullwatch.store.connections.blocks import microseconds
from hullwatch.store.history.ecs_columns import (
    DESTINATION,
    DOMAIN,
    ID,
    ONGOING,
    PORT,
    QUERY,
    SCHEMA,
    SOURCE,
    TIME,
    by_value,
    categorical,
)
from hullwatch.store.history.parts import FILE_SCHEMA, Part, parquet_file
from hullwatch.store.history.skipping import may_contain, may_mention

NAMES = (DOMAIN, QUERY)
DEVICE = ("source.domain", "source.mac")
PLACES = {name: place for place, name in enumerate(SCHEMA.names)}


@dataclass(frozen=True)
class Match:
    """A test of some columns. The other fields let a search skip row groups."""

    columns: tuple[str, ...]
    test: Callable[[pa.Table], Bools]
    test_values: Callable[[pa.Array], Any] | None = None
    """For one text column: the same test on its distinct values."""
    part: str = ""
    """Only text that has it, in any case, can pass. For an id, it is the whole."""
    is_prefix: bool = False
    """Whether that text also begins with it, in this case."""
    only_if: str = ""
    """A column that is true in every row that passes."""

    def may_hold(self, source: pa.NativeFile, file: pq.ParquetFile, group: pq.RowGroupMetaData, number: int) -> bool:
        """By a row group's statistics, and then by its Bloom filter or its dictionary."""
        if self.only_if:
            return bool(
                pc.any(file.reader.read_row_group(number, [PLACES[self.only_if]], use_threads=False)[0]).as_py()
            )
        column = group.column(place := PLACES[self.columns[0]])
        if not self.test_values:
            return not (self.part and column.bloom_filter_length) or may_contain(source, column, self.part)
        if found := column.statistics:
            if not found.num_values:
                return False
            if self.is_prefix and found.has_min_max and not found.min[: len(self.part)] <= self.part <= found.max:
                return False
        if self.part:
            return may_mention(source, column, self.part)
        values = next(file.reader.iter_batches(1, [number], [place], use_threads=False))[0].dictionary  # It is whole.
        return not len(values) or bool(np.asarray(self.test_values(values)).any())


Condition = Sequence[Match]
"""A connection meets it if any of them matches."""


def text_in(
    columns: Sequence[str], test: Callable[[pa.Array], Any], part: str = "", *, is_prefix: bool = False
) -> list[Match]:
    """`test` takes the distinct values of a text column."""
    return [Match((name,), lambda table: by_value(table[0], test), test, part, is_prefix) for name in columns]


def address_is(network: str, columns: Sequence[str] = (SOURCE, DESTINATION)) -> list[Match]:
    block = ip_network(network, strict=False)
    first, last = Addresses.of([str(block[0]), str(block[-1])]).tolist()
    if first == last:
        return text_in(columns, lambda values: pc.equal(values, first), first, is_prefix=True)
    octets = "".join(f"{octet}." for octet in first.split(".")[: block.prefixlen // 8]) if block.version == 4 else ""
    return text_in(columns, lambda values: Addresses.of(values.to_pylist()).within(network), octets, is_prefix=True)


def name_is(name: str, *, itself: bool = True, below: bool = False, columns: Sequence[str] = NAMES) -> list[Match]:
    def test(values: pa.Array) -> Bools:
        values = pc.utf8_rtrim(pc.utf8_lower(values), ".")
        is_same, is_below = np.asarray(pc.equal(values, name)), np.asarray(pc.ends_with(values, f".{name}"))
        return np.asarray((is_same & itself) | (is_below & below))

    return text_in(columns, test, name)


def name_holds(word: str) -> list[Match]:
    return text_in((*NAMES, *DEVICE), lambda values: pc.match_substring(values, word, ignore_case=True), word)


def text_like(pattern: str) -> list[Match]:
    """A name or an address, where `*` stands for any text."""
    pieces = pattern.split("*")
    like = "%".join(re.sub(r"([%_\\])", r"\\\1", piece) for piece in pieces)
    columns = (*NAMES, *DEVICE, SOURCE, DESTINATION)
    return text_in(columns, lambda values: pc.match_like(values, like, ignore_case=True), max(pieces, key=len))


def port_is(port: int) -> list[Match]:
    return [Match((PORT,), lambda table: np.asarray(table[0].to_numpy() == port))]


def id_is(id_: str) -> list[Match]:
    return [Match((ID,), lambda table: np.asarray(pc.equal(table[0], id_).to_numpy()), part=id_)]


def reports_on(id_: str) -> list[Match]:
    """Those on a connection that is still open. Their ids go on after the sensor's, so no Bloom filter helps."""

    def test(table: pa.Table) -> Bools:
        return np.asarray(pc.starts_with(table[ID], f"{id_}-open-").to_numpy())

    return [Match((ID,), test, only_if=ONGOING)]


def community_id_is(id_: str) -> list[Match]:
    """It is worked out for each connection of the period, since storing it would take half as much disk again."""
    from hullwatch.store.history.community_search import has_community_id  # Other searches do not wait for Numba.

    def test(table: pa.Table) -> Bools:
        transport, source, destination = map(categorical, table.columns[:3])
        ports = (column.to_numpy() for column in table.columns[3:])
        return has_community_id(id_, transport, Addresses.of(source), Addresses.of(destination), *ports)

    return [Match(("network.transport", SOURCE, DESTINATION, "source.port", PORT), test)]


@dataclass(frozen=True)
class Query:
    """The connections that began from `since` and before `until`, and meet every condition."""

    conditions: Sequence[Condition] = ()
    since: float = -inf
    until: float = inf

    def reaches(self, part: Part) -> bool:
        return part.start < self.until and self.since < part.end + 1

    def of_table(self, table: pa.Table, columns: Sequence[str]) -> Iterator[pa.Table]:
        return self._filtered(self.conditions, table.select, len(table), columns)

    def of_file(self, source: pa.NativeFile, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The columns that are tested are read first, and the others only where a row is left."""
        metadata = (file := parquet_file(source)).metadata
        for number, group in enumerate(map(metadata.row_group, range(metadata.num_row_groups))):
            conditions = [[it for it in each if it.may_hold(source, file, group, number)] for each in self.conditions]

            def read(names: Sequence[str], number: int = number) -> pa.Table:
                return file.reader.read_row_group(number, [PLACES[name] for name in names], use_threads=False)

            if all(conditions):
                yield from self._filtered(conditions, read, group.num_rows, columns)

    def _filtered(
        self, conditions: Sequence[Condition], read: Callable[..., pa.Table], count: int, columns: Sequence[str]
    ) -> Iterator[pa.Table]:
        rows = np.ones(count, bool)
        if (self.since, self.until) != (-inf, inf):
            times = read([TIME])[0].cast(pa.int64()).to_numpy()
            rows = (microseconds(self.since) <= times) & (times < microseconds(self.until) + (self.until == inf))
        for condition in conditions:
            if rows.any():
                rows &= np.logical_or.reduce([match.test(read(match.columns)) for match in condition])
        if rows.any():
            # As plain text, so that a few rows do not keep a whole dictionary in memory.
            table = read(columns).filter(rows)
            yield table.cast(pa.schema(map(FILE_SCHEMA.field, columns)))
