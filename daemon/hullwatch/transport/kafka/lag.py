"""How far reading is behind the partitions' ends, and so whether a sensor is silent or only unread."""

from collections import Counter
from collections.abc import Mapping
from math import inf

from hullwatch.transport.interfaces import Partition


class Lag:
    """
    >>> lag, partition = Lag(), Partition("site", 0)
    >>> lag.update({partition: 3}, {partition: 10}, now=1.0)
    >>> lag.update({partition: 10}, {partition: 15}, now=2.0)
    >>> lag.messages["site"], lag.caught_up["site"]
    (5, 1.0)
    """

    def __init__(self) -> None:
        self.messages = Counter[str]()
        self.caught_up: dict[str, float] = {}
        self._awaited: dict[Partition, tuple[float, int]] = {}
        """The first end that has not been reached, with the time when it was the end."""
        self._reached: dict[Partition, float] = {}

    def update(self, positions: Mapping[Partition, int], ends: Mapping[Partition, int], now: float) -> None:
        self.messages.clear()
        for partition, newest in ends.items():
            self.messages[partition.stream] += max(newest - positions[partition], 0)
            for asked, end in (self._awaited.setdefault(partition, (now, newest)), (now, newest)):
                if positions[partition] >= end:
                    self._reached[partition], self._awaited[partition] = asked, (now, newest)
        for stream in self.messages:
            self.caught_up[stream] = min(self._reached.get(each, -inf) for each in ends if each.stream == stream)
