"""The ε-insensitive regression that Myint and Meesad 2009 describe and measure."""

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.svm.kernels import Kernel
from hullwatch.svm.online import Gram
from hullwatch.svm.online_dual import OnlineDual


class OnlineSVR:
    """Exact incremental support vector regression on at most `max_size` distinct samples.

    >>> svr = OnlineSVR(Kernel("linear", 1.0), C=10, epsilon=0.5, max_size=2)
    >>> svr.add(np.array([0.0]), 0.0)
    >>> svr.add(np.array([1.0]), 3.0)
    >>> svr.predict(np.array([[0.0], [1.0]])).round(3)
    array([0.5, 2.5])
    """

    def __init__(self, kernel: Kernel, C: float, epsilon: float, max_size: int) -> None:
        self.C, self.epsilon = C, epsilon
        self._gram = Gram(kernel, max_size)
        self._dual = OnlineDual(self._gram.values, walls=2)

    def add(self, x: Floats, y: float) -> None:
        row = self._gram.row_for(x, y)
        self._gram.weights[row] += 1
        for sign, variable in ((1, row), (-1, row + len(self._gram.weights))):
            if not self._dual.caps[variable]:
                self._dual.place(variable, sign, y - sign * self.epsilon)
            self._dual.set_cap(variable, self.C * self._gram.weights[row])

    def predict(self, X: Floats) -> Floats:
        return np.asarray(self._gram.kernel(X, self._gram.points) @ self._dual.coefficients() + self._dual.bias)
