"""Learn corrections from labels as they come, with Myint and Meesad's incremental SVM."""

from collections.abc import Iterable

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Floats, Ints, Strings, strings
from hullwatch.data.batch import Batch
from hullwatch.model.encoder import has_features
from hullwatch.model.geometry import ALIKE, nearest, spread_out
from hullwatch.model.model import Model
from hullwatch.model.overrides import Overrides
from hullwatch.svm.incremental.online import OnlineSVM
from hullwatch.svm.kernels.kernel import Kernel, mahalanobis_metric
from hullwatch.svm.machines import Machines

SIZE = 96
"""Labels held. The next model knows them all, so the overlay may lose the oldest."""
LOOKED_AT, MISTAKES, CONFIRMATIONS = 600, 12, 4
"""What one call takes of a great many labels: it runs in the scoring loop."""
C, GAMMA = 100.0, 1.0
NARROWEST, WIDEST, OF_GAP = 0.7 * ALIKE, 2.5 * ALIKE, 0.6
"""A label holds this share of the way to the nearest normal traffic, or to the nearest attack, within bounds."""


class OverrideLearner:
    def __init__(self, model: Model) -> None:
        self._model, atlas = model, model.atlas
        known = np.vstack([atlas.normal.centres, atlas.attacks])
        self._kernel = Kernel("mahalanobis", GAMMA, metric=mahalanobis_metric(known, np.ones(len(known))))
        self._svm: OnlineSVM[str] = OnlineSVM(self._kernel, C, SIZE)
        self._mistakes: dict[str, tuple[Floats, float, str]] = {}

    def learn(self, batch: Batch, classes: Strings) -> None:
        """Take the labels that the model gets wrong, and those near them that it gets right, which bound them."""
        self.forget(batch.ids)
        last = {id: row for row, id in enumerate(batch.ids[-LOOKED_AT:], start=max(0, len(batch) - LOOKED_AT))}
        rows = np.array(sorted(last.values(), reverse=True), np.intp)
        rows = rows[has_features(batch.take(rows))]
        batch, classes = batch.take(rows), classes[rows]
        X, wrong = self._model.encoding(batch), self._model.classify(batch).classes != classes
        atlas = self._model.atlas
        for row in _varied(X, wrong, MISTAKES)[::-1]:
            gap = nearest(X[row, None], atlas.attacks if classes[row] == NORMAL else atlas.normal.centres)[1][0]
            self._mistakes[batch.ids[row]] = X[row], float(np.clip(OF_GAP * gap, NARROWEST, WIDEST)), classes[row]
            self._svm.add(batch.ids[row], X[row].astype(float), classes[row])
        points, _, labels = self._held()
        which, gaps = nearest(X, points)
        if len(points):
            for row in _varied(X, ~wrong & (gaps < WIDEST) & (labels[which] != classes), CONFIRMATIONS):
                self._svm.add(batch.ids[row], X[row].astype(float), classes[row])

    def forget(self, ids: Iterable[str]) -> None:
        leaving = set(ids) & self._svm.keys
        if len(leaving) == len(self._svm):
            self._svm = OnlineSVM(self._kernel, C, SIZE)
        for id in leaving:
            self._svm.forget(id)
            self._mistakes.pop(id, None)

    def overlay(self, version: int) -> Overrides:
        arrays = Machines(self._kernel, *self._svm.solution()).to_arrays() if len(self._svm) else {}
        return Overrides(version, self._model.version, *self._held(), strings(self._svm.classes), arrays)

    def _held(self) -> tuple[Floats, Floats, Strings]:
        """The mistakes that the SVM has not had to drop."""
        self._mistakes = {id: mistake for id, mistake in self._mistakes.items() if id in self._svm.keys}
        points, radii, labels = zip(*self._mistakes.values(), strict=True) if self._mistakes else ((), (), ())
        return np.array(points, np.float32), np.array(radii, np.float32), strings(labels)


def _varied(X: Floats, among: Bools, count: int) -> Ints:
    """All of a few rows, so that each can be retracted alone. Of more, the first and those least like it."""
    rows = np.flatnonzero(among)
    return rows if len(rows) <= count else rows[spread_out(X[rows], np.full(len(rows), np.inf), count, ALIKE / 10)]
