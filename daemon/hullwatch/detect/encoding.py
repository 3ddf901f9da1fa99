"""Connections become points: numbers on a logarithmic scale, categories one-hot."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from hullwatch.arrays import Floats, Ints, Strings
from hullwatch.pipeline.layout import Sensor
from hullwatch.records.batch import Batch

MAX_LEVELS = 96
"""The most values of one category that get a column. Any other value is far from all of them alike."""
HOT = 0.5**0.5
"""Two different categories lie one apart, like the ends of a number's range."""
UNSET = -0.25
"""Where an unset number lies: just below the range."""
REACH = 3.0
"""How many ranges beyond its own a number may lie."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """The numbers' columns come first, then one for each level. Features count numbers first, then categories."""

    sensors: dict[str, Sensor]
    kept: tuple[int, ...]
    """The features in use."""
    low: Floats
    span: Floats
    levels: tuple[tuple[int, str], ...]
    """A category's index and one of its values."""

    @classmethod
    def fit(cls, sensors: dict[str, Sensor], batch: Batch, kept: tuple[int, ...] | None = None) -> Self:
        count = batch.numbers.shape[1]
        kept = tuple(range(count + batch.categories.shape[1])) if kept is None else kept
        numbers = batch.numbers[:, [feature for feature in kept if feature < count]]
        low, high = (np.nan_to_num(_compress(extreme.reduce(numbers))) for extreme in (np.fmin, np.fmax))
        # The floor keeps a feature that barely moved in training from outweighing all others once it does.
        return cls(sensors, kept, low, np.maximum(high - low, np.log(2)), ()).extended(batch)

    def extended(self, batch: Batch) -> Self:
        """Append columns for values not seen before, the commonest first. Old columns keep their meaning."""
        levels = list(self.levels)
        for category, known in self._columns.items():
            values = Counter(batch.categories[:, category].tolist()).most_common()
            fresh = [(category, value) for value, _ in values if value not in known]
            levels += fresh[: MAX_LEVELS - len(known)]
        return replace(self, levels=tuple(levels))

    def __call__(self, batch: Batch) -> Floats:
        X = np.zeros((len(batch), len(self.features)), np.float32)
        scaled = (_compress(batch.numbers[:, self._numbers].astype(float)) - self.low) / self.span
        X[:, : len(self.low)] = np.where(np.isnan(scaled), UNSET, scaled.clip(-REACH, 1 + REACH))
        for category, known in self._columns.items():
            columns = np.fromiter(map(known.get, batch.categories[:, category], repeat(-1)), np.intp, len(batch))
            rows = np.flatnonzero(columns >= 0)
            X[rows, columns[rows]] = HOT
        return X

    def original(self, X: Floats) -> Floats:
        """The numbers of encoded rows in their own units, a column for each number in use."""
        compressed = X[:, : len(self.low)] * self.span + self.low
        return np.asarray(np.sign(compressed) * np.expm1(np.abs(compressed)))

    def columns(self, sensor: int) -> Ints:
        return np.flatnonzero(self.owners[self.features] == sensor)

    @cached_property
    def features(self) -> Ints:
        """The feature behind each column."""
        return np.array([*self._numbers, *(self._count + category for category, _ in self.levels)], np.intp)

    @cached_property
    def names(self) -> Strings:
        """Each feature's name."""
        sensors = self.sensors.values()
        return np.array([*(n for s in sensors for n in s.numbers), *(n for s in sensors for n in s.categories)], object)

    @cached_property
    def owners(self) -> Ints:
        """Each feature's sensor."""
        sensors = self.sensors.values()
        counts = [len(sensor.numbers) for sensor in sensors] + [len(sensor.categories) for sensor in sensors]
        return np.repeat(np.tile(np.arange(len(sensors)), 2), counts)

    @cached_property
    def _count(self) -> int:
        return sum(len(sensor.numbers) for sensor in self.sensors.values())

    @cached_property
    def _numbers(self) -> Ints:
        return np.array([feature for feature in self.kept if feature < self._count], np.intp)

    @cached_property
    def _columns(self) -> dict[int, dict[str, int]]:
        columns: dict[int, dict[str, int]] = {f - self._count: {} for f in self.kept if f >= self._count}
        for column, (category, value) in enumerate(self.levels, start=len(self.low)):
            columns[category][value] = column
        return columns


def _compress(numbers: Floats) -> Floats:
    return np.asarray(np.copysign(np.log1p(np.abs(numbers)), numbers))
