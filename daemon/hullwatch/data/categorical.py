"""Text with few distinct values, as dictionary codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hullwatch.data.arrays import Bools, Ints, Strings

MAX_UNCHECKED_VALUES = 256
"""A larger dictionary loses its unused values before it is merged with another."""


@dataclass(eq=False, slots=True)
class Categorical:
    """One column, or several that share a dictionary. It is indexed like its codes.

    >>> column = Categorical.of(["tcp", "", "udp", "tcp"])
    >>> column.codes.tolist(), column[2:].tolist(), column.equals("tcp").tolist()
    ([1, 0, 2, 1], ['udp', 'tcp'], [True, False, False, True])
    """

    codes: Ints
    values: tuple[str, ...] = ("",)
    """Distinct. The first is the empty string, so code 0 means unset. Some may be unused."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.codes[index], self.values)

    def __setitem__(self, index: Any, other: Self) -> None:
        self.values, (own, theirs) = _unify([self, other])
        self.codes = own
        self.codes[index] = theirs

    @property
    def known(self) -> Bools:
        return np.asarray(self.codes != 0)

    def equals(self, value: str) -> Bools:
        return np.asarray(self.codes == (self.values.index(value) if value in self.values else -1))

    def apply(self, function: Callable[[str], Any], dtype: DTypeLike = object) -> NDArray[Any]:
        """Each cell's result, from one call for each distinct value."""
        column = self.compact()
        return np.asarray(np.fromiter(map(function, column.values), dtype, len(column.values)).take(column.codes))

    def map(self, function: Callable[[str], str]) -> Self:
        """Each cell respelled, from one call for each distinct value."""
        column = self.compact()
        return self.of(list(map(function, column.values)))[column.codes]

    def where(self, rows: Bools) -> Self:
        """Unset in the other rows."""
        return type(self)(self.codes * rows, self.values)

    def text(self) -> Strings:
        return self.apply(str)

    def tolist(self) -> Any:
        return list(map(self.values.__getitem__, self.codes.tolist())) if self.codes.ndim == 1 else self.text().tolist()

    def compact(self, most: int | None = None) -> Self:
        """Drop unused values once there are more than `most`, or than cells, so that a dictionary stays bounded."""
        if len(self.values) <= (self.codes.size + 1 if most is None else most):
            return self
        used, codes = renumbered(np.append(0, self.codes))
        values = tuple(map(self.values.__getitem__, used.tolist()))
        return type(self)(codes[1:].astype(np.int32).reshape(self.codes.shape), values)

    @classmethod
    def of(cls, text: Sequence[str] | Strings) -> Self:
        array = np.asarray(text, dtype=object)
        cells = array.ravel().tolist()
        if cells and cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):  # As a batch's verdicts mostly are.
            return cls.full(array.shape, cells[0])
        codes = {value: code for code, value in enumerate(dict.fromkeys(["", *cells]))}
        return cls(np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)).reshape(array.shape), tuple(codes))

    @classmethod
    def full(cls, shape: int | tuple[int, ...], value: str = "") -> Self:
        return cls(np.full(shape, value != "", np.int32), ("",) if value == "" else ("", value))

    @classmethod
    def stack(cls, count: int, columns: Sequence[Self]) -> Self:
        """Columns of `count` cells, side by side."""
        if not columns:
            return cls.full((count, 0))
        values, codes = _unify(columns)
        return cls(np.column_stack(codes), values)

    @classmethod
    def first_known(cls, *columns: Self) -> Self:
        """In each row, the first of these columns that is set."""
        values, (codes, *others) = _unify([column for column in columns if column.codes.any()] or columns[:1])
        for other in others:
            codes = np.where(codes != 0, codes, other)
        return cls(codes, values)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        values, codes = _unify(parts)
        return cls(np.concatenate(codes), values)


def renumbered(codes: Ints) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse, for small whole numbers. It counts, unless they are so few that sorting is quicker.

    >>> [each.tolist() for each in renumbered(np.array([5, 2, 5]))]
    [[2, 5], [1, 0, 1]]
    """
    if not len(codes) or codes.max() > 1000 + 20 * len(codes):
        return np.unique(codes, return_inverse=True)
    used = np.flatnonzero(np.bincount(codes) > 0)
    numbers = np.empty(used[-1] + 1, np.int64)
    numbers[used] = np.arange(len(used))
    return used, numbers.take(codes)


def _unify(parts: Sequence[Categorical]) -> tuple[tuple[str, ...], list[Ints]]:
    """One dictionary for all parts, and each part's codes in it."""
    first, *others = (part.compact() for part in parts)
    if all(first.values[: len(part.values)] == part.values for part in others):
        return first.values, [part.codes for part in (first, *others)]
    parts = [part.compact(MAX_UNCHECKED_VALUES) for part in (first, *others)]
    values = tuple(dict.fromkeys(chain.from_iterable(part.values for part in parts)))
    code_of = dict(zip(values, range(len(values)), strict=True)).__getitem__
    recoded = [np.fromiter(map(code_of, part.values), np.int32).take(part.codes) for part in parts[1:]]
    return values, [parts[0].codes, *recoded]
