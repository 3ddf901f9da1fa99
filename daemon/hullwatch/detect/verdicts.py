"""What a model says of a batch, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hullwatch.arrays import Bools, Floats, Ints, Strings
from hullwatch.pipeline.settings import NORMAL


@dataclass(frozen=True)
class Verdicts:
    classes: Strings
    confidence: Floats
    novel: Bools
    model: Ints
    """The version of the model that decided."""
    correction: Ints
    """The version of the corrections where they decided, else zero."""
    sensor_classes: Strings
    """A column for each sensor: its own decision, or the empty string if it did not report."""
    sensor_confidence: Floats

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def alerts(self) -> Bools:
        return np.asarray(self.classes != NORMAL, dtype=bool)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))
