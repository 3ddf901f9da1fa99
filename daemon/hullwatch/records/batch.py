"""Connections as columns: the value that moves from decoding to fusion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hullwatch.arrays import Bools, Floats, Ints, Strings, strings
from hullwatch.pipeline.settings import Pipeline


@dataclass(frozen=True)
class Batch:
    ids: Strings
    numbers: Floats
    """Float64, in original units, a column for each of `Pipeline.numbers`. Unset is NaN; nothing is infinite."""
    categories: Strings
    """A column for each of `Pipeline.categories`. Unset is the empty string."""
    reported: Bools
    """A column for each sensor. The features of a sensor that did not report are unset."""
    context: dict[str, NDArray[Any]] = field(default_factory=dict)
    """What verdicts carry and models never see. Each column is float64 (unset: NaN) or strings (unset: empty).

    A format gives those that it has of: `site`, `start` and `end` (epoch seconds), `transport`, `protocol`, and
    `source_` and `destination_` `ip`, `port`, `bytes` and `packets`.
    """

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints | Bools | slice) -> Self:
        context = {name: column[rows] for name, column in self.context.items()}
        return type(self)(self.ids[rows], self.numbers[rows], self.categories[rows], self.reported[rows], context)

    def column(self, name: str, unset: float | str) -> NDArray[Any]:
        """A column of the context, all `unset` where the format has none."""
        if name in self.context:
            return self.context[name]
        return np.full(len(self), unset, dtype=object if isinstance(unset, str) else float)

    @classmethod
    def unset(cls, pipeline: Pipeline, ids: Sequence[str] = ()) -> Self:
        """Connections that no sensor has reported yet, to be filled in place."""
        return cls(
            strings(ids),
            np.full((len(ids), len(pipeline.numbers)), np.nan),
            np.full((len(ids), len(pipeline.categories)), "", dtype=object),
            np.zeros((len(ids), len(pipeline.sensors)), dtype=bool),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        unset = {name: "" if c.dtype == object else np.nan for b in batches for name, c in b.context.items()}
        return cls(
            np.concatenate([batch.ids for batch in batches]),
            np.concatenate([batch.numbers for batch in batches]),
            np.concatenate([batch.categories for batch in batches]),
            np.concatenate([batch.reported for batch in batches]),
            {name: np.concatenate([batch.column(name, value) for batch in batches]) for name, value in unset.items()},
        )
