"""Connections as typed columns: the value that moves from decoding to fusion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Floats, Ids, Ints, id_column
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows


@dataclass(frozen=True, eq=False)
class Batch:
    ids: Ids
    numbers: Floats
    """Float64, in original units, a column for each of `Pipeline.numbers`. Unset is NaN; nothing is infinite."""
    categories: Categorical
    """A column for each of `Pipeline.categories`."""
    reported: Bools
    """A column for each sensor. The features of a sensor that did not report are unset."""
    flows: Flows
    """What verdicts carry and the SVMs never see."""
    absent: Bools | None = None
    """The features, numbers first, that are unset only because the input lacks their columns. It is not stored."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints | Bools | slice) -> Self:
        features = self.numbers[rows], self.categories[rows], self.reported[rows]
        absent = None if self.absent is None else self.absent[rows]
        return type(self)(self.ids[rows], *features, self.flows.take(rows), absent)

    def with_flows(self, **columns: Any) -> Self:
        """The same connections with some flow columns replaced, given as `Flows.of` takes them."""
        return replace(self, flows=Flows.of(len(self), self.flows.columns() | columns))

    @classmethod
    def unset(cls, pipeline: Pipeline, ids: Sequence[str] = ()) -> Self:
        """Connections that no sensor has reported yet, to be filled in place."""
        return cls(
            id_column(ids),
            np.full((len(ids), len(pipeline.numbers)), np.nan),
            Categorical.full((len(ids), len(pipeline.categories))),
            np.zeros((len(ids), len(pipeline.sensors)), dtype=bool),
            Flows.of(len(ids)),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        absent = None
        if width := max(0 if batch.absent is None else batch.absent.shape[1] for batch in batches):
            absent = np.concatenate(
                [np.zeros((len(batch), width), bool) if batch.absent is None else batch.absent for batch in batches]
            )
        return cls(
            np.concatenate([batch.ids for batch in batches]),
            np.concatenate([batch.numbers for batch in batches]),
            Categorical.concatenate([batch.categories for batch in batches]),
            np.concatenate([batch.reported for batch in batches]),
            Flows.concatenate([batch.flows for batch in batches]),
            absent,
        )
