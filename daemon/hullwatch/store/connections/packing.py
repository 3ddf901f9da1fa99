"""Columns as compressed bytes, for the disk and for the topics between roles. Unpacking runs no code."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import id_column, strings
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import COLUMN_TYPES, Flows
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts

MAX_UNPACKED_BYTES = 256 << 20
BATCH_COLUMNS = ("ids", "numbers", "categories", "reported")
REQUIRED = (*BATCH_COLUMNS, "categories:values")
FLOWS = "context."
"""The prefix of the flow columns."""
VERDICT_COLUMNS = tuple(field.name for field in fields(Verdicts))

_PACKED = WeakKeyDictionary[Batch, bytes]()


class PackedArray(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    cells: bytes | list[str]
    """Column after column, which compresses better than row after row."""


def pack_columns(columns: Mapping[str, NDArray[Any]]) -> bytes:
    packed = {
        name: PackedArray(a.dtype.str, a.shape, a.ravel("F").tolist() if a.dtype.kind in "OT" else a.tobytes("F"))
        for name, a in columns.items()
    }
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(msgspec.msgpack.encode(packed))


def unpack_columns(data: bytes, required: Collection[str]) -> dict[str, NDArray[Any]]:
    """Raises ValueError for bytes that `pack_columns` did not make."""
    try:
        if zstandard.frame_content_size(data) > MAX_UNPACKED_BYTES:
            raise ValueError(f"the columns take more than {MAX_UNPACKED_BYTES:,} bytes")
        packed = msgspec.msgpack.decode(zstandard.decompress(data), type=dict[str, PackedArray])
        if missing := set(required) - packed.keys():
            raise ValueError(f"the column {min(missing)} is missing")
        return {name: _array(column) for name, column in packed.items()}
    except (zstandard.ZstdError, msgspec.DecodeError, TypeError) as error:
        raise ValueError(f"not packed columns: {error}") from None


def _array(column: PackedArray) -> NDArray[Any]:
    cells = column.cells
    flat = np.frombuffer(cells, column.dtype) if isinstance(cells, bytes) else np.array(cells, dtype=object)
    return flat.reshape(column.shape, order="F")


def pack_batch(batch: Batch, **more: NDArray[Any]) -> bytes:
    columns = {name: getattr(batch, name) for name in BATCH_COLUMNS}
    columns |= {FLOWS + name: column for name, column in batch.flows.set_columns().items()}
    return pack_columns({name: array for item in columns.items() for name, array in _arrays(*item).items()} | more)


def pack_once(batch: Batch) -> bytes:
    """For a batch that is saved again and again, as the parts of the traffic sample are."""
    if batch not in _PACKED:
        _PACKED[batch] = pack_batch(batch)
    return _PACKED[batch]


def _arrays(name: str, column: Any) -> dict[str, NDArray[Any]]:
    if isinstance(column, Addresses):
        return {f"{name}:high": column.high, f"{name}:low": column.low} | _arrays(name, column.names)
    if isinstance(column, Categorical):
        column = column.compact()
        return {name: column.codes, f"{name}:values": strings(column.values)}
    return {name: column}


def _typed(name: str, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """The reverse of `_arrays`."""
    if f"{name}:values" not in arrays:
        return arrays[name]
    text = Categorical(arrays[name], tuple(arrays[f"{name}:values"].tolist()))
    if text.codes.dtype != np.int32 or (text.codes.view(np.uint32) >= len(text.values)).any():
        raise ValueError(f"the codes of {name} do not fit its dictionary")
    return Addresses(arrays[f"{name}:high"], arrays[f"{name}:low"], text) if f"{name}:low" in arrays else text


def pack(scored: ScoredBatch) -> bytes:
    verdicts = {name: getattr(scored.verdicts, name) for name in VERDICT_COLUMNS}
    return pack_batch(scored.batch, times=scored.times, incidents=scored.incidents, risks=scored.risks, **verdicts)


def unpack_batch(data: bytes) -> Batch:
    return _batch(unpack_columns(data, REQUIRED))


def unpack(data: bytes) -> ScoredBatch:
    columns = unpack_columns(data, (*REQUIRED, *VERDICT_COLUMNS, "times", "incidents", "risks"))
    verdicts = Verdicts(*(columns[name] for name in VERDICT_COLUMNS))
    return ScoredBatch(_batch(columns), verdicts, columns["times"], columns["incidents"], columns["risks"])


def _batch(arrays: Mapping[str, NDArray[Any]]) -> Batch:
    ids, categories = id_column(arrays["ids"]), _typed("categories", arrays)
    flows = Flows.of(len(ids), {name: _typed(FLOWS + name, arrays) for name in COLUMN_TYPES if FLOWS + name in arrays})
    return Batch(ids, arrays["numbers"], categories, arrays["reported"], flows, arrays.get("absent"))
