"""Records as columns of input fields: what every syntax gives and every format takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Bools, Ints
from hullwatch.formats.decoded import Reject

Columns: TypeAlias = dict[str, NDArray[Any]]
"""Float64 or strings, by name."""


@dataclass(frozen=True)
class Rows:
    columns: Columns
    places: Ints

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)({name: column[rows] for name, column in self.columns.items()}, self.places[rows])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """All the rows, in the order of their places."""
        parts = [part for part in parts if len(part.places)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        places = np.concatenate([part.places for part in parts])
        merged = cls(columns, places)
        return merged.take(places.argsort(kind="stable")) if (np.diff(places) < 0).any() else merged


@dataclass
class Aside:
    """The input that did not become a row."""

    rejects: list[Reject] = field(default_factory=list)
    passed_over: int = 0
    signatures: list[tuple[str, str]] = field(default_factory=list)
