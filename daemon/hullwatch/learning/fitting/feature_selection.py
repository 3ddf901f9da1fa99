"""Which features a model sees."""

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats, Ints

IMPORTANCE = 0.99
"""The features kept account for this share of the tree's gain."""


def allowed(pipeline: Pipeline) -> tuple[int, ...]:
    """The features that `train.features` names, or else all, as indices into the numbers and then the categories."""
    names, wanted = pipeline.numbers + pipeline.categories, pipeline.train.features
    return tuple(index for index, name in enumerate(names) if not wanted or name in wanted)


def chosen_by_tree(X: Floats, codes: Ints, features: Ints) -> tuple[int, ...]:
    """The features that a decision tree needs to tell the classes apart (Batta et al. 2018).

    `features` names the feature behind each column. If the tree needs none, all stay.

    >>> chosen_by_tree(np.array([[5.0, 0.0], [5.0, 1.0]]), np.array([0, 1]), np.array([3, 8]))
    (8,)
    """
    from sklearn.tree import DecisionTreeClassifier  # A baseline needs no scikit-learn otherwise.

    tree = DecisionTreeClassifier(criterion="entropy", class_weight="balanced", random_state=0).fit(X, codes)
    gains = np.bincount(features, tree.feature_importances_)
    order = np.argsort(-gains)
    needed = order[: 1 + np.searchsorted(gains[order].cumsum(), IMPORTANCE)] if gains.any() else features
    return tuple(np.unique(needed).tolist())
