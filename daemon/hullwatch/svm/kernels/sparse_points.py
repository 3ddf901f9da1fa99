"""Gaussian kernel values on the CPU, in compiled loops that skip zeros and keep each value in registers.

With z = √(2γ log₂e)·(x − origin), log₂ k(x, v) = z(x)·z(v) − ½‖z(x)‖² − ½‖z(v)‖². A panel is as many rows as there are
lanes, transposed. Each vector then costs it one multiply-add for each of the vector's nonzeros, and one exponential.

Indices are unsigned, which spares Numba's test for a negative one.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.kernels.kernel import SUMMED_VECTORS, Kernel, lowest_exponent
from hullwatch.svm.kernels.lanes import LANE_BYTES, clip, load, multiply_add, shift_left, store

LN2 = math.log(2)


@dataclass(frozen=True, eq=False)
class SparsePoints:
    """Each row's z, as compressed sparse rows."""

    bounds: Ints
    columns: Ints
    values: Floats
    offsets: Floats
    """−½‖z‖²."""
    width: int

    @classmethod
    def of(cls, kernel: Kernel, X: Floats, rows: Ints) -> Self:
        if kernel.metric is not None:
            return cls._compressed(kernel.left(X[rows].astype(float))[:, :-2], scale=math.sqrt(2 / LN2))
        return cls._compressed(X, rows, kernel.origin, math.sqrt(2 * kernel.gamma / LN2))

    @classmethod
    def _compressed(cls, X: Floats, rows: Ints | None = None, origin: Floats | None = None, scale: float = 1) -> Self:
        rows, width = np.arange(len(X)) if rows is None else rows, X.shape[1]
        X = np.require(X, np.float32 if X.dtype == np.float32 else float, ["C", "W"])
        origin = np.zeros(width) if origin is None else np.broadcast_to(origin, width).astype(float)
        # The system gives the entries memory only where they are written, and the rest is given back.
        points = cls._empty(len(rows), len(rows) * width, width)
        _compress(X, rows, origin, float(scale), points._arrays)
        for entries in (points.columns, points.values):
            entries.resize(int(points.bounds[-1]), refcheck=False)
        return points

    @classmethod
    def _empty(cls, count: int, entries: int, width: int) -> Self:
        return cls(
            np.zeros(count + 1, np.uint64), np.empty(entries, np.uint32), np.empty(entries), np.empty(count), width
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: Ints | slice) -> Self:
        """Scattered rows are copied together, so that they stay in the processor's cache."""
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            return type(self)(self.bounds[first : stop + 1], self.columns, self.values, self.offsets[rows], self.width)
        taken = self._empty(len(rows), int((self.bounds[1:][rows] - self.bounds[rows]).sum()), self.width)
        _take(self._arrays, rows, taken._arrays)
        return taken

    @property
    def reach(self) -> Floats:
        return -LN2 * self.offsets

    @property
    def terms(self) -> Ints:
        return np.diff(self.bounds).astype(np.intp) + 2

    @property
    def diagonal(self) -> Floats:
        return np.ones(len(self))

    def block(self, vectors: Self, dtype: type, out: Floats | None = None) -> Floats:
        block: Floats = np.empty((len(vectors), len(self)), dtype) if out is None else out
        self._evaluate(vectors, _NOTHING, block, np.empty((0, 0)))
        return block

    def sums(self, vectors: Self, coefficients: Floats, dtype: type) -> Floats:
        sums = np.zeros((coefficients.shape[1], len(self)))
        beta = self._compressed(coefficients.reshape(len(vectors), len(sums)))
        self._evaluate(vectors, beta, np.empty((0, 0), dtype), sums)
        return sums

    @property
    def _arrays(self) -> tuple[Ints, Ints, Floats, Floats]:
        return self.bounds, self.columns, self.values, self.offsets

    def _evaluate(self, vectors: Self, beta: "SparsePoints", block: Floats, sums: Floats) -> None:
        if vectors.width != self.width:  # Compiled code checks no bounds.
            raise ValueError(f"The rows have {self.width} columns, and the support vectors {vectors.width}.")
        results = max(len(sums), 1)
        memory = np.zeros((results + self.width + 2) * LANE_BYTES, np.uint8)
        first = -memory.ctypes.data % 64  # Lanes start on a cache line, or each load would take two.
        lanes = memory[first : first - LANE_BYTES].view(block.dtype).reshape(results + self.width + 1, -1)
        exp2 = _EXP2[block.dtype.type]
        _evaluate_panels(
            self._arrays, vectors._arrays, beta._arrays, lanes[results:], lanes[:results], exp2, block, sums
        )


