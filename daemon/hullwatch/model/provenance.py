"""What one training leaves for the next, besides the SVMs."""

from dataclasses import dataclass
from typing import Self

from hullwatch.config.sections import Train
from hullwatch.data.arrays import Bools, Floats, Ints, Strings, id_column
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows


@dataclass(frozen=True, eq=False)
class PlainBatch:
    """A batch as a model file holds it."""

    ids: Strings
    numbers: Floats
    categories: Strings
    reported: Bools
    context: dict[str, Strings]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        context = {"source_ip": batch.flows.source_ip.text()}
        return cls(batch.ids.astype(object), batch.numbers, batch.categories.text(), batch.reported, context)

    def batch(self) -> Batch:
        flows = Flows.of(len(self.ids), self.context)
        return Batch(id_column(self.ids), self.numbers, Categorical.of(self.categories), self.reported, flows)


@dataclass(frozen=True, eq=False)
class StoredBaseline:
    sample: PlainBatch
    waiting: PlainBatch
    refreshed: float


@dataclass(frozen=True, eq=False)
class Presumed:
    """Unlabelled connections that stand in for normal labels."""

    sample: Batch
    waiting: Batch
    refreshed: float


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
    presumed: StoredBaseline
