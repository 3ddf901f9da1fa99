"""One MRT update dump (RFC 6396), as the updates in it.

ftlbgp decodes the messages. It gives no sizes or offsets, and takes a cut archive for a whole one, so the record
headers are walked beside it.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count, groupby, islice
from typing import Any

from hullwatch.errors import HullwatchError
from hullwatch.formats.bgp.minutes import Update
from hullwatch.formats.files.sources import open_log

HEADER = struct.Struct(">IHHI")
MESSAGE_TYPES = (5, 16, 17)
TABLE_TYPES = (12, 13)
MAX_RECORD_BYTES = 2**17
"""A BGP message has at most 65,535."""
ANNOUNCED = 1
"""The source that ftlbgp gives a route that is not withdrawn."""


@dataclass(frozen=True)
class Record:
    path: str
    number: int
    offset: int
    time: int = 0
    body: bytes = b""

    @property
    def place(self) -> str:
        return f"{self.path}, MRT record {self.number} (uncompressed byte {self.offset})"


def read_dump(path: str) -> Iterator[tuple[Record, Update | str | None]]:
    """Each record with its update, or None if it holds none. A string says why a message could not be decoded."""
    records = _records(path)
    if (record := next(records, None)) is None:
        return
    if not find_spec("ftlbgp"):
        raise HullwatchError(f"{path}: MRT dumps need an extra. Run: pip install 'hullwatch[mrt]'")
    yield record, None
    for number, routes in groupby(_routes(path), lambda route: getattr(route, "sequence", None)):
        if number is None:
            yield from ((record, error.message) for error in routes if error.scope == "data")
            continue
        for record in islice(records, number - record.number):  # noqa: B020
            yield record, None
        yield record, _update(list(routes), len(record.body))
    yield from ((record, None) for record in records)


def _records(path: str) -> Iterator[Record]:
    here, offset = Record(path, 1, 0), 0
    try:
        with open_log(path) as file:
            for number in count(1):
                here = Record(path, number, offset)
                if not (header := file.read(HEADER.size)):
                    return
                time, kind, _, size = HEADER.unpack(header)
                if kind in TABLE_TYPES:
                    raise HullwatchError(f"{here.place}: a routing table, not updates. Give the collector's updates.")
                if kind not in MESSAGE_TYPES or not 0 < size <= MAX_RECORD_BYTES:
                    raise HullwatchError(f"{here.place}: not a BGP message in MRT format. Give an update dump.")
                if len(body := file.read(size)) < size:
                    raise EOFError
                yield Record(path, number, offset, time, body)
                offset += HEADER.size + size
    except (EOFError, struct.error):
        raise HullwatchError(f"{here.place}: the file is cut short, and its last minute too. Fetch it again.") from None
    except (OSError, zlib.error) as error:
        raise HullwatchError(f"{here.place}: cannot be read ({error}). Fetch it again.") from None


def _routes(path: str) -> Iterator[Any]:
    from ftlbgp import FtlFormatError, MrtParser

    records, route, error = MrtParser.bgp.records, MrtParser.bgp.route, MrtParser.bgp.error
    parser = MrtParser(
        bgp_records=records.route | records.error,
        bgp_route=route.DEFAULT | route.multi_exit_disc,
        bgp_error=error.human.scope | error.message,
    )
    # `_records` meets the same bad header, and knows its place.
    with parser as parse, suppress(FtlFormatError):
        yield from parse(path)


def _update(routes: Sequence[Any], size: int) -> Update:
    announced = [route for route in routes if route.source == ANNOUNCED]
    withdrawn = [_identity(route) for route in routes if route.source != ANNOUNCED]
    if not announced:
        return Update(size, (), withdrawn)
    first = announced[0]
    attributes = (first.nexthop_ip, first.multi_exit_disc, first.communities, first.large_communities)
    return Update(size, list(map(_identity, announced)), withdrawn, first.aspath or (), first.origin, attributes)


def _identity(route: Any) -> tuple[Any, ...]:
    return route.peer_ip, route.prefix_protocol, route.prefix, route.path_id
