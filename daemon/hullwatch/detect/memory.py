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
    """Novel connections at the last refresh. Traffic that is still like them at the next one becomes normal."""
    refreshed: float
    """When that was, in epoch seconds."""


@dataclass(frozen=True)
class Build:
    """The last training from nothing, which chose the encoding, C and γ."""

    settings: Train
    labels: int
    misfit: float
    labels_since: int = 0


@dataclass(frozen=True, eq=False)
class Memory:
    build: Build
    held: Ints
    """The keys of the examples that were held out."""
    presumed: Presumed
