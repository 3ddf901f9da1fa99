"""The overlay that lets a label work before the next model is trained."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hullwatch.arrays import Floats, Strings
from hullwatch.detect.geometry import nearest
from hullwatch.detect.model import Model
from hullwatch.detect.packing import pack, unpack
from hullwatch.detect.verdicts import Verdicts
from hullwatch.records.batch import Batch

MARK, FORMAT = b"HULLCORR", 1


@dataclass(frozen=True, eq=False)
class Corrections:
    version: int
    model: int
    points: Floats
    classes: Strings

    def apply(self, model: Model, batch: Batch, verdicts: Verdicts) -> Verdicts:
        if model.version != self.model or not len(self.points):
            return verdicts
        which, gap = nearest(model.encoding(batch), self.points)
        changed = (gap < 0.4) & (self.classes[which] != verdicts.classes)
        return replace(
            verdicts,
            classes=np.where(changed, self.classes[which], verdicts.classes),
            correction=changed * self.version,
        )

    def dump(self) -> bytes:
        return pack(self, MARK, FORMAT)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls, MARK, FORMAT)
