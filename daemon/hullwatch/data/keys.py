"""Whole numbers that stand for values, to group and look up by. They are the same in every process."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hullwatch.compiled import compiled
from hullwatch.data.categorical import Categorical

Keys: TypeAlias = NDArray[np.uint64]


def mix(*columns: NDArray[Any]) -> Keys:
    """One well-spread key for each row of whole numbers."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if len(column) != len(keys):
            raise ValueError("The columns of a key differ in length.")
        _stir(keys, column if column.dtype == np.uint64 and column.flags.carray else column.astype(np.uint64))
    return keys


@compiled
def _stir(keys: Keys, column: Keys) -> None:
    for row in range(len(keys)):
        key = (keys[row] ^ column[row]) * np.uint64(0x9E3779B97F4A7C15)
        keys[row] = key ^ key >> np.uint64(32)


@lru_cache(maxsize=1 << 15)
def text_key(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) if text else 0


def text_keys(column: Categorical) -> Keys:
    return column.apply(text_key, np.uint64)
