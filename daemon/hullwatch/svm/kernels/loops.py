"""The two passes over a kernel block that Numba does faster than NumPy: the exponential and the weighted sum."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.compiled import compiled
from hullwatch.svm.kernels.kernel import lowest_exponent

LN2_HEAD, LN2_TAIL = 355 / 512, -2.1219444005469058e-4
"""Their sum is ln 2, and the first times a whole exponent is exact."""


def _compile(real: Any, whole: Any, degree: int) -> Callable[[Floats], None]:
    """eˣ = 2ᵏ·eʳ, with k whole and |r| ≤ ½ ln 2. Taylor's series gives eʳ, and 2ᵏ is written as a float's bits."""
    digits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    # Adding this rounds to a whole number, and leaves it, with its bias, in the last bits.
    rounder = real(1.5 * 2**digits + bias)
    log2e, head, tail = map(real, (1 / math.log(2), LN2_HEAD, LN2_TAIL))
    lowest = real(lowest_exponent(real))
    terms = tuple(real(1 / math.factorial(power)) for power in range(degree, -1, -1))

    @compiled
    def exponentiate(values: Any) -> None:
        for at in range(len(values)):
            x = min(max(values[at], lowest), real(0))
            rounded = x * log2e + rounder
            k = rounded - rounder
            r, series = (x - k * head) - k * tail, terms[0]
            for term in terms[1:]:
                series = series * r + term
            values[at] = series * whole(real(rounded).view(whole) << digits).view(real)

    return exponentiate


_BY_SIZE = {4: _compile(np.float32, np.int32, 7), 8: _compile(np.float64, np.int64, 13)}


def compiled_exp(exponents: Floats) -> Floats:
    """eˣ for x ≤ 0, in place. Without AVX-512, NumPy's takes four times as long."""
    values = exponents.ravel()
    _BY_SIZE[values.itemsize](values)
    return values.reshape(exponents.shape)


@compiled
def sparse_matmul(a: Any, b: Any) -> Any:
    """a @ b for a short `a` that is mostly zero, as one-vs-rest coefficients and one-hot rows are."""
    product = np.zeros((len(a), b.shape[1]), b.dtype)
    for inner in range(len(b)):
        for row in range(len(a)):
            factor = a[row, inner]
            if factor:
                for t in range(b.shape[1]):
                    product[row, t] += factor * b[inner, t]
    return product
