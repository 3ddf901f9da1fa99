"""Columns as compressed bytes, for the disk and for the topics between roles. Unpacking runs no code."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from hullwatch.detect.decided import Decided
from hullwatch.detect.verdicts import Verdicts
from hullwatch.records.batch import Batch

MAX_UNPACKED_BYTES = 256 << 20
BATCH_COLUMNS = ("ids", "numbers", "categories", "reported")
VERDICT_COLUMNS = tuple(field.name for field in fields(Verdicts))


class Column(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    cells: bytes | list[str]
    """Column after column, which compresses better than row after row."""


def pack_columns(columns: Mapping[str, NDArray[Any]]) -> bytes:
    packed = {
        name: Column(a.dtype.str, a.shape, a.ravel("F").tolist() if a.dtype == object else a.tobytes("F"))
        for name, a in columns.items()
    }
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(msgspec.msgpack.encode(packed))


def unpack_columns(data: bytes, required: Collection[str]) -> dict[str, NDArray[Any]]:
    """Raises ValueError for bytes that `pack_columns` did not make."""
    try:
        if zstandard.frame_content_size(data) > MAX_UNPACKED_BYTES:
            raise ValueError(f"the columns take more than {MAX_UNPACKED_BYTES:,} bytes")
        packed = msgspec.msgpack.decode(zstandard.decompress(data), type=dict[str, Column])
        if missing := set(required) - packed.keys():
            raise ValueError(f"the column {min(missing)} is missing")
        return {name: _array(column) for name, column in packed.items()}
    except (zstandard.ZstdError, msgspec.DecodeError, TypeError) as error:
        raise ValueError(f"not packed columns: {error}") from None


def _array(column: Column) -> NDArray[Any]:
    cells = column.cells
    flat = np.frombuffer(cells, column.dtype) if isinstance(cells, bytes) else np.array(cells, dtype=object)
    return flat.reshape(column.shape, order="F")


def pack_batch(batch: Batch, **more: NDArray[Any]) -> bytes:
    context = {f"context.{name}": column for name, column in batch.context.items()}
    return pack_columns({name: getattr(batch, name) for name in BATCH_COLUMNS} | context | more)


def pack(decided: Decided) -> bytes:
    verdicts = {name: getattr(decided.verdicts, name) for name in VERDICT_COLUMNS}
    return pack_batch(decided.batch, times=decided.times, incidents=decided.incidents, **verdicts)


def unpack_batch(data: bytes) -> Batch:
    return _batch(unpack_columns(data, BATCH_COLUMNS))


def unpack(data: bytes) -> Decided:
    columns = unpack_columns(data, (*BATCH_COLUMNS, *VERDICT_COLUMNS, "times", "incidents"))
    verdicts = Verdicts(*(columns[name] for name in VERDICT_COLUMNS))
    return Decided(_batch(columns), verdicts, columns["times"], columns["incidents"])


def _batch(columns: Mapping[str, NDArray[Any]]) -> Batch:
    context = {name.removeprefix("context."): c for name, c in columns.items() if name.startswith("context.")}
    return Batch(columns["ids"], columns["numbers"], columns["categories"], columns["reported"], context)
