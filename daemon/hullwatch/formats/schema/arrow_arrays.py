"""Between Arrow and NumPy, by their buffers. PyArrow's own converters spend half a second importing pandas."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from hullwatch.data.arrays import Bools, Ints

Array: TypeAlias = Any
FLOAT, STRING = pa.float64(), pa.string()
POOL = pa.system_memory_pool()
"""Arrow's own allocator keeps what it frees."""
# Arrow would install a signal handler of its own around each read, which is slow and would take the daemon's SIGTERM.
pa.enable_signal_handlers(False)


def whole(column: Any) -> Array:
    """A table's column in one piece."""
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def to_numpy(array: Array, dtype: type, null: float = 0) -> NDArray[Any]:
    """A column of numbers whose type is `dtype`, with `null` where it has none."""
    values: NDArray[Any] = np.frombuffer(array.buffers()[1] or b"", dtype, len(array) + array.offset)[array.offset :]
    return np.where(is_set(array), values, null) if array.null_count else values


def from_numpy(values: NDArray[Any], known: Bools | None = None, kind: Any = None) -> Array:
    """A column of numbers, with nulls where they are not `known`."""
    validity = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    cells = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), [validity, cells])


def from_mask(flags: Bools) -> Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))])


def from_texts(texts: Sequence[str]) -> Array:
    """
    >>> from_texts(["é", "", "ab"]).to_pylist()
    ['é', '', 'ab']
    """
    whole, offsets = "".join(texts), np.zeros(len(texts) + 1, np.int32)
    lengths = map(len, texts if whole.isascii() else map(str.encode, texts))
    np.cumsum(np.fromiter(lengths, np.int32, len(texts)), out=offsets[1:])
    return pa.Array.from_buffers(STRING, len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(whole.encode())])


def to_mask(flags: Array) -> Bools:
    return _bits(flags, 1) & is_set(flags)


def is_set(array: Array) -> Bools:
    return _bits(array, 0) if 0 < array.null_count < len(array) else np.full(len(array), not array.null_count)


def take(array: Array, rows: Ints) -> Array:
    return array.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))]))


def joined(lists: Array) -> Array:
    """Lists of texts, comma-joined."""
    comma = pa.Array.from_buffers(STRING, 1, [None, pa.py_buffer(np.arange(2, dtype="i4")), pa.py_buffer(b",")])[0]
    return compute.binary_join(lists, comma)


def _bits(array: Array, buffer: int) -> Bools:
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer] or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)