def _exp2_constants(real: Any, degree: int) -> tuple[Any, ...]:
    digits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    # Adding this rounds to a whole number, and leaves it, with its bias, in the last bits.
    rounder = 1.5 * 2**digits + bias
    terms = tuple(real(LN2**power / math.factorial(power)) for power in range(degree, -1, -1))
    return lowest_exponent(real) / LN2, rounder, digits, terms


_EXP2: dict[type, Any] = {np.float32: _exp2_constants(np.float32, 7), np.float64: _exp2_constants(np.float64, 13)}
_NOTHING = SparsePoints._empty(0, 0, 0)


@compiled
def _compress(X: Any, rows: Any, origin: Any, scale: float, points: Any) -> None:
    bounds, columns, values, offsets = points
    end = np.uint64(0)
    for at in range(len(rows)):
        row, first, square = np.uint64(rows[at]), end, 0.0
        for column in range(X.shape[1]):
            columns[end] = column
            end += np.uint64(X[row, column] != origin[column])
        for entry in range(first, end):
            values[entry] = scale * (X[row, columns[entry]] - origin[columns[entry]])
            square += values[entry] * values[entry]
        bounds[at + 1], offsets[at] = end, -square / 2


@compiled
def _take(points: Any, rows: Any, taken: Any) -> None:
    bounds, columns, values, offsets = points
    new_bounds, new_columns, new_values, new_offsets = taken
    end = np.uint64(0)
    for at in range(len(rows)):
        for entry in range(bounds[rows[at]], bounds[rows[at] + 1]):
            new_columns[end], new_values[end] = columns[entry], values[entry]
            end += np.uint64(1)
        new_bounds[at + 1], new_offsets[at] = end, offsets[rows[at]]


@compiled
def _evaluate_panels(
    points: Any, vectors: Any, beta: Any, panel: Any, results: Any, exp2: Any, block: Any, sums: Any
) -> None:
    """Fill in `block`, or if that is empty `sums`. One function for both halves the time to compile."""
    bounds, columns, values, offsets = vectors
    beta_bounds, svms, coefficients, _ = beta
    for first in range(0, len(points[3]), panel.shape[1]):
        count = _fill(panel, points, first)
        for vector in range(len(offsets)):
            exponent = multiply_add(load(panel, len(panel) - 1), 1, offsets[vector])
            for entry in range(bounds[vector], bounds[vector + 1]):
                exponent = multiply_add(load(panel, columns[entry]), values[entry], exponent)
            k = _exp2(exponent, exp2)
            if len(block):
                store(results, 0, k)
                for lane in range(count):
                    block[vector, np.uint64(first + lane)] = results[0, lane]
                continue
            for entry in range(beta_bounds[vector], beta_bounds[vector + 1]):
                store(results, svms[entry], multiply_add(k, coefficients[entry], load(results, svms[entry])))
            if (vector + 1) % SUMMED_VECTORS == 0 or vector + 1 == len(offsets):
                for svm in range(len(sums)):
                    for lane in range(count):
                        sums[svm, np.uint64(first + lane)] += results[svm, lane]
                        results[svm, lane] = 0


@compiled
def _fill(panel: Any, points: Any, first: int) -> Any:
    """Transpose rows into the panel, with their offsets last, and return how many."""
    bounds, columns, values, offsets = points
    count = min(panel.shape[1], len(offsets) - first)
    for column in range(len(panel)):
        for lane in range(panel.shape[1]):
            panel[column, lane] = 0
    for lane in range(count):
        panel[-1, lane] = offsets[first + lane]
        for entry in range(bounds[first + lane], bounds[first + lane + 1]):
            panel[columns[entry], lane] = values[entry]
    return count


@compiled
def _exp2(x: Any, constants: Any) -> Any:
    """2ˣ = 2ᵏ·2ʳ, with k whole and |r| ≤ ½. Taylor's series gives 2ʳ, and 2ᵏ is written as a float's bits."""
    lowest, rounder, digits, terms = constants
    x = clip(x, lowest, 0)
    rounded = multiply_add(x, 1, rounder)
    r = multiply_add(multiply_add(rounded, 1, -rounder), -1, x)
    series = multiply_add(r, terms[0], terms[1])
    for term in terms[2:]:
        series = multiply_add(series, r, term)
    return multiply_add(series, shift_left(rounded, digits), -0.0)
