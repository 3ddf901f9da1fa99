"""The labels that count, as the learner holds them and as the label log reports changes to them."""

import pickle
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Self

import numpy as np
import zstandard

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Ids, Ints, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning.sampling import among


@dataclass(frozen=True)
class StandingLabels:
    """At most one for each connection, oldest first."""

    examples: Examples
    sequence: Ints
    """Each label's place in the log."""
    batches: Strings
    released: Bools
    """Whether an analyst has released it from quarantine, so that it skips the gate."""

    def __len__(self) -> int:
        return len(self.sequence)

    @property
    def ids(self) -> Ids:
        return self.examples.batch.ids

    @classmethod
    def none(cls, pipeline: Pipeline) -> Self:
        examples = Examples.from_file(Batch.unset(pipeline), "")
        return cls(examples, np.zeros(0, int), examples.classes, examples.live)

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(self.examples.take(rows), self.sequence[rows], self.batches[rows], self.released[rows])

    def updated(self, gone: Ids, others: Self) -> Self:
        """Without the connections `gone`, and with the `others`."""
        if not (len(gone) or len(others)):
            return self
        kept = self.take(~among(self.ids, gone))
        if not len(kept) and (np.diff(others.sequence) > 0).all():
            return others  # Reading all labels at the start then copies none.
        merged = type(self)(
            Examples.concatenate([kept.examples, others.examples]),
            np.append(kept.sequence, others.sequence),
            np.append(kept.batches, others.batches),
            np.append(kept.released, others.released),
        )
        return merged.take(np.argsort(merged.sequence, kind="stable"))


class PackedLabels:
    """Learned labels, compressed in memory. Those from files are many, and only a retrain reads them."""

    def __init__(self, labels: StandingLabels) -> None:
        learned = replace(labels, examples=replace(labels.examples, new=np.zeros(len(labels), bool)))
        with zstandard.ZstdCompressor(1).stream_writer(packed := BytesIO(), closefd=False) as stream:
            pickle.dump(learned, stream, pickle.HIGHEST_PROTOCOL)
        self._packed, self._count = packed.getvalue(), len(labels)

    def __len__(self) -> int:
        return self._count

    def unpacked(self) -> StandingLabels:
        labels: StandingLabels = pickle.load(zstandard.ZstdDecompressor().stream_reader(self._packed))
        return labels


@dataclass(frozen=True)
class LabelChanges:
    """The present state of the connections whose labels changed after some revision."""

    revision: int
    ids: Ids
    learned: StandingLabels
    """What stands among the labels that a model has learned."""
    waiting: StandingLabels
    """The newer labels that outrank those, and have yet to pass the gate."""
    verdicts: Strings
    """For each waiting label, the class that its connection was given before, or the empty string."""
    outdated: int
    """The last revision at which something was withdrawn that a model may have learned."""
