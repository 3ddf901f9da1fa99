"""The Löwner–John ellipsoid: the smallest that holds a cluster (Gutta 2011, eq. 4.8 and §4.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Floats, Ints

SOLVERS = ("fast", "cvxpy")
FLAT = 1e-10
"""An axis with less than this share of the largest variance is outside the affine hull."""
MAX_AXES = 32
MAX_ROUNDS = 200
MAX_STEPS = 200_000


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """{x : ‖(x − centre) · axes‖ ≤ 1} within its points' affine hull. `axes` has a column for each dimension."""

    centre: Floats
    axes: Floats

    def norms(self, X: Floats) -> Floats:
        """‖x − c‖_P, which is 1 on the surface."""
        reduced = X @ self.axes - self.centre @ self.axes
        return np.asarray(np.sqrt(np.vecdot(reduced, reduced)))


def enclose(X: Floats, solver: str = "fast", tol: float = 0.05) -> Ellipsoid:
    """An ellipsoid that holds every row, and is the least within about `tol` in each axis.

    Real clusters are flat, so it lies in their affine hull, cut to its `MAX_AXES` widest axes.

    >>> enclose(np.array([[0.0, 7.0], [1.0, 7.0], [4.0, 7.0]]), tol=1e-9).centre
    array([2., 7.])
    """
    mean = X.mean(axis=0)
    varying = np.flatnonzero((X[0] != X).any(axis=0))
    centred = X.take(varying, axis=1) - mean[varying]
    variances, directions = _principal_axes(centred)
    hull = np.flatnonzero(variances > FLAT * variances.max(initial=0))[:MAX_AXES]
    basis, spreads = np.zeros((len(mean), len(hull))), np.sqrt(variances[hull])
    if not len(hull):
        return Ellipsoid(mean, basis)
    basis[varying] = directions[:, hull]
    inner = _by_active_set(centred @ (directions[:, hull] / spreads), solver, tol)
    return Ellipsoid(mean + basis * spreads @ inner.centre, basis / spreads @ inner.axes)


def _principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """Variances and directions, widest first, from the smaller of the points and their covariance."""
    if len(centred) < centred.shape[1]:
        _, singular, directions = np.linalg.svd(centred, full_matrices=False)
        return singular**2 / len(centred), directions.T
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    return variances[::-1], directions[:, ::-1]


def _by_active_set(Z: Floats, solver: str, tol: float) -> Ellipsoid:
    """Solve for the few points that can touch the surface. `Z` is whitened and of full rank."""
    active = _outermost_spanning(Z)
    for _ in range(MAX_ROUNDS):
        ellipsoid = _first_order(Z[active], tol) if solver == "fast" else _convex_program(Z[active])
        norms = ellipsoid.norms(Z)
        outside = np.flatnonzero(norms > max(1 + tol, norms[active].max()))
        if not len(outside):
            break
        outside = outside[np.argsort(-norms[outside])]
        if solver == "fast":
            active = np.union1d(active, outside[: 8 * Z.shape[1]])
        else:
            spread = _well_spread((Z[outside] - ellipsoid.centre) @ ellipsoid.axes)
            active = np.union1d(active[norms[active] >= 0.99], outside[spread])
    return Ellipsoid(ellipsoid.centre, ellipsoid.axes / norms.max())


def _outermost_spanning(Z: Floats) -> Ints:
    """Sample covariance initialisation: the points farthest from the mean, and enough others to span the space."""
    dimension = Z.shape[1]
    outermost = np.argsort(-np.einsum("ij,ij->i", Z, Z))[: 4 * dimension]
    # Whitened points have some spread along every direction, so the extremes along a missing one fill it.
    while True:
        _, spreads, directions = np.linalg.svd(Z[outermost] - Z[outermost].mean(axis=0), full_matrices=False)
        along = Z @ directions[spreads < 0.5].T
        more = np.setdiff1d([along.argmin(axis=0), along.argmax(axis=0)], outermost)
        if not len(more):
            return outermost
        outermost = np.concatenate([outermost, more])


def _well_spread(offsets: Floats) -> list[int]:
    """The first point, and each later one that lies away from those already taken (eq. 4.25)."""
    taken, total = [0], offsets[0].copy()
    for index, offset in enumerate(offsets):
        if offset @ total < 0:
            taken.append(index)
            total += offset
    return taken


def _first_order(Z: Floats, tol: float) -> Ellipsoid:
    weights = _wolfe_atwood(Z, tol)
    centre = weights @ Z
    scatter = (Z - centre).T * weights @ (Z - centre)
    return Ellipsoid(centre, np.linalg.cholesky(np.linalg.inv(Z.shape[1] * scatter)))


def _convex_program(Z: Floats) -> Ellipsoid:
    """Minimise log det A⁻¹ subject to ‖Az + b‖ ≤ 1 (eq. 4.8)."""
    import cvxpy as cp  # It takes a second to import, and the default solver does without it.

    dimension = Z.shape[1]
    A, b = cp.Variable((dimension, dimension), PSD=True), cp.Variable((1, dimension))
    program = cp.Problem(cp.Maximize(cp.log_det(A)), [cp.norm(Z @ A + np.ones((len(Z), 1)) @ b, axis=1) <= 1])
    program.solve(solver=cp.CLARABEL)
    if A.value is None:
        raise ValueError(f"cvxpy found no ellipsoid for a cluster ({program.status}). Use the fast solver.")
    return Ellipsoid(-np.linalg.solve(A.value, b.value[0]), A.value)


def _wolfe_atwood(Z: Floats, tol: float) -> Floats:
    """Weights u on the points that maximise log det Σ uᵢqᵢqᵢᵀ, where q = (z, 1). `Z` must span its space.

    >>> _wolfe_atwood(np.array([[0.0], [1.0], [4.0]]), 1e-9).round(6)
    array([0.5, 0. , 0.5])
    """
    lifted = np.column_stack([Z, np.ones(len(Z))])
    weights = np.full(len(Z), 1 / len(Z))
    inverse = np.linalg.inv(lifted.T @ lifted / len(Z))
    _ascend(lifted.T.copy(), weights, inverse, np.einsum("ij,ij->i", lifted @ inverse, lifted), tol)
    return weights


@compiled
def _ascend(columns: Any, weights: Any, inverse: Any, leverages: Any, tol: float) -> None:
    """Move weight to the point farthest out, or away from the one farthest in, with rank-one updates."""
    size, count = columns.shape
    for _ in range(MAX_STEPS):
        far, near = 0, -1
        for t in range(count):
            if leverages[t] > leverages[far]:
                far = t
            if weights[t] > 0 and (near < 0 or leverages[t] < leverages[near]):
                near = t
        if leverages[far] <= (1 + tol) * size:
            return
        point = far if leverages[far] - size > size - leverages[near] else near
        leverage, emptying = leverages[point], -weights[point] / (1 - weights[point])
        step = max((leverage - size) / (size * max(leverage - 1, 1e-12)), emptying)
        scale, direction, along = step / (1 - step + step * leverage), np.zeros(size), np.zeros(count)
        for a in range(size):
            for b in range(size):
                direction[a] += inverse[a, b] * columns[b, point]
        for a in range(size):
            for b in range(size):
                inverse[a, b] = (inverse[a, b] - scale * direction[a] * direction[b]) / (1 - step)
            for t in range(count):
                along[t] += direction[a] * columns[a, t]
        for t in range(count):
            leverages[t] = (leverages[t] - scale * along[t] * along[t]) / (1 - step)
            weights[t] *= 1 - step
        weights[point] = 0.0 if step == emptying else weights[point] + step
