"""Connections as an Arrow record batch in a Zstandard frame, for the disk and for the topics between roles."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import id_column
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import COLUMN_TYPES, Flows
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.formats.schema.arrow_arrays import from_numpy, from_texts, to_numpy
from hullwatch.store.connections.msgpack_columns import compress, decompress, pack_columns, unpack_columns

BATCH_COLUMNS = ("ids", "numbers", "categories", "reported")
FLOWS = "context."
"""The prefix of the flow columns. One that is unset in every row is left out."""
VERDICT_COLUMNS = tuple(field.name for field in fields(Verdicts))
SCORED_COLUMNS = ("times", "incidents", "risks")
MIN_ARROW_ROWS = 64
"""Fewer are packed as MessagePack, since Arrow's schema would take more room than they do."""
ARROW_MARK = b"\xff" * 4
"""How an Arrow stream begins."""
DTYPES: dict[pa.DataType, Any] = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bhilHILfd"}
DTYPES[pa.uint8()] = bool

_PACKED = WeakKeyDictionary[Batch, bytes]()


def pack(scored: ScoredBatch) -> bytes:
    more = {name: getattr(scored.verdicts, name) for name in VERDICT_COLUMNS}
    more |= {name: getattr(scored, name) for name in SCORED_COLUMNS}
    if len(scored) < MIN_ARROW_ROWS:
        return pack_columns(_named(scored.batch) | more)
    return pack_batch(scored.batch, **more)


def pack_batch(batch: Batch, **more: Any) -> bytes:
    packed = _as_record_batch(_named(batch) | more)
    with pa.ipc.new_stream(output := pa.BufferOutputStream(), packed.schema) as stream:
        stream.write_batch(packed)
    return compress(output.getvalue())


def pack_once(batch: Batch) -> bytes:
    """For a batch that is saved again and again, as the parts of the traffic sample are."""
    if batch not in _PACKED:
        _PACKED[batch] = pack_batch(batch)
    return _PACKED[batch]


def unpack_once(data: bytes) -> Batch:
    """For a batch that `pack_once` may be asked for."""
    _PACKED[batch := unpack_batch(data)] = data
    return batch


def record_batch(data: bytes) -> pa.RecordBatch | None:
    """None for MessagePack. Like all unpacking, it raises ValueError for any other bytes."""
    if not (plain := decompress(data)).startswith(ARROW_MARK):
        return None
    try:
        (packed := pa.ipc.open_stream(plain).read_next_batch()).validate(full=True)
    except (pa.ArrowException, OSError, StopIteration) as error:
        raise ValueError(f"not packed columns: {error}") from None
    return packed


def arrow_columns(data: bytes) -> pa.RecordBatch:
    """Of scored connections, however they were packed."""
    if (packed := record_batch(data)) is None:
        columns = unpack_columns(data, (*BATCH_COLUMNS, *VERDICT_COLUMNS, *SCORED_COLUMNS))
        return _as_record_batch(columns)
    return packed


def unpack_batch(data: bytes) -> Batch:
    return _batch(_columns(data, BATCH_COLUMNS))


def unpack(data: bytes) -> ScoredBatch:
    columns = _columns(data, (*BATCH_COLUMNS, *VERDICT_COLUMNS, *SCORED_COLUMNS))

    def array(name: str) -> Any:
        return columns[name].text() if isinstance(columns[name], Categorical) else columns[name]

    return ScoredBatch(_batch(columns), Verdicts(*map(array, VERDICT_COLUMNS)), *map(array, SCORED_COLUMNS))


def _named(batch: Batch) -> dict[str, Any]:
    columns = {name: getattr(batch, name) for name in BATCH_COLUMNS}
    return columns | {FLOWS + name: column for name, column in batch.flows.set_columns().items()}


def _as_record_batch(columns: Mapping[str, Any]) -> pa.RecordBatch:
    columns = {**columns, "ids": columns["ids"].tolist()}
    return pa.RecordBatch.from_arrays(list(map(_to_arrow, columns.values())), list(columns))


def _columns(data: bytes, required: tuple[str, ...]) -> dict[str, Any]:
    if (packed := record_batch(data)) is None:
        return unpack_columns(data, required)
    if missing := set(required).difference(packed.schema.names):
        raise ValueError(f"the column {min(missing)} is missing")
    return dict(zip(packed.schema.names, map(_from_arrow, packed.columns), strict=True))


def _batch(columns: Mapping[str, Any]) -> Batch:
    ids, *features = (columns[name] for name in BATCH_COLUMNS)
    flows = Flows.of(len(ids), {name: columns[FLOWS + name] for name in COLUMN_TYPES if FLOWS + name in columns})
    return Batch(id_column(ids), features[0], features[1], features[2], flows, columns.get("absent"))


def _to_arrow(column: Any) -> pa.Array:
    """A matrix becomes a list for each row, since like connections then lie side by side and compress best."""
    if isinstance(column, Addresses):
        parts = column.high, column.low, column.names
        return pa.StructArray.from_arrays(list(map(_to_arrow, parts)), ["high", "low", "names"])
    if isinstance(column, list):
        return from_texts(column)
    if isinstance(column, np.ndarray) and column.dtype.kind in "OTU":
        column = Categorical.of(column)
    if isinstance(column, Categorical):
        column = column.compact()
        shape, codes = column.codes.shape, from_numpy(column.codes.astype(np.int32, copy=False).ravel())
        cells = pa.DictionaryArray.from_arrays(codes, from_texts(column.values), safe=False)
    else:
        shape, cells = column.shape, from_numpy(column.ravel().view(np.uint8 if column.dtype == bool else column.dtype))
    if len(shape) == 1:
        return cells
    return pa.Array.from_buffers(pa.list_(cells.type, shape[1]), shape[0], [None], children=[cells])


def _from_arrow(array: pa.Array) -> Any:
    if isinstance(array, pa.StructArray) and array.type.num_fields == len(fields(Addresses)):
        return Addresses(*(_from_arrow(array.field(place)) for place in range(array.type.num_fields)))
    if isinstance(array, pa.FixedSizeListArray):
        cells, shape = _from_arrow(array.values), (len(array), array.type.list_size)
        if isinstance(cells, Categorical):
            return Categorical(cells.codes.reshape(shape), cells.values)
        return np.reshape(cells, shape)
    if isinstance(array, pa.DictionaryArray):
        return Categorical(_from_arrow(array.indices), tuple(_from_arrow(array.dictionary)))
    if array.null_count or not (array.type == pa.string() or array.type in DTYPES):
        raise ValueError(f"not packed columns: one is of {array.type}, with {array.null_count} nulls")
    return array.to_pylist() if array.type == pa.string() else to_numpy(array, DTYPES[array.type])
