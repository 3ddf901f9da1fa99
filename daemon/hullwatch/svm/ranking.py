"""The stages before the SVM: cluster each class, enclose each cluster, and choose the rows that stay."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from hullwatch.data.arrays import Ints
from hullwatch.svm.clusters import CLUSTERINGS
from hullwatch.svm.elimination import Cluster, certain_to_stay, likeliest_to_stay, stay_odds
from hullwatch.svm.ellipsoids import Ellipsoid, enclose
from hullwatch.svm.merging import Merged

Groups = dict[tuple[int, int], Ints]
"""Rows by class and cluster."""


@dataclass(frozen=True, eq=False)
class Cover:
    """A class's ellipsoids, and how many distinct rows it had when they were fitted."""

    size: int
    ellipsoids: list[Ellipsoid]


def group(merged: Merged, covers: dict[int, Cover], clustering: str, seed: int) -> Groups:
    """Cluster each class, once for all SVMs. The rows of a class that has a cover join its nearest ellipsoid."""
    groups: Groups = {}
    for owner in np.unique(merged.owners).tolist():
        rows = np.flatnonzero(merged.owners == owner)
        if owner in covers:
            labels = pairwise_distances_argmin(merged.rows[rows], [each.centre for each in covers[owner].ellipsoids])
        else:
            labels = CLUSTERINGS[clustering](merged.rows[rows], np.random.default_rng(seed))
        groups |= {(owner, label): rows[labels == label] for label in np.unique(labels).tolist()}
    return groups


def surround(merged: Merged, groups: Groups, covers: dict[int, Cover], solver: str, pool: Executor) -> list[Cluster]:
    def cluster(key: tuple[int, int]) -> Cluster:
        (owner, label), rows = key, groups[key]
        ellipsoid = covers[owner].ellipsoids[label] if owner in covers else enclose(merged.rows[rows], solver)
        return Cluster(owner, rows, ellipsoid)

    return list(pool.map(cluster, groups))


def covers_of(clusters: list[Cluster]) -> dict[int, Cover]:
    owned = {cluster.owner: [other for other in clusters if other.owner == cluster.owner] for cluster in clusters}
    return {owner: Cover(sum(len(c.rows) for c in own), [c.ellipsoid for c in own]) for owner, own in owned.items()}


def staying(
    merged: Merged, clusters: list[Cluster], targets: list[int], pool: Executor, *, certain: bool
) -> list[Ints]:
    """For each target's SVM, the rows that are certain to stay, or else a few of the likeliest."""
    by_cluster = pool.map(lambda cluster: stay_odds(merged.rows, cluster, clusters, targets), clusters)
    return [
        certain_to_stay(clusters, odds) if certain else likeliest_to_stay(clusters, odds, target)
        for target, odds in zip(targets, zip(*by_cluster, strict=True), strict=True)
    ]
