"""Stored connections as Arrow columns with Elastic Common Schema names, and back as flows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import SAME_RECORD, SECOND_REPORT, Flows
from hullwatch.formats.schema.arrow_arrays import from_mask, from_numpy, from_texts, to_numpy
from hullwatch.store.connections.blocks import microseconds
from hullwatch.store.connections.packing import FLOWS

TIME, ID, DURATION, SITE, ONGOING = "@timestamp", "event.id", "event.duration", "observer.name", "hullwatch.ongoing"
SOURCE, DESTINATION, PORT = "source.ip", "destination.ip", "destination.port"
DOMAIN, QUERY, SENT, RECEIVED = "destination.domain", "dns.question.name", "source.bytes", "destination.bytes"
DUPLICATE = "hullwatch.duplicate"
FLOW_TEXTS = {
    SITE: "site",
    SOURCE: "source_ip",
    "source.mac": "source_mac",
    "source.domain": "source_domain",
    "hullwatch.device": "device",
    DESTINATION: "destination_ip",
    DOMAIN: "domain",
    QUERY: "query",
    "network.transport": "transport",
    "network.protocol": "protocol",
    "network.direction": "direction",
}
FLOW_COUNTS = {
    "source.port": "source_port",
    SENT: "source_bytes",
    "source.packets": "source_packets",
    PORT: "destination_port",
    RECEIVED: "destination_bytes",
    "destination.packets": "destination_packets",
}
TEXTS = (*FLOW_TEXTS, "hullwatch.class", "hullwatch.incident")
OCTETS, DOT = from_texts(list(map(str, range(256)))), from_texts(["."])[0]
TEXT = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {TIME: pa.timestamp("us", "UTC"), ID: pa.string()}
    | dict.fromkeys((DURATION, *FLOW_COUNTS, "event.risk_score"), pa.int64())
    | dict.fromkeys(TEXTS, TEXT)
    | dict.fromkeys((ONGOING, DUPLICATE), pa.bool_())
)


def to_table(packed: pa.RecordBatch) -> pa.Table:
    """From a stored block, without the records that came before. It holds on to none of the block's memory."""
    count, stored = len(packed), dict(zip(packed.schema.names, packed.columns, strict=True))

    def numbers(name: str) -> Floats:
        return to_numpy(stored[name].cast(pa.float64()), float) if name in stored else np.full(count, np.nan)

    def texts(name: str) -> pa.Array:
        if name not in stored:
            return pa.nulls(count, TEXT)
        return _addresses(stored[name]) if isinstance(stored[name], pa.StructArray) else _texts(stored[name])

    columns = {
        TIME: from_numpy(microseconds(numbers("times")), kind=SCHEMA.field(TIME).type),
        ID: pa.concat_arrays([stored["ids"]]),
        DURATION: _counts(np.round((numbers(f"{FLOWS}end") - numbers(f"{FLOWS}start")) * 1e6) * 1e3),
        "event.risk_score": _counts(numbers("risks")),
        "hullwatch.class": texts("classes"),
        "hullwatch.incident": texts("incidents"),
        ONGOING: from_mask(numbers(f"{FLOWS}ongoing") == 1),
        DUPLICATE: from_mask(numbers(f"{FLOWS}repeated") == SECOND_REPORT),
    }
    columns |= {name: _counts(numbers(FLOWS + own)) for name, own in FLOW_COUNTS.items()}
    columns |= {name: texts(FLOWS + own) for name, own in FLOW_TEXTS.items()}
    table, is_new = (
        pa.Table.from_arrays([columns[name] for name in SCHEMA.names], schema=SCHEMA),
        numbers(f"{FLOWS}repeated") != SAME_RECORD,
    )
    return table if is_new.all() else table.filter(from_mask(is_new))


def to_flows(table: pa.Table) -> Flows:
    start = seconds_of(table)
    columns: dict[str, Any] = {own: table[name].to_numpy() for name, own in FLOW_COUNTS.items()}
    columns |= {own: categorical(table[name]) for name, own in FLOW_TEXTS.items()}
    columns |= {"start": start, "end": start + table[DURATION].to_numpy() / 1e9, "ongoing": table[ONGOING].to_numpy()}
    return Flows.of(len(table), columns | {"repeated": SECOND_REPORT * table[DUPLICATE].to_numpy()})


def seconds_of(table: pa.Table) -> Floats:
    return np.asarray(table[TIME].cast(pa.int64()).to_numpy() / 1e6)


def categorical(column: pa.ChunkedArray) -> Categorical:
    encoded = column.cast(pa.string()).combine_chunks().dictionary_encode()
    return Categorical(encoded.indices.fill_null(-1).to_numpy() + 1, ("", *encoded.dictionary.to_pylist()))


def by_value(column: pa.ChunkedArray, test: Callable[[pa.Array], Any]) -> Bools:
    """Which cells of a text column pass a test that sees each distinct value once. An unset one fails."""
    found = [np.zeros(0, bool)]
    for chunk in column.chunks:
        passed = np.append(np.asarray(test(chunk.dictionary), bool), False)
        found.append(passed[chunk.indices.fill_null(-1).to_numpy()] if passed.any() else np.zeros(len(chunk), bool))
    return np.concatenate(found)


def _counts(values: Floats) -> pa.Array:
    known = (values >= 0) & (values < 2**63)
    return from_numpy(np.where(known, values, 0).astype(np.int64), known)


def _texts(column: pa.DictionaryArray) -> pa.Array:
    codes = to_numpy(column.indices, np.int32).copy()
    return pa.DictionaryArray.from_arrays(
        from_numpy(codes, codes != 0), pa.concat_arrays([column.dictionary]), safe=False
    )


def _addresses(column: pa.StructArray) -> pa.Array:
    """Arrow spells those of IPv4, so that the daemon's loop need not wait for the interpreter."""
    high, low, names = column.flatten()
    named = Categorical(to_numpy(names.indices, np.int32), tuple(names.dictionary.to_pylist()))
    addresses = Addresses(to_numpy(high, np.uint64), to_numpy(low, np.uint64), named)
    encoded = from_numpy(addresses.keys).dictionary_encode()
    codes, rows = to_numpy(encoded.indices, np.int32), np.empty(len(encoded.dictionary), int)
    rows[codes] = np.arange(len(codes))
    distinct = addresses[rows]
    octets = distinct.low.astype(">u4").view(np.uint8).reshape(-1, 4)
    values = pc.binary_join_element_wise(*(OCTETS.take(from_numpy(each)) for each in octets.T), DOT)
    if (others := ~distinct.is_ipv4).any():
        values = pc.replace_with_mask(values, from_mask(others), from_texts(distinct[others].tolist()))
    return pa.DictionaryArray.from_arrays(from_numpy(codes, addresses.known), values, safe=False)
