"""Dataclasses of arrays as checksummed bytes. Unpacking builds the declared types alone, so it runs no code."""

import hashlib
import io
import struct
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard

from hullwatch.errors import HullwatchError

HEADER = struct.Struct(">8sH32s")
"""A mark, the format's version, and the SHA-256 of the rest."""
NUMBERS, STRINGS = 1, 2

Value = TypeVar("Value")
Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


def pack(value: object, mark: bytes, version: int) -> bytes:
    body = zstandard.compress(msgspec.msgpack.encode(value, enc_hook=_from_array), level=1)
    return HEADER.pack(mark, version, hashlib.sha256(body).digest()) + body


def unpack(
    data: bytes, kind: type[Value], mark: bytes, version: int, upgrades: Mapping[int, Upgrade] | None = None
) -> Value:
    """`upgrades` turn the fields of earlier formats into the present ones."""
    name, body = kind.__name__.lower(), data[HEADER.size :]
    if len(data) < HEADER.size or not data.startswith(mark):
        raise HullwatchError(f"The {name} file is damaged or is not Hullwatch's. Roll back, or train again.")
    _, found, checksum = HEADER.unpack_from(data)
    upgrade = (upgrades or {}).get(found)
    if found != version and not upgrade:
        cure = "Upgrade Hullwatch" if found > version else "Train again"
        raise HullwatchError(f"The {name} file has format {found}, and this Hullwatch reads {version}. {cure}.")
    if hashlib.sha256(body).digest() != checksum:
        raise HullwatchError(f"The {name} file is damaged: its checksum is wrong. Roll back, or train again.")
    try:
        body = zstandard.decompress(body)
        if upgrade:
            body = msgspec.msgpack.encode(
                upgrade(msgspec.msgpack.decode(body, ext_hook=_to_array)), enc_hook=_from_array
            )
        return msgspec.msgpack.decode(body, type=kind, ext_hook=_to_array, dec_hook=_as_array)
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
