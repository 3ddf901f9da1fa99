"""Judge each minute of BGP updates against its collector's own recent past, since traffic grows over the years."""

import re
from bisect import bisect_left, insort
from collections import deque
from dataclasses import replace
from math import exp, fsum, isnan, log1p

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch

PAST = 2 * 24 * 60
"""The minutes that say what is usual. An event must last half as long to become the median."""
RATIO = re.compile(r"(.+)_ratio_([1-9]\d{0,2})m")
"""`withdrawals_ratio_10m` is the last ten minutes' `withdrawals`, as a multiple of the usual."""


def measured(pipeline: Pipeline) -> tuple[str, ...]:
    """The numbers that come from the input. `MinuteRatios` derives the others."""
    ratios = _ratios(pipeline)
    return tuple(name for name in pipeline.numbers if name not in ratios)


class Ratio:
    """The geometric mean of 1 + x over a few minutes, divided by the median of that mean over the past.

    >>> ratio = Ratio(minutes=1)
    >>> [round(ratio.after(count), 2) for count in (9, 9, 9, 49, 9)]
    [1.0, 1.0, 1.0, 5.0, 1.0]
    """

    def __init__(self, minutes: int) -> None:
        self._recent: deque[float] = deque(maxlen=minutes)
        self._past: deque[float] = deque()
        self._ranked: list[float] = []

    def after(self, value: float) -> float:
        if isnan(value):
            return value
        self._recent.append(log1p(max(value, 0)))
        level = fsum(self._recent) / len(self._recent)
        if len(self._past) == PAST:
            del self._ranked[bisect_left(self._ranked, self._past.popleft())]
        self._past.append(level)
        insort(self._ranked, level)
        return exp(level - self._ranked[(len(self._ranked) - 1) // 2])


class MinuteRatios:
    """Fills the ratio columns of one stream, whose records are consecutive minutes."""

    def __init__(self, pipeline: Pipeline) -> None:
        column = pipeline.numbers.index
        self._ratios = [
            (column(source), column(name), Ratio(minutes)) for name, (source, minutes) in _ratios(pipeline).items()
        ]

    def apply(self, batch: Batch) -> Batch:
        numbers = batch.numbers.copy()
        for source, derived, ratio in self._ratios:
            numbers[:, derived] = [ratio.after(value) for value in batch.numbers[:, source].tolist()]
        return replace(batch, numbers=numbers)


def _ratios(pipeline: Pipeline) -> dict[str, tuple[str, int]]:
    """Each derived feature's source, which is a number of the same sensor, and its minutes."""
    return {
        name: (match[1], int(match[2]))
        for sensor in pipeline.sensors.values()
        for name in sensor.numbers
        if (match := RATIO.fullmatch(name)) and match[1] in sensor.numbers
    }
