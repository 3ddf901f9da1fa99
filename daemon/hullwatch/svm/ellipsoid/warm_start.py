"""What one fit leaves for the next. It only saves time: the certificate never rests on it."""

from typing import TypeAlias

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.svm.ellipsoid.elimination import ClassEllipsoids
from hullwatch.svm.ellipsoid.enclosing import Ellipsoid
from hullwatch.svm.kernels.kernel import Array
from hullwatch.svm.solver.repair import ADDED_ROWS, BinarySVM, Problem

FitState: TypeAlias = dict[str, Array]
MAX_CHANGE = 0.25
"""A class whose number of distinct rows has changed by this share needs new clusters, and likewise a changed γ."""
FEW_NEW_ROWS = 100
"""More are likely to move the SVM beyond the rows that it keeps, so its first solve is rough."""


def to_state(problem: Problem, svms: list[BinarySVM], scores: Floats, by_class: dict[int, ClassEllipsoids]) -> FitState:
    merged = problem.merged
    coefficients = np.array([svm.coefficients for svm in svms])
    support = np.flatnonzero(coefficients.any(axis=0))
    owned = [(owner, own.size, ellipsoid) for owner, own in by_class.items() for ellipsoid in own.ellipsoids]
    return {
        "kernel": np.array(problem.kernel.name),
        "gamma": np.array(problem.kernel.gamma),
        "keys": _shortened(merged.keys),
        "classes": merged.owners.astype(np.uint16),
        "scores": scores.clip(-100, 100).astype(np.float16),
        "support": merged.keys[support],
        "coefficients": coefficients[:, support],
        "clusters": np.array([(owner, size, e.axes.shape[1]) for owner, size, e in owned], np.int64).reshape(-1, 3),
        "centres": np.array([e.centre for *_, e in owned]),
        "axes": np.hstack([np.zeros((merged.X.shape[1], 0)), *(e.axes for *_, e in owned)]).astype(np.float32),
    }


class WarmStart:
    """An earlier fit's state, matched to the present rows by their keys and to the present classes by their rows."""

    def __init__(self, state: FitState, problem: Problem) -> None:
        self._state, self._problem = state, problem
        self._places = _find(_shortened(problem.merged.keys), state["keys"])
        known = self._places >= 0
        shared = np.zeros((problem.merged.weights.shape[1], int(state["classes"].max()) + 1))
        np.add.at(shared, (problem.merged.owners[known], state["classes"][self._places[known]]), 1.0)
        self._former = {
            now: then
            for now, then in enumerate(shared.argmax(axis=1))
            if shared[now, then] and shared[:, then].argmax() == now
        }

    def svm(self, target: int) -> BinarySVM | None:
        """The class's last SVM, keeping the new rows and those that were near its margin."""
        state, problem = self._state, self._problem
        alike = state["kernel"] == problem.kernel.name and abs(state["gamma"] / problem.kernel.gamma - 1) < MAX_CHANGE
        if target not in self._former or not alike:
            return None
        former = self._former[target]
        row, sign = (former, 1.0) if len(state["scores"]) > 1 else (0, 2.0 * former - 1)
        support, coefficients = _find(state["support"], problem.merged.keys), np.zeros(len(problem.merged))
        coefficients[support[support >= 0]] = sign * state["coefficients"][row, support >= 0]
        svm, new = BinarySVM(problem, target, coefficients), self._places < 0
        svm.keep_near_margin(np.where(new, np.nan, sign * state["scores"][row].astype(float)[self._places]))
        svm.keep(np.flatnonzero(new)[:ADDED_ROWS])
        svm.rough = svm.rough or bool(new.sum() > FEW_NEW_ROWS)
        return svm

    def ellipsoids(self) -> dict[int, ClassEllipsoids]:
        """The ellipsoids of the classes that are about as they were."""
        state, merged = self._state, self._problem.merged
        appended = merged.X.shape[1] - len(state["axes"])
        if appended < 0:
            return {}
        owners, sizes, ranks = state["clusters"].T
        axes = np.split(np.pad(state["axes"], ((0, appended), (0, 0))), ranks.cumsum()[:-1], axis=1)
        by_class = {}
        for owner, former in self._former.items():
            own = np.flatnonzero(owners == former)
            if len(own) and abs((merged.owners == owner).sum() / sizes[own[0]] - 1) < MAX_CHANGE:
                ellipsoids = [Ellipsoid(np.pad(state["centres"][c], (0, appended)), axes[c]) for c in own]
                by_class[owner] = ClassEllipsoids(sizes[own[0]], ellipsoids)
        return by_class


def _shortened(keys: Ints) -> Ints:
    """Half the bits keep the order, and a rare clash only gives a row a wrong hint."""
    return (keys >> 32).astype(np.uint32)


def _find(keys: Ints, among: Ints) -> Ints:
    """Each key's place among sorted keys, or −1."""
    places = np.searchsorted(among, keys).clip(max=len(among) - 1)
    return np.where(among[places] == keys, places, -1)
