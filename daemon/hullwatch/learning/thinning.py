"""A decision labels thousands of connections that are much alike. Of many decisions, a model learns a part of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from hullwatch.learning.sampling import fair_share

MAX_DECIDED_LABELS = 20_000
MIN_SHARE = 32


@dataclass(frozen=True)
class Thinning:
    strides: Mapping[str, int] = field(default_factory=dict)
    """By batch."""

    @classmethod
    def of(cls, sizes: Mapping[str, int]) -> Self:
        """From each standing decision's number of labels. The share is a power of two, so that it rarely changes.

        >>> Thinning.of({"small": 300, **dict.fromkeys("abcd", 5000)})
        Thinning(strides={'a': 2, 'b': 2, 'c': 2, 'd': 2})
        """
        if sum(sizes.values()) <= MAX_DECIDED_LABELS:
            return cls()
        share = max(1 << fair_share(list(sizes.values()), MAX_DECIDED_LABELS).bit_length() - 1, MIN_SHARE)
        return cls({batch: -(-size // share) for batch, size in sizes.items() if size > share})

    def changed_from(self, before: Self) -> set[str]:
        """The batches of which other labels are kept."""
        return {batch for batch, _ in self.strides.items() ^ before.strides.items()}

    def keeps(self, batch: str, sequence: int) -> bool:
        """A decision's labels follow each other in the log, in their order of time."""
        return sequence % self.strides.get(batch, 1) == 0
