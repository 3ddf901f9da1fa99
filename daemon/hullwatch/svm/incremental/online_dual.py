"""One SVM's dual problem, kept at its optimum while samples come and go (Myint and Meesad 2009, section III)."""

import numpy as np
from scipy.linalg import qr_delete
from scipy.linalg.lapack import dpotrs, dtrtrs

from hullwatch.data.arrays import Floats, Ints

RIDGE = 1e-9
"""Added to the Gram matrix's diagonal, so that nearly equal samples leave it invertible."""
TOLERANCE = 1e-6
"""How far a sample may stray from the KKT conditions before `stabilise` learns it again."""
NOISE = 1e-11
REMAINING, SUPPORT, ERROR = 1.0, 0.0, -1.0
"""The paper's three sets, each as the sign that the KKT conditions allow its members' gaps."""


class OnlineDual:
    """Variables 0 ≤ α ≤ cap with Σ sign·α = 0, and for each a gap, sign·(f(x) − target).

    A classifier has a variable for each row of the Gram matrix, and a regressor has two, one for each wall of its
    tube. A variable whose cap is zero takes no part, so adding, reweighting and forgetting are all `set_cap`.
    """

    def __init__(self, gram: Floats, walls: int = 1) -> None:
        self.gram = gram
        self.rows = np.tile(np.arange(len(gram)), walls)
        self.signs, self.targets, self.caps, self.alphas, self.gaps, self.sets = np.zeros((6, len(self.rows)))
        self.bias = 0.0
        self._support: Ints = np.empty(0, dtype=np.intp)
        # Stands in for the paper's inverse R, whose updates lose their precision among look-alikes.
        self._cholesky: Floats = np.empty((0, 0))

    def coefficients(self) -> Floats:
        """The weight θ of each row of the Gram matrix in the decision function."""
        return np.bincount(self.rows, self.signs * self.alphas).astype(float)

    def place(self, i: int, sign: float, target: float) -> None:
        """Give a vacant variable to a new sample, whose row the Gram matrix already holds."""
        self.signs[i], self.targets[i] = sign, target
        self.gaps[i] = sign * (self.gram[self.rows[i]] @ self.coefficients() + self.bias - target)

    def set_cap(self, i: int, cap: float) -> None:
        self.caps[i] = cap
        if i in self._support:
            if self.alphas[i] < cap:
                return
            self._leave(i)
        self.sets[i] = SUPPORT
        if self.alphas[i] > cap:
            self._drive(i, -1)
        elif self.alphas[i] < cap and (self.alphas[i] > 0 or self.gaps[i] < -NOISE):
            self._drive(i, 1)
        if cap > 0 and i not in self._support:
            self.sets[i] = ERROR if self.alphas[i] > 0 else REMAINING
        self._centre()

    def stabilise(self) -> int:
        """Forget and learn again the samples that rounding has moved off the KKT conditions. Return their number."""
        self.gaps[:] = self.signs * ((self.gram @ self.coefficients())[self.rows] + self.bias - self.targets)
        strayed = np.where(self.sets == SUPPORT, np.abs(self.gaps), -self.sets * self.gaps)
        caps = {int(i): self.caps[i] for i in np.flatnonzero((strayed > TOLERANCE) & (self.caps > 0))}
        for i in caps:
            self.set_cap(i, 0)
        for i, cap in caps.items():
            self.set_cap(i, cap)
        return len(caps)

    def _drive(self, i: int, direction: int) -> None:
        """Move α[i] until it meets its cap or, going up, its gap closes. All others keep the KKT conditions."""
        for _ in range(1000 + 20 * len(self.rows)):
            alphas, gaps, bias = self._rates(i, direction)
            room = np.divide(self.gaps, -gaps, out=np.full(len(gaps), np.inf), where=self.sets * gaps < -NOISE)
            moving = self._support[np.abs(alphas[self._support]) > NOISE]
            room[moving] = ((alphas[moving] > 0) * self.caps[moving] - self.alphas[moving]) / alphas[moving]
            if direction > 0 and gaps[i] > 0:
                room[i] = -self.gaps[i] / gaps[i]
            # Ties go to the lowest index, which keeps steps of length zero from cycling.
            first = int(np.maximum(room, 0, out=room).argmin())
            to_cap = abs(self.caps[i] - self.alphas[i])
            capped = to_cap <= NOISE * self.caps.max(initial=1) + (room[first] if alphas[i] else 0)
            step = to_cap if capped else room[first]
            self.alphas += step * alphas
            self.gaps += step * gaps
            self.bias += step * bias
            if capped:
                self.alphas[i] = self.caps[i]
                return
            if first in self._support:
                self._leave(first)
                self.alphas[first], self.sets[first] = (
                    (self.caps[first], ERROR) if alphas[first] > 0 else (0, REMAINING)
                )
            else:
                self._enter(first)
                if first == i:
                    return
        raise ArithmeticError("The incremental SVM did not settle. Scale the features, or lower C.")

    def _rates(self, i: int, direction: int) -> tuple[Floats, Floats, float]:
        """How the α, the gaps and the bias move with α[i]: β and γ of equations 18 and 19."""
        push, alphas, support = direction * self.signs[i], np.zeros(len(self.rows)), self._support
        if not len(support):
            return alphas, push * self.signs, push
        column, rows = self.gram[self.rows[i]], self.rows[support]
        u, v = dpotrs(self._cholesky, np.array([column[rows], np.ones(len(rows))]).T)[0].T
        bias = (1 - u.sum()) / v.sum()
        beta = -u - bias * v
        alphas[support], alphas[i] = push * self.signs[support] * beta, direction
        return alphas, push * self.signs * (column + beta @ self.gram[rows] + bias)[self.rows], push * bias

    def _enter(self, i: int) -> None:
        size, column = len(self._support), self.gram[self.rows[i]]
        grown = np.zeros((size + 1, size + 1), order="F")
        if size:
            grown[:size, :size] = self._cholesky
            grown[:size, size] = dtrtrs(self._cholesky, column[self.rows[self._support]], trans=1)[0]
        grown[size, size] = np.sqrt(max(column[self.rows[i]] - grown[:, size] @ grown[:, size], RIDGE))
        self._cholesky, self._support, self.sets[i] = grown, np.append(self._support, i), SUPPORT

    def _leave(self, i: int) -> None:
        stays = self._support != i
        identity = np.eye(len(stays), order="F")
        _, shrunk = qr_delete(identity, self._cholesky, stays.argmin(), 1, "col", overwrite_qr=True, check_finite=False)
        self._cholesky, self._support = np.asfortranarray(shrunk[:-1]), self._support[stays]

    def _centre(self) -> None:
        """With every α at a bound the bias is free within an interval. Take its middle, as batch solvers do."""
        shares = self.alphas[self._support] / self.caps[self._support]
        if np.any((shares > RIDGE) & (shares < 1 - RIDGE)):
            return
        self.sets[self._support] = np.where(shares > 0.5, ERROR, REMAINING)
        self.alphas[self._support] = shares.round() * self.caps[self._support]
        self._support, self._cholesky = self._support[:0], np.empty((0, 0))
        shifts, side = -self.signs * self.gaps, self.signs * self.sets
        ends = [pick(shifts[side == end]) for end, pick in ((1, np.max), (-1, np.min)) if end in side]
        shift = float(np.mean(ends)) if ends else 0.0
        self.bias += shift
        self.gaps += shift * self.signs
