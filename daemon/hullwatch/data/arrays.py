"""Names for the arrays that pass between packages."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Strings: TypeAlias = NDArray[np.object_]
"""References to a few shared Python strings, such as class names."""
Ids: TypeAlias = NDArray[Any]
"""Text that differs in every row, as NumPy's `StringDType`, with no Python object for a row."""
ID_CHARACTERS = 256


def strings(values: Sequence[str]) -> Strings:
    return np.array(values, dtype=object)


def id_characters(ids: Ids) -> Ids:
    """Their first characters at one width: as bytes if they allow it, which pass between processes as one buffer."""
    if ids.dtype.kind != "T":
        return ids
    width = int(np.strings.str_len(ids).max(initial=1).clip(1, ID_CHARACTERS))
    try:
        return ids.astype(f"S{width}")
    except UnicodeEncodeError:
        return ids.astype(f"U{width}")


def id_column(values: Sequence[str] | Strings) -> Ids:
    return np.array(values, dtype=np.dtypes.StringDType())
