"""The rows of one training run: encoded, weighted, and split into training and hold-out sets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning.sampling import fair_share, id_hashes, ranks
from hullwatch.model.encoder import Encoder

LIVE_WEIGHT = 10.0
"""A label on running traffic says more about what comes next than one from a file."""
PRESUMED_WEIGHT = 0.2
HELD_SHARE = 0.1
CLASS_RESERVE = 50
"""So many rows of each class are always trained on."""
LIVE_RESERVE = 200
"""So are this many live labels of each class: an analyst's correction must not go unlearned."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    encoder: Encoder
    X: Floats
    reported: Bools
    classes: tuple[str, ...]
    """Normal first."""
    codes: Ints
    """Each row's index among the classes."""
    weights: Floats
    hashes: Floats
    held: Bools
    live: Bools

    @classmethod
    def of(cls, examples: Examples, presumed: Batch, encoder: Encoder, *, balance: bool) -> Self:
        """The examples' rows, and then those that are only presumed normal."""
        rows = Examples.concatenate([examples, Examples.from_file(presumed, NORMAL)]) if len(presumed) else examples
        classes, codes = numbered(rows)
        weights = np.where(rows.live, LIVE_WEIGHT, 1.0)
        weights[len(examples) :] = PRESUMED_WEIGHT
        if balance:
            weights *= (weights.sum() / len(classes) / np.bincount(codes, weights))[codes]
        hashes = id_hashes(rows.batch.ids)
        held = held_out(hashes, codes, rows.live)
        return cls(encoder, encoder(rows.batch), rows.batch.reported, classes, codes, weights, hashes, held, rows.live)

    def sample(self, among: Bools, size: int) -> Ints:
        rows = np.flatnonzero(among)
        return rows[np.argsort(self.hashes[rows], kind="stable")[:size]]

    @cached_property
    def scopes(self) -> dict[str, tuple[Ints, Bools]]:
        return self.encoder.scopes(self.reported)

    @cached_property
    def log_prior(self) -> Floats:
        totals = np.bincount(self.codes, self.weights)
        return np.asarray(np.log(totals / totals.sum()))


def canonical(examples: Examples, limit: int) -> Examples:
    """At most `limit` examples, in an order that does not depend on when the live labels came.

    The commonest classes are thinned: first their rows from files, evenly, and then their oldest live labels.
    """
    hashes, rows = id_hashes(examples.batch.ids), np.arange(len(examples))
    if len(examples) > limit:
        codes = numbered(examples)[1]
        rows = np.lexsort((np.where(examples.live, -rows, hashes), ~examples.live))
        rows = rows[ranks(codes[rows]) < fair_share(np.bincount(codes).tolist(), limit)]
    # The hash's lower digits are independent of the hold-out, which goes by its first.
    places = np.where(examples.live[rows], hashes[rows] * 2**16 % 1, rows)
    return examples.take(rows[np.lexsort((places, examples.live[rows]))])


def from_files(examples: Examples) -> Examples:
    """Those that are not live. They usually come first, and are then not copied."""
    count = np.count_nonzero(~examples.live)
    return examples.take(~examples.live if examples.live[:count].any() else slice(count))


def held_out(hashes: Floats, codes: Ints, live: Bools) -> Bools:
    """A tenth of the rows, by their hashes, beyond each class's reserve."""
    return np.asarray((hashes < HELD_SHARE) & ~reserved(codes, live))


def reserved(codes: Ints, live: Bools) -> Bools:
    return np.asarray(ranks(2 * codes + live) < np.where(live, LIVE_RESERVE, CLASS_RESERVE))


def numbered(examples: Examples) -> tuple[tuple[str, ...], Ints]:
    classes = (NORMAL, *sorted(set(examples.classes) - {NORMAL}))
    codes = {name: code for code, name in enumerate(classes)}
    return classes, np.fromiter(map(codes.__getitem__, examples.classes), np.intp, len(examples))
