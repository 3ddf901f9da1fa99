"""Overrides apply a label before the next model is trained."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.geometry import distances
from hullwatch.model.model import BLOCK, Model
from hullwatch.model.serialization import pack, unpack

MARK, FORMAT = b"HULLCORR", 2


@dataclass(frozen=True, eq=False)
class Overrides:
    """Near a labelled connection that the model gets wrong, the label decides in the model's place."""

    version: int
    model: int
    """The version of the model whose encoder and mistakes these are."""
    mistakes: Floats
    radii: Floats
    labels: Strings
    """The class that each mistake should have had."""

    def apply(self, model: Model, batch: Batch, verdicts: Verdicts) -> Verdicts:
        if not (len(self.mistakes) and len(batch)) or model.version != self.model:
            return verdicts
        if len(batch) > BLOCK:
            parts = (slice(first, first + BLOCK) for first in range(0, len(batch), BLOCK))
            return Verdicts.concatenate([self.apply(model, batch.take(part), verdicts.take(part)) for part in parts])
        nearness = 1 - distances(model.encode(batch), self.mistakes) / self.radii
        said, closeness = self.labels[nearness.argmax(axis=1)], nearness.max(axis=1)
        rows = np.flatnonzero((closeness > 0) & (said != verdicts.classes))
        corrected = verdicts.take(np.arange(len(batch)))
        corrected.classes[rows], corrected.confidence[rows] = said[rows], 0.5 + closeness[rows] / 2
        corrected.novel[rows], corrected.correction[rows], corrected.nearest[rows] = False, self.version, ""
        return corrected

    def dump(self) -> bytes:
        return pack(self, MARK, FORMAT)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls, MARK, FORMAT)
