"""From the latest labels to the overrides that apply them before the next model does."""

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning.attribution import MOST_LABELS, coherent, unexplained
from hullwatch.learning.fitting.fit_attacks import NARROWEST, WIDEST
from hullwatch.model.encoder import has_features
from hullwatch.model.geometry import ALIKE, nearest, spread_out
from hullwatch.model.model import Model
from hullwatch.model.overrides import Overrides

SIZE = 96
NEWEST = 600
"""Only so many labels are looked at, because this runs in the scoring loop."""
OF_GAP = 0.6
"""A label holds for this share of the way to the nearest known traffic of another class."""


def fit_overrides(model: Model, labels: Examples, ordinary: Batch, version: int) -> Overrides:
    """`labels` are the live ones, oldest first. A label that the model has learned may still not outweigh its twins.

    No radius reaches a row of `ordinary` or a label of another class, so wrong labels can neither flood nor silence.
    """
    labels = labels.take(slice(-MOST_LABELS, None))
    labels = labels.take(has_features(labels.batch))
    X, newest = model.encoder(labels.batch), np.arange(len(labels))[: -NEWEST - 1 : -1]
    said = model.classify(labels.batch.take(newest)).classes
    # Whether a new label may overturn an attack that analysts have named is for the gate to say.
    disputes = labels.new[newest] & np.isin(said, [*{*model.attacks.named_by_analysts()} & {*labels.classes}])
    disputes &= nearest(X[newest], X[labels.is_attack & ~labels.new])[1] < model.attacks.reach
    # So is whether new labels on all sorts of traffic are one attack.
    disputes |= (labels.new & labels.batch.flows.source_ip.known & ~coherent(model.encoder, labels))[newest]
    wrong = newest[(said != labels.classes[newest]) & ~disputes]
    rows = wrong[spread_out(X[wrong], np.full(len(wrong), np.inf), SIZE, NARROWEST)]
    # The nearest attack centre may be the very label that a dismissal has replaced.
    gaps, attacks = nearest(X[rows], model.attacks.centres)[1].clip(ALIKE), labels.is_attack[rows]
    if attacks.any():
        gaps[attacks] = nearest(X[rows[attacks]], _ordinary(model, ordinary, labels))[1]
    for name in set(labels.classes[rows]):
        own = labels.classes[rows] == name
        gaps[own] = np.minimum(gaps[own], nearest(X[rows[own]], X[labels.classes != name])[1])
    rows, radii = rows[OF_GAP * gaps > NARROWEST], (OF_GAP * gaps[OF_GAP * gaps > NARROWEST]).clip(max=WIDEST)
    return Overrides(version, model.version, X[rows], radii, labels.classes[rows])


def _ordinary(model: Model, batch: Batch, labels: Examples) -> Floats:
    """Without addresses, nothing tells more of an attack from its look-alikes."""
    X = model.encoder(batch)
    return X[unexplained(model.encoder, batch, X, labels) | ~batch.flows.source_ip.known]
