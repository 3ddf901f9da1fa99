"""The detector's peers."""

from copy import deepcopy

import numpy as np
from river.forest import ARFClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import OrdinalEncoder

from hullwatch.data.examples import Examples


class Boosting:
    title = "Gradient boosting"

    def __init__(self, examples):
        self._examples = examples.take(slice(0))
        self.learn(examples)

    def learn(self, examples):
        """Train again on everything. Without the penalty, rare classes make the trees diverge."""
        self._examples = Examples.concatenate([self._examples, examples])
        batch = self._examples.batch
        self._codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan).fit(
            batch.categories.text()
        )
        categories = list(range(batch.categories.text().shape[1]))
        self._trees = HistGradientBoostingClassifier(
            categorical_features=categories, l2_regularization=1, random_state=0
        )
        self._trees.fit(self._table(batch), self._examples.classes)

    def classify(self, batch):
        return self._trees.predict(self._table(batch))

    def _table(self, batch):
        return np.hstack([self._codes.transform(batch.categories.text()), batch.numbers])


class Forest:
    title = "ARFClassifier"

    def __init__(self, examples):
        self._forest = ARFClassifier(nominal_attributes=list(range(examples.batch.categories.text().shape[1])), seed=0)
        self.learn(examples)

    def learn(self, examples):
        for row, class_ in zip(self._rows(examples.batch), examples.classes, strict=True):
            self._forest.learn_one(row, class_)

    def classify(self, batch):
        return np.array([self._forest.predict_one(row) for row in self._rows(batch)], object)

    def _rows(self, batch):
        return (
            dict(enumerate(row)) for row in np.hstack([batch.categories.text(), batch.numbers.astype(object)]).tolist()
        )


def streamed(peer, test, fraction, every):
    """The accuracy of a copy of the peer that learns a random fraction of the labels after each window."""
    peer, rng, right = deepcopy(peer), np.random.default_rng(0), 0
    for first in range(0, len(test), every):
        window = test.take(slice(first, first + every))
        right += np.sum(peer.classify(window.batch) == window.classes)
        if first + every < len(test):
            peer.learn(window.take(rng.permutation(every)[: round(fraction * every)]))
    return right / len(test)
