"""Which examples stay out of training, to calibrate a model and to judge it."""

from zlib import crc32

import numpy as np

from hullwatch.arrays import Bools, Floats, Ints, Strings
from hullwatch.detect.examples import Examples
from hullwatch.detect.model import Model

SHARE = 0.1
CLASS_RESERVE = 50
"""The first examples of each class are always trained on."""
LIVE_RESERVE = 10
"""So are the first new live labels of each kind of hit or mistake: an analyst's correction must not go unlearned."""


def held_out(examples: Examples, codes: Ints, keys: Ints, previous: Model | None) -> Bools:
    """A tenth of the examples, by id. A label that the previous model was trained on never joins them."""
    held = (lots(keys) < SHARE) & (ranks(codes) >= CLASS_RESERVE)
    if previous is None:
        return held
    earlier, fresh = examples.live & ~examples.new, np.flatnonzero(examples.live & examples.new)
    held[earlier] &= np.isin(keys[earlier], previous.memory.held)
    given, said = np.unique(previous.classify(examples.batch.take(fresh)).classes, return_inverse=True)
    held[fresh] &= ranks(codes[fresh] * len(given) + said) >= LIVE_RESERVE
    return held


def keys_of(ids: Strings) -> Ints:
    """A number for each id that is the same in every process."""
    return np.fromiter(map(crc32, map(str.encode, ids)), np.uint32, len(ids))


def lots(keys: Ints) -> Floats:
    """Spread keys evenly over [0, 1)."""
    return np.asarray(keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)


def ranks(groups: Ints) -> Ints:
    """How many earlier rows are in each row's group.

    >>> ranks(np.array([7, 3, 7, 7, 3]))
    array([0, 0, 1, 2, 1])
    """
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
