"""What a model says of a batch, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Floats, Ints, Strings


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
    nearest: Strings
    """The attack class that an `unknown` connection is most like, or the empty string."""

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def alerts(self) -> Bools:
        return np.asarray(self.classes != NORMAL, dtype=bool)

    @property
    def closest_classes(self) -> Strings:
        """The classes, with the nearest one in place of `unknown`, for scoring against a closed list."""
        return np.where(self.nearest == "", self.classes, self.nearest)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def normal(cls, shape: tuple[int, ...]) -> Self:
        """What stands while there is no model, for so many connections and sensors."""
        zeros = np.zeros(shape[0], int)
        classes, blank = np.array([[NORMAL], [""]], object).repeat(shape[0], axis=1)  # Far quicker than `np.full`.
        return cls(
            classes,
            zeros + 0.5,
            zeros > 0,
            zeros,
            zeros.copy(),
            blank.repeat(shape[1]).reshape(shape),
            np.zeros(shape),
            blank,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))
