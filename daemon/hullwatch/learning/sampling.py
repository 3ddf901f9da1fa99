"""Choose rows by their ids, so that the choice depends neither on the process nor on the order of arrival."""

from zlib import crc32

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.batch import Batch


def id_hashes(ids: Ids) -> Floats:
    """A number in [0, 1) for each id, evenly spread."""
    keys = np.fromiter(map(crc32, map(str.encode, ids.tolist())), np.uint64, len(ids))
    return np.asarray(keys * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)


def sampled(batch: Batch, size: int) -> Batch:
    """The rows with the lowest hashes, each hash once. Sampling in parts and then again gives the same rows."""
    return batch.take(np.unique(id_hashes(batch.ids), return_index=True)[1][:size])


def among(ids: Ids, others: Ids) -> Bools:
    """As `np.isin`, which takes quadratic time on text."""
    return np.fromiter(map(set(others.tolist()).__contains__, ids.tolist()), bool, len(ids))


def ranks(groups: Ints) -> Ints:
    """How many earlier rows are in each row's group.

    >>> ranks(np.array([7, 3, 7, 7, 3]))
    array([0, 0, 1, 2, 1])
    """
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def fair_share(sizes: list[int], limit: int) -> int:
    """The most that each group may keep, so that all together keep at most `limit`.

    >>> fair_share([5, 100, 300], 105)
    50
    """
    for smaller, size in enumerate(ordered := sorted(sizes)):
        if size * (len(ordered) - smaller) > limit:
            return max(limit // (len(ordered) - smaller), 1)
        limit -= size
    return max(sizes, default=0)
