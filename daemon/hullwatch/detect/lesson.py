"""The rows of one training: encoded, weighted, and split into those to learn and those to hold out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hullwatch.arrays import Bools, Floats, Ints
from hullwatch.detect.encoding import Encoding
from hullwatch.detect.examples import Examples
from hullwatch.detect.holdout import held_out, keys_of, lots
from hullwatch.detect.model import Model
from hullwatch.pipeline.settings import NORMAL
from hullwatch.records.batch import Batch

LIVE_WEIGHT = 10.0
"""A label on running traffic says more about what comes next than one from a file."""
PRESUMED_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class Lesson:
    encoding: Encoding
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
    def of(cls, examples: Examples, presumed: int, encoding: Encoding, previous: Model | None, balance: bool) -> Self:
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
