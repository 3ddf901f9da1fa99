"""Names for the arrays that pass between rooms."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Strings: TypeAlias = NDArray[np.object_]
"""Python strings, so that one long value does not widen every cell."""


def strings(values: Sequence[str]) -> Strings:
    return np.array(values, dtype=object)
