"""Learn corrections from labels as they come."""

from collections.abc import Iterable

import numpy as np

from hullwatch.arrays import Floats, Strings, strings
from hullwatch.detect.corrections import Corrections
from hullwatch.detect.model import Model
from hullwatch.records.batch import Batch


class Corrector:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._labels: dict[str, tuple[Floats, str]] = {}

    def learn(self, batch: Batch, classes: Strings) -> None:
        self.forget(batch.ids)
        batch = batch.take(slice(-256, None))
        self._labels.update(zip(batch.ids, zip(self._model.encoding(batch), classes[-256:])))
        self._labels = dict(list(self._labels.items())[-256:])

    def forget(self, ids: Iterable[str]) -> None:
        for id in ids:
            self._labels.pop(id, None)

    def overlay(self, version: int) -> Corrections:
        labels = list(self._labels.values())[::-1]
        return Corrections(
            version, self._model.version, np.array([x for x, _ in labels]), strings([c for _, c in labels])
        )
