"""Dataclasses of arrays as checksummed bytes. Unpacking builds the declared types alone, so it runs no code."""

import hashlib
import io
import struct
from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard

from hullwatch.errors import HullwatchError

HEADER = struct.Struct(">8sH32s")
"""A mark, the format's version, and the SHA-256 of the rest."""
NUMBERS, STRINGS = 1, 2

Value = TypeVar("Value")


def pack(value: object, mark: bytes, version: int) -> bytes:
    body = zstandard.compress(msgspec.msgpack.encode(value, enc_hook=_from_array), level=1)
    return HEADER.pack(mark, version, hashlib.sha256(body).digest()) + body


def unpack(data: bytes, kind: type[Value], mark: bytes, version: int) -> Value:
    name, body = kind.__name__.lower(), data[HEADER.size :]
    if len(data) < HEADER.size or not data.startswith(mark):
        raise HullwatchError(f"The {name} file is damaged or is not Hullwatch's. Roll back, or train again.")
    _, found, checksum = HEADER.unpack_from(data)
    if found != version:
        cure = "Upgrade Hullwatch" if found > version else "Train again"
        raise HullwatchError(f"The {name} file has format {found}, and this Hullwatch reads {version}. {cure}.")
    if hashlib.sha256(body).digest() != checksum:
        raise HullwatchError(f"The {name} file is damaged: its checksum is wrong. Roll back, or train again.")
    try:
        return msgspec.msgpack.decode(zstandard.decompress(body), type=kind, ext_hook=_to_array, dec_hook=_as_array)
    except (ValueError, TypeError, KeyError, EOFError, zstandard.ZstdError) as error:
        raise HullwatchError(f"The {name} file is damaged: {error}. Roll back, or train again.") from None


def _from_array(array: Any) -> msgspec.msgpack.Ext:
    if array.dtype == object:
        return msgspec.msgpack.Ext(STRINGS, msgspec.msgpack.encode((array.shape, array.ravel().tolist())))
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return msgspec.msgpack.Ext(NUMBERS, file.getvalue())


def _to_array(code: int, data: memoryview) -> Any:
    if code == STRINGS:
        shape, values = msgspec.msgpack.decode(data, type=tuple[tuple[int, ...], list[str]])
        return np.array(values, dtype=object).reshape(shape)
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def _as_array(kind: type, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        raise TypeError("expected an array")
    return value
