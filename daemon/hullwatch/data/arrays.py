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


def strings(values: Sequence[str]) -> Strings:
    return np.array(values, dtype=object)


def id_column(values: Sequence[str] | Strings) -> Ids:
    return np.array(values, dtype=np.dtypes.StringDType())
