"""The rows of one training run: encoded, weighted, and split into training and hold-out sets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.model.encoder import Encoder
from hullwatch.model.model import Model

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


def keys_of(ids: Ids) -> Ints:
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


LIVE_WEIGHT = 10.0
"""A label on running traffic says more about what comes next than one from a file."""
PRESUMED_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class TrainingData:
    encoding: Encoder
    X: Floats
    reported: Bools
    classes: tuple[str, ...]
    """Normal first."""
    codes: Ints
    """Each row's index among the classes."""
    weights: Floats
    keys: Ints
    held: Bools
    live: Bools

    @classmethod
    def of(cls, examples: Examples, presumed: int, encoding: Encoder, previous: Model | None, balance: bool) -> Self:
        """The last `presumed` examples have no label, and are only presumed normal."""
        classes, codes = numbered(examples)
        weights = np.where(examples.live, LIVE_WEIGHT, 1.0)
        weights[len(weights) - presumed :] = PRESUMED_WEIGHT
        if balance:
            weights *= (weights.sum() / len(classes) / np.bincount(codes, weights))[codes]
        batch, keys = examples.batch, keys_of(examples.batch.ids)
        held = held_out(examples, codes, keys, previous)
        return cls(encoding, encoding(batch), batch.reported, classes, codes, weights, keys, held, examples.live)

    def sample(self, among: Bools, size: int) -> Ints:
        """Rows drawn by their ids, so that the next training draws nearly the same ones."""
        rows = np.flatnonzero(among)
        return rows[np.argsort(lots(self.keys[rows]), kind="stable")[:size]]

    @cached_property
    def scopes(self) -> dict[str, tuple[Ints, Bools]]:
        return self.encoding.scopes(self.reported)

    @cached_property
    def log_prior(self) -> Floats:
        totals = np.bincount(self.codes, self.weights)
        return np.asarray(np.log(totals / totals.sum()))


def numbered(examples: Examples) -> tuple[tuple[str, ...], Ints]:
    classes = (NORMAL, *sorted(set(examples.classes) - {NORMAL}))
    codes = {name: code for code, name in enumerate(classes)}
    return classes, np.fromiter(map(codes.__getitem__, examples.classes), np.intp, len(examples))


def presumed_normal(batch: Batch) -> Examples:
    return Examples(batch, np.full(len(batch), NORMAL, object), *np.zeros((2, len(batch)), bool))
