"""Many lines in one buffer, so that they can be sorted and cut with no Python step for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hullwatch.data.arrays import Bools, Ints
from hullwatch.formats.schema.arrow_arrays import Array, take, to_mask, to_numpy


@dataclass(frozen=True, eq=False)
class Lines:
    r"""
    >>> lines = Lines.split(b"a: 1\nb\nc: 2\n")
    >>> list(lines.take(lines.match("^.: ")).after(np.array([3, 3])))
    [(0, b'1'), (2, b'2')]
    """

    data: bytes
    """Every line ends with a line feed."""
    offsets: Ints
    """Where each line starts, and where the last one ends."""
    places: Ints

    @classmethod
    def split(cls, data: bytes, first: int = 0) -> Self:
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
        return cls(data, np.append(0, ends), np.arange(first, first + len(ends)))

    @classmethod
    def of(cls, lines: Sequence[bytes], places: Sequence[int] | Ints) -> Self:
        ends = np.cumsum(np.fromiter(map(len, lines), np.int64, len(lines)) + 1)
        return cls(b"\n".join([*lines, b""]), np.append(0, ends), np.asarray(places, np.int64))

    @classmethod
    def from_arrow(cls, lines: Array, places: Ints) -> Self:
        """From a large binary array whose values end with line feeds."""
        _, ends, data = lines.buffers()
        offsets = np.frombuffer(ends, np.int64, len(lines) + 1)
        return cls(data[: offsets[-1]].to_pybytes(), offsets, places)

    @classmethod
    def of_strings(cls, cells: Array, places: Ints) -> Self:
        """From Arrow's strings, of one line each."""
        cells = compute.ascii_rtrim(cells, "\r\n").cast(pa.large_binary())
        # A slice that starts past the end appends.
        return cls.from_arrow(compute.binary_replace_slice(cells, 1 << 30, 1 << 30, "\n"), places)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """All the lines, in the order of their places."""
        if len(parts := list(filter(None, parts)) or parts[:1]) == 1:
            return parts[0]
        joined = cls.concatenate(parts)
        return joined.take(joined.places.argsort(kind="stable"))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        offsets = np.append(0, np.concatenate([np.diff(part.offsets) for part in parts]).cumsum())
        return cls(b"".join(part.data for part in parts), offsets, np.concatenate([part.places for part in parts]))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1] - 1]

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        offsets = self.offsets.tolist()
        for place, start, end in zip(self.places.tolist(), offsets, offsets[1:], strict=False):
            yield place, self.data[start : end - 1]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets) - 1

    def start_with(self, characters: bytes) -> Bools:
        chosen = np.zeros(256, bool)
        chosen[list(characters)] = True
        return np.asarray(chosen[self.first_bytes])

    @cached_property
    def first_bytes(self) -> Ints:
        return np.frombuffer(self.data, np.uint8)[self.offsets[:-1]]

    @cached_property
    def last_bytes(self) -> Ints:
        return np.frombuffer(self.data, np.uint8)[self.offsets[1:] - 2]

    def take(self, rows: Bools | Ints) -> Self:
        if rows.dtype == bool and rows.all():
            return self
        if not len(chosen := np.arange(len(self))[rows]):
            return type(self)(b"", self.offsets[:1], chosen)
        return self.from_arrow(take(self._array, chosen), self.places[chosen])

    def after(self, cuts: Ints) -> Self:
        """Each line without its first `cuts` bytes."""
        if not cuts.any():
            return self
        halves = np.repeat(self.offsets, 2)[:-1]
        halves[1::2] += cuts
        return self.from_arrow(take(_binary(self.data, halves), np.arange(1, 2 * len(self), 2)), self.places)

    def changed(self, rows: Bools, change: Callable[[bytes], bytes]) -> Self:
        if not rows.any():
            return self
        lines = [change(line) if is_chosen else line for is_chosen, (_, line) in zip(rows.tolist(), self, strict=True)]
        return self.of(lines, self.places)

    def match(self, pattern: str) -> Bools:
        """The pattern is RE2's, and sees each line with its line feed."""
        return to_mask(compute.match_substring_regex(self._array, pattern))

    def find(self, pattern: str) -> Ints:
        """Where the pattern starts in each line, or -1."""
        return to_numpy(compute.find_substring_regex(self._array, pattern), np.int64)

    def count(self, character: str) -> Ints:
        found = np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord(character))
        return np.diff(found.searchsorted(self.offsets))

    @cached_property
    def _array(self) -> Array:
        return _binary(self.data, self.offsets)


def _binary(data: bytes, offsets: Ints) -> Array:
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
