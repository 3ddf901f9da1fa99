"""Arrays as MessagePack: an edge sensor's evidence, a few connections, and all that 0.1.0 and 0.2.0 stored."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from hullwatch.data.addresses import Addresses
from hullwatch.data.categorical import Categorical

MAX_UNPACKED_BYTES = 256 << 20


class PackedArray(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    cells: bytes | list[str]
    """Column after column."""


def compress(data: Any) -> bytes:
    """Arrow's own compression has no checksum, and leaves the schema as it is, which is most of a small block."""
    compressed = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
    return bytes(memoryview(compressed))  # The library's own keeps the room for data that does not compress.


def decompress(data: bytes) -> bytes:
    try:
        if zstandard.frame_content_size(data) > MAX_UNPACKED_BYTES:
            raise ValueError(f"the columns take more than {MAX_UNPACKED_BYTES:,} bytes")
        return zstandard.decompress(data)
    except zstandard.ZstdError as error:
        raise ValueError(f"not packed columns: {error}") from None


def pack_columns(columns: Mapping[str, Any]) -> bytes:
    packed = {
        name: PackedArray(a.dtype.str, a.shape, a.ravel("F").tolist() if a.dtype.kind in "OT" else a.tobytes("F"))
        for column in columns.items()
        for name, a in _untyped(*column).items()
    }
    return compress(msgspec.msgpack.encode(packed))


def unpack_columns(data: bytes, required: Collection[str] = ()) -> dict[str, Any]:
    """Raises ValueError for other bytes. Text with a dictionary, and addresses, come as their own types."""
    try:
        packed = msgspec.msgpack.decode(decompress(data), type=dict[str, PackedArray])
        if missing := set(required) - packed.keys():
            raise ValueError(f"the column {min(missing)} is missing")
        arrays = {name: _array(column) for name, column in packed.items()}
        return {name: _typed(name, arrays) for name in arrays if ":" not in name}
    except (msgspec.DecodeError, TypeError, KeyError) as error:
        raise ValueError(f"not packed columns: {error}") from None


def _array(column: PackedArray) -> NDArray[Any]:
    cells = column.cells
    flat = np.frombuffer(cells, column.dtype) if isinstance(cells, bytes) else np.array(cells, dtype=object)
    return flat.reshape(column.shape, order="F")


def _untyped(name: str, column: Any) -> dict[str, NDArray[Any]]:
    if isinstance(column, Addresses):
        return {f"{name}:high": column.high, f"{name}:low": column.low} | _untyped(name, column.names)
    if isinstance(column, Categorical):
        text = column.compact()
        return {name: text.codes.astype(np.int32, copy=False), f"{name}:values": np.array(text.values, object)}
    return {name: column}


def _typed(name: str, arrays: Mapping[str, NDArray[Any]]) -> Any:
    if f"{name}:values" not in arrays:
        return arrays[name]
    text = Categorical(arrays[name], tuple(arrays[f"{name}:values"].tolist()))
    if text.codes.dtype != np.int32 or (text.codes.view(np.uint32) >= len(text.values)).any():
        raise ValueError(f"the codes of {name} do not fit its dictionary")
    return Addresses(arrays[f"{name}:high"], arrays[f"{name}:low"], text) if f"{name}:low" in arrays else text
