"""Which rows an SVM is likely to need: the stay probability (Gutta 2011, §4.2.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.ellipsoids import Ellipsoid

ALPHA_1, ALPHA_2 = 10, 20
CERTAIN = 17.0
"""The log-odds from which the stay probability is "equal to 1": it is so in single precision."""
FIRST_ROWS = 600
"""How many rows of each side repair starts from."""


@dataclass(frozen=True, eq=False)
class Cluster:
    owner: int
    """Its class."""
    rows: Ints
    ellipsoid: Ellipsoid


def stay_odds(X: Floats, cluster: Cluster, clusters: Sequence[Cluster], targets: Sequence[int]) -> Floats:
    """G of eq. 4.23, the log-odds that each of a cluster's rows stays, with a row for each target's SVM."""
    points = X[cluster.rows]
    v1 = cluster.ellipsoid.norms(points).clip(max=1)
    centres, owners = np.array([other.ellipsoid.centre for other in clusters]), np.array([c.owner for c in clusters])
    opposed = [(owners == target) != (cluster.owner == target) for target in targets]
    forces = _forces(points - cluster.ellipsoid.centre, centres - cluster.ellipsoid.centre, opposed)
    v2 = forces / forces.max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    return np.asarray(ALPHA_1 * (2 * v1 - 1) + ALPHA_2 * (2 * v2 - 1))


def _forces(points: Floats, centres: Floats, groups: Sequence[Bools]) -> Floats:
    """‖Σⱼ (cⱼ − x) / ‖cⱼ − x‖²‖ over each group of centres (eq. 4.24), from inner products alone."""
    xx, xc, cc = np.einsum("ij,ij->i", points, points), centres @ points.T, centres @ centres.T
    nearest = 1e-6 * (xx.max() + cc.max()) + 1e-100
    pulls = 1 / (xx - 2 * xc + np.diag(cc)[:, None]).clip(nearest)
    squares = []
    for group in groups:
        pull, total = pulls[group], pulls[group].sum(axis=0)
        squares.append((pull * (cc[np.ix_(group, group)] @ pull - 2 * total * xc[group])).sum(axis=0) + total**2 * xx)
    return np.asarray(np.sqrt(np.array(squares).clip(0)))


def certain_to_stay(clusters: Sequence[Cluster], odds: Sequence[Floats]) -> Ints:
    """The thesis's choice. Each cluster also keeps its best row, so that no side is left empty."""
    return np.concatenate([c.rows[g >= min(CERTAIN, g.max())] for c, g in zip(clusters, odds, strict=True)])


def likeliest_to_stay(clusters: Sequence[Cluster], odds: Sequence[Floats], target: int) -> Ints:
    """The best rows of every cluster, about as many on either side of the target's SVM."""
    own = np.array([cluster.owner == target for cluster in clusters])
    shares = 1 + FIRST_ROWS // np.where(own, own.sum(), (~own).sum())
    return np.concatenate([c.rows[np.argsort(-g)[:share]] for c, g, share in zip(clusters, odds, shares, strict=True)])
