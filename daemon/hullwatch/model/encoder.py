"""Connections become points: numbers on a logarithmic scale, categories one-hot."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from hullwatch.config.sections import Sensor
from hullwatch.data.arrays import Bools, Floats, Ints, Strings
from hullwatch.data.batch import Batch

JOINT = "(joint)"
"""The name for all features at once, which no sensor can have."""
MAX_LEVELS = 96
"""The most values of one category that get a column, in fitting and again for live labels.

Any other value is far from all of them alike.
"""
UNSET = -0.25
"""Where an unset number lies: just below the range."""
FLAG = np.log(2)
"""The range of a number that is 0 or 1. No range counts as less, or a number that barely moved would outweigh all."""
FINE_VALUES = 32
"""Unless it takes this many values within a tenth of that. Then it is measured in a small unit, and did move."""
STRETCH = 0.25
"""Wider ranges come out somewhat longer than one: ten times the bytes must still show when a gigabyte is the limit."""
ENCODED_ROWS = 1024
"""Encoded at a time, so that the intermediate arrays stay in the cache."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """The numbers' columns come first, then one for each level. Features count numbers first, then categories."""

    sensors: dict[str, Sensor]
    kept: tuple[int, ...]
    """The features in use."""
    low: Floats
    unit: Floats
    top: Floats
    """Where the largest number seen in fitting lies. The smallest lies at zero."""
    unset: Floats
    """Where an unset number lies. If it was never unset in fitting, its absence says nothing: it lies at the median."""
    blank: Bools
    """The numbers that were never set in fitting. Their values say nothing either."""
    levels: tuple[tuple[int, str], ...]
    """A category's index and one of its values."""
    signed: bool = True
    """Whether a number may lie below zero."""
    hot: float = 0.5**0.5
    """Two different categories lie one apart, like the two values of a flag."""
    farthest: float = 8.0
    """A bound on encoded numbers, so that no input can overflow a kernel."""

    @classmethod
    def fit(cls, sensors: dict[str, Sensor], batch: Batch, kept: tuple[int, ...], *, signed: bool = True) -> Self:
        count = batch.numbers.shape[1]
        numbers = batch.numbers[:, [feature for feature in kept if feature < count]]
        low, high = (np.nan_to_num(_compress(extreme.reduce(numbers))) for extreme in (np.fmin, np.fmax))
        span = np.maximum(high - low, FLAG)
        top = (span / FLAG) ** STRETCH
        for column in np.flatnonzero(high - low < FLAG / 10):
            if len(np.unique(numbers[:, column])) >= FINE_VALUES:
                span[column] = high[column] - low[column]
        known = ~np.isnan(numbers)
        unset, blank = np.full(len(low), UNSET), np.asarray(~known.any(axis=0))
        encoder = cls(sensors, kept, low, span / top, top, unset, blank, (), signed)
        always = (known == batch.reported[:, encoder.owners[encoder._numbers]]).all(axis=0)
        some = _compress(numbers[:: 1 + len(numbers) // 10_000])
        for column in np.flatnonzero(always & ~np.isnan(some).all(axis=0)):
            unset[column] = (np.nanmedian(some[:, column]) - low[column]) / encoder.unit[column]
        return encoder.extended(batch)

    def extended(self, batch: Batch) -> Self:
        """Append columns for values not seen before, the commonest first. Old columns keep their meaning."""
        levels = list(self.levels)
        for category, known in self._columns.items():
            values = Counter(batch.categories[:, category].tolist()).most_common()
            fresh = [(category, value) for value, _ in values if value not in known]
            levels += fresh[:MAX_LEVELS]
        return replace(self, levels=tuple(levels))

    def __call__(self, batch: Batch) -> Floats:
        X = np.zeros((len(batch), len(self.features)), np.float32)
        for block in (slice(first, first + ENCODED_ROWS) for first in range(0, len(X), ENCODED_ROWS)):
            scaled = (_compress(batch.numbers[block].take(self._numbers, axis=1)) - self.low) / self.unit
            scaled = np.where(np.isnan(scaled) | self.blank, self.unset, scaled)
            X[block, : len(self.low)] = scaled.clip(-self.farthest * self.signed, self.farthest)
        categories = batch.categories.compact()
        for category, known in self._columns.items():
            columns = np.array(list(map(known.get, categories.values, repeat(-1))))[categories.codes[:, category]]
            rows = np.flatnonzero(columns >= 0)
            X[rows, columns[rows]] = self.hot
        return X

    def original(self, X: Floats) -> Floats:
        """The numbers of encoded rows in their own units, a column for each number in use."""
        compressed = X[:, : len(self.low)] * self.unit + self.low
        return np.asarray(np.sign(compressed) * np.expm1(np.abs(compressed)))

    def columns(self, sensor: int) -> Ints:
        return np.flatnonzero(self.owners[self.features] == sensor)

    def scopes(self, reported: Bools) -> dict[str, tuple[Ints, Bools]]:
        """Each sensor's columns and the rows that it reported, and then those of all sensors jointly."""
        scopes = {name: (self.columns(index), reported[:, index]) for index, name in enumerate(self.sensors)}
        return scopes | {JOINT: (np.arange(len(self.features)), np.asarray(reported.all(axis=1)))}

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


def has_features(batch: Batch) -> Bools:
    """A fusion centre's connections have none: it gets only evidence."""
    return np.asarray(~np.isnan(batch.numbers).all(axis=1) | batch.categories.known.any(axis=1))


def _compress(numbers: Floats) -> Floats:
    return np.asarray(np.copysign(np.log1p(np.abs(numbers)), numbers))
