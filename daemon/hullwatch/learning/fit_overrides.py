"""From the latest labels to the overrides that apply them before the next model does."""

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning.attribution import MOST_LABELS, coherent, unexplained
from hullwatch.learning.fitting.fit_attacks import NARROWEST
from hullwatch.model.encoder import has_features
from hullwatch.model.geometry import ALIKE, REACH, nearest, spread_out
from hullwatch.model.model import Model
from hullwatch.model.overrides import Overrides

SIZE = 96
NEWEST = 600
"""Only so many labels are looked at, because this runs in the scoring loop."""


def fit_overrides(model: Model, labels: Examples, ordinary: Batch, version: int) -> Overrides:
    """`labels` are the live ones, oldest first. Learned ones count too, since look-alikes may outweigh them.

    A radius ends halfway to the nearest row of `ordinary` or label of another class, which bounds a wrong label's harm.
    """
    labels = labels.take(slice(-MOST_LABELS, None))
    labels = labels.take(has_features(labels.batch))
    X, newest = model.encoder(labels.batch), np.arange(len(labels))[: -NEWEST - 1 : -1]
    said = model.classify(labels.batch.take(newest)).classes
    # Whether a new label may overturn an attack that analysts have named is left to the gate.
    disputes = labels.new[newest] & np.isin(said, [*{*model.attacks.named_by_analysts()} & {*labels.classes}])
    disputes &= nearest(X[newest], X[labels.is_attack & ~labels.new])[1] < model.attacks.reach
    # So are new labels that give one name to unrelated traffic.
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
    radii = (gaps / 2).clip(max=REACH)
    rows, radii = rows[radii > NARROWEST], radii[radii > NARROWEST]
    return Overrides(version, model.version, X[rows], radii, labels.classes[rows])


def _ordinary(model: Model, batch: Batch, labels: Examples) -> Floats:
    """Without addresses, nothing tells more of an attack from its look-alikes."""
    X = model.encoder(batch)
    return X[unexplained(model.encoder, batch, X, labels) | ~batch.flows.source_ip.known]
