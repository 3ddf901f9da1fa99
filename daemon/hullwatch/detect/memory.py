"""What one training leaves for the next, besides the SVMs."""

from dataclasses import dataclass

from hullwatch.arrays import Ints
from hullwatch.pipeline.learning import Train
from hullwatch.records.batch import Batch


@dataclass(frozen=True, eq=False)
class Presumed:
    """Unlabelled connections that stand in for normal labels."""

    sample: Batch
    waiting: Batch
    """Crowds of novel connections at the last refresh. Those that are still there at the next one become normal."""
    refreshed: float
    """When that was, in epoch seconds."""


@dataclass(frozen=True, eq=False)
class Memory:
    settings: Train
    held: Ints
    """The keys of the examples that were held out."""
    presumed: Presumed
    rebuilt_on: int
    """The number of examples when the encoding, C and γ were last chosen."""
    labels_since: int
