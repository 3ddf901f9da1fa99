"""The overlay that lets a label work before the next model is trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.data.arrays import Floats, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.geometry import distances
from hullwatch.model.model import BLOCK, Model
from hullwatch.model.serialization import pack, unpack
from hullwatch.svm.kernels.kernel import Array
from hullwatch.svm.machines import Machines

MARK, FORMAT = b"HULLCORR", 1


@dataclass(frozen=True, eq=False)
class Overrides:
    """Near a connection that the model got wrong, small SVMs on the latest labels decide in its place."""

    version: int
    model: int
    """The version of the model whose encoding and mistakes these are."""
    mistakes: Floats
    radii: Floats
    """How far from each mistake its label holds."""
    labels: Strings
    """The class that each mistake should have had."""
    classes: Strings
    arrays: dict[str, Array]
    """The SVMs, one for each of those classes."""

    def apply(self, model: Model, batch: Batch, verdicts: Verdicts) -> Verdicts:
        if (
            not (len(self.mistakes) and len(batch))
            or model.version != self.model
            or (verdicts.model != self.model).any()
        ):
            return verdicts
        if len(batch) > BLOCK:
            parts = (slice(first, first + BLOCK) for first in range(0, len(batch), BLOCK))
            return Verdicts.concatenate([self.apply(model, batch.take(part), verdicts.take(part)) for part in parts])
        X = model.encoding(batch)
        nearness = 1 - distances(X, self.mistakes) / self.radii
        rows = np.flatnonzero((nearness > 0).any(axis=1))
        said = self.classes[self._machines.scores(X[rows]).argmax(axis=1)]
        backing = np.where(said[:, None] == self.labels, nearness[rows], 0).max(axis=1)
        changed = (backing > 0) & (said != verdicts.classes[rows])
        rows, corrected = rows[changed], verdicts.take(np.arange(len(batch)))
        corrected.classes[rows], corrected.confidence[rows] = said[changed], 0.5 + backing[changed] / 2
        corrected.novel[rows], corrected.correction[rows] = False, self.version
        return corrected

    def dump(self) -> bytes:
        return pack(self, MARK, FORMAT)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls, MARK, FORMAT)

    @cached_property
    def _machines(self) -> Machines:
        return Machines.from_arrays(self.arrays)
