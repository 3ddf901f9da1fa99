"""The rows of one training, encoded and weighted."""

from dataclasses import dataclass

from hullwatch.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Lesson:
    X: Floats
    reported: Bools
    codes: Ints
    """Each row's index among the model's classes."""
    weights: Floats
    held: Bools
    live: Bools
    lots: Floats
    """A number in [0, 1) that follows from the row's id, for samples that stay the same from training to training."""
