"""Scored connections as Arrow columns with Elastic Common Schema names, and back as flows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.text import LAST_TIME

TIME, ID, DURATION, SITE, ONGOING = "@timestamp", "event.id", "event.duration", "observer.name", "hullwatch.ongoing"
SOURCE, DESTINATION, PORT = "source.ip", "destination.ip", "destination.port"
DOMAIN, QUERY, SENT, RECEIVED = "destination.domain", "dns.question.name", "source.bytes", "destination.bytes"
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
TEXT = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {TIME: pa.timestamp("us", "UTC"), ID: pa.string()}
    | dict.fromkeys((DURATION, *FLOW_COUNTS, "event.risk_score"), pa.int64())
    | dict.fromkeys(TEXTS, TEXT)
    | {ONGOING: pa.bool_()}
)


def microseconds(seconds: Floats | float) -> NDArray[np.int64]:
    return np.asarray(np.round(np.clip(seconds, 0, LAST_TIME) * 1e6), np.int64)


def to_table(scored: ScoredBatch) -> pa.Table:
    flows = scored.batch.flows.columns()
    duration = np.round((flows["end"] - flows["start"]) * 1e6) * 1e3
    columns = {
        TIME: _array(SCHEMA.field(TIME).type, microseconds(scored.times)),
        ID: pa.array(scored.batch.ids.tolist(), pa.string()),
        DURATION: _counts(duration),
        "event.risk_score": _counts(scored.risks),
        "hullwatch.class": _texts(Categorical.of(scored.verdicts.classes)),
        "hullwatch.incident": _texts(Categorical.of(scored.incidents)),
        ONGOING: pa.array(flows["ongoing"] == 1),
    }
    columns |= {name: _counts(flows[own]) for name, own in FLOW_COUNTS.items()}
    columns |= {name: _texts(flows[own]) for name, own in FLOW_TEXTS.items()}
    return pa.table(columns, SCHEMA)


def to_flows(table: pa.Table) -> Flows:
    start = seconds_of(table)
    columns: dict[str, Any] = {own: table[name].to_numpy() for name, own in FLOW_COUNTS.items()}
    columns |= {own: categorical(table[name]) for name, own in FLOW_TEXTS.items()}
    columns |= {"start": start, "end": start + table[DURATION].to_numpy() / 1e9, "ongoing": table[ONGOING].to_numpy()}
    return Flows.of(len(table), columns)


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


def _array(kind: pa.DataType, values: NDArray[Any], known: Bools | None = None) -> pa.Array:
    """From the buffers, since `pyarrow.array` reads a mask cell by cell."""
    validity = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)])


def _counts(values: Floats) -> pa.Array:
    known = (values >= 0) & (values < 2**63)
    return _array(pa.int64(), np.where(known, values, 0).astype(np.int64), known)


def _texts(column: Categorical | Addresses) -> pa.Array:
    if isinstance(column, Addresses):
        _, first, codes = np.unique(column.keys, return_index=True, return_inverse=True)
        values = column[first].tolist()
    else:
        column = column.compact()
        codes, values = column.codes.astype(int), list(column.values)
    indices = _array(pa.int32(), codes.astype(np.int32), column.known)
    return pa.DictionaryArray.from_arrays(indices, pa.array(values, pa.string()), safe=False)
