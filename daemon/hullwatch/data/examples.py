"""Labelled connections: what a model is trained and judged on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Ints, Strings
from hullwatch.data.batch import Batch


@dataclass(frozen=True)
class Examples:
    """Oldest label first."""

    batch: Batch
    classes: Strings
    live: Bools
    """Whether the label was given to running traffic, and not read from a file by `train`."""
    new: Bools
    """Whether the label is one that no model has learned yet."""

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def is_attack(self) -> Bools:
        return np.asarray(self.classes != NORMAL, bool)

    @classmethod
    def from_file(cls, batch: Batch, classes: Strings | str) -> Self:
        never = np.zeros(len(batch), bool)
        return cls(batch, np.full(len(batch), classes, object), never, never)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.batch.take(rows), self.classes[rows], self.live[rows], self.new[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("classes", "live", "new"))
        return cls(Batch.concatenate([part.batch for part in parts]), *columns)
