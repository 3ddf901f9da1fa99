"""The stages before the SVM: cluster each class, enclose each cluster, and keep the rows likely to be support vectors.

Rows are ranked by their stay probability (Gutta 2011, §4.2.2).
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.svm.ellipsoid.enclosing import Ellipsoid, enclose
from hullwatch.svm.ellipsoid.mixture import CLUSTERINGS
from hullwatch.svm.solver.merging import Merged

ALPHA_1, ALPHA_2 = 10, 20
CERTAIN = 17.0
"""The log-odds from which the stay probability is "equal to 1": it is so in single precision."""
FIRST_ROWS = 600
"""How many rows of each side repair starts from."""
RANKED_ROWS = 2000
"""With repair, only a sample this large of each class is ranked. Ranking all rows gives no better start."""
CLUSTERED_ROWS = 20_000
"""With repair, a smaller class is one cluster: fitting its mixture would take about as long as its SVM."""
Groups = dict[tuple[int, int], Ints]
"""Rows by class and cluster."""


@dataclass(frozen=True, eq=False)
class EnclosedCluster:
    owner: int
    """Its class."""
    rows: Ints
    ellipsoid: Ellipsoid


def stay_odds(
    points: Floats, cluster: EnclosedCluster, clusters: Sequence[EnclosedCluster], targets: Sequence[int]
) -> Floats:
    """G of eq. 4.23, the log-odds that each of a cluster's points stays, with a row for each target's SVM."""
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


def certain_to_stay(clusters: Sequence[EnclosedCluster], odds: Sequence[Floats]) -> Ints:
    """The thesis's choice. Each cluster also keeps its best row, so that no side is left empty."""
    return np.concatenate([c.rows[g >= min(CERTAIN, g.max())] for c, g in zip(clusters, odds, strict=True)])


def likeliest_to_stay(clusters: Sequence[EnclosedCluster], odds: Sequence[Floats], target: int) -> Ints:
    """The best rows of every cluster, about as many on either side of the target's SVM."""
    own = np.array([cluster.owner == target for cluster in clusters])
    shares = 1 + FIRST_ROWS // np.where(own, own.sum(), (~own).sum())
    return np.concatenate([c.rows[np.argsort(-g)[:share]] for c, g, share in zip(clusters, odds, shares, strict=True)])


@dataclass(frozen=True, eq=False)
class ClassEllipsoids:
    """A class's ellipsoids, and how many distinct rows it had when they were fitted."""

    size: int
    ellipsoids: list[Ellipsoid]


def cluster_classes(
    merged: Merged, known: dict[int, ClassEllipsoids], clustering: str, seed: int, limit: int | None
) -> Groups:
    """Cluster up to `limit` rows of each class, once for all SVMs. Rows of a `known` class join its ellipsoids."""
    groups: Groups = {}
    for owner in np.unique(merged.owners).tolist():
        own = np.flatnonzero(merged.owners == owner)
        rows = own[:limit]  # Merged rows are in random order.
        if owner in known:
            labels = pairwise_distances_argmin(merged.take(rows), [each.centre for each in known[owner].ellipsoids])
        elif limit and len(own) < CLUSTERED_ROWS:
            labels = np.zeros(len(rows), np.intp)
        else:
            labels = CLUSTERINGS[clustering](merged.take(rows), np.random.default_rng(seed))
        groups |= {(owner, label): rows[labels == label] for label in np.unique(labels).tolist()}
    return groups


def enclose_clusters(
    merged: Merged, groups: Groups, known: dict[int, ClassEllipsoids], solver: str, pool: Executor
) -> list[EnclosedCluster]:
    def cluster(key: tuple[int, int]) -> EnclosedCluster:
        (owner, label), rows = key, groups[key]
        ellipsoid = known[owner].ellipsoids[label] if owner in known else enclose(merged.take(rows), solver)
        return EnclosedCluster(owner, rows, ellipsoid)

    return list(pool.map(cluster, groups))


def ellipsoids_by_class(merged: Merged, clusters: list[EnclosedCluster]) -> dict[int, ClassEllipsoids]:
    return {
        owner: ClassEllipsoids(size, [cluster.ellipsoid for cluster in clusters if cluster.owner == owner])
        for owner, size in enumerate(np.bincount(merged.owners).tolist())
        if size
    }


def rows_to_keep(
    merged: Merged, clusters: list[EnclosedCluster], targets: list[int], pool: Executor, *, certain: bool
) -> list[Ints]:
    """For each target's SVM, the rows that are certain to stay, or else a few of the likeliest."""
    by_cluster = pool.map(lambda cluster: stay_odds(merged.take(cluster.rows), cluster, clusters, targets), clusters)
    return [
        certain_to_stay(clusters, odds) if certain else likeliest_to_stay(clusters, odds, target)
        for target, odds in zip(targets, zip(*by_cluster, strict=True), strict=True)
    ]
