"""The Gibbs sampler for an infinite Gaussian mixture (Gutta 2011, section 4.2.1).

It runs in the whitened affine hull of the rows. There the data's mean and covariance, on which the hyperpriors are
centred, are zero and the identity: m₂ = 0, R = I, m₁ is the dimension, and V is drawn anew in each sweep.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_triangular

from hullwatch.data.arrays import Floats, Ints

PRIOR_DRAWS = 50
STABLE_SWEEPS = 5
MAX_SWEEPS = 30
"""With α₀ = N / 100, small clusters keep coming and going, so the thesis's rule alone may never stop."""
MIN_VARIANCE = 1e-4
"""The least variance in V. Flat clusters would drive it to zero."""


class Component(NamedTuple):
    mean: Floats
    root: Floats
    """The precision P is root @ root.T. Triangular."""

    def log_density(self, X: Floats) -> Floats:
        whitened = (X - self.mean) @ self.root
        return np.asarray(np.log(self.root.diagonal()).sum() - np.vecdot(whitened, whitened) / 2)


def gibbs_clusters(X: Floats, rng: Generator) -> Ints:
    """Each row's cluster, numbered from zero.

    >>> gibbs_clusters(np.ones((3, 2)), np.random.default_rng(0))
    array([0, 0, 0])
    """
    X, clusters, stable = _whitened(X), np.zeros(len(X), dtype=np.intp), 0
    if not X.size:
        return clusters
    components = [Component(np.zeros(X.shape[1]), np.eye(X.shape[1]))]
    for _ in range(MAX_SWEEPS):
        shape, known = _typical_covariance(components, rng), len(components)
        components = [_posterior(X[clusters == k], component, shape, rng) for k, component in enumerate(components)]
        components += [_posterior(X[:0], components[0], shape, rng) for _ in range(PRIOR_DRAWS)]
        chosen, clusters = np.unique(_assign(X, clusters, components, rng), return_inverse=True)
        components = [components[k] for k in chosen]
        stable = stable + 1 if np.array_equal(chosen, range(known)) else 0
        if stable == STABLE_SWEEPS:
            break
    return clusters


def _whitened(X: Floats) -> Floats:
    directions, spreads, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return np.asarray(directions[:, spreads > 1e-8 * np.linalg.norm(X)] * np.sqrt(len(X)))


def _posterior(members: Floats, before: Component, shape: Floats, rng: Generator) -> Component:
    """Draw a mean (4.14), then a precision (4.15). With no members, this is a draw from the priors (4.13)."""
    count, width = members.shape
    identity, precision = np.eye(width), before.root @ before.root.T
    lower = np.linalg.cholesky(count * precision + identity)
    centre = solve_triangular(lower, precision @ members.sum(axis=0), lower=True)
    mean = solve_triangular(lower.T, centre + rng.normal(size=width))
    return Component(mean, _wishart_root(width + count, width * shape + (members - mean).T @ (members - mean), rng))


def _typical_covariance(components: list[Component], rng: Generator) -> Floats:
    """Draw V from its posterior under a Wishart hyperprior whose mean is the data's covariance."""
    identity = np.eye(width := len(components[0].mean))
    precisions = sum(component.root @ component.root.T for component in components)
    root = _wishart_root(width * (1 + len(components)), width * (identity + precisions), rng)
    return root @ root.T + MIN_VARIANCE * identity


def _wishart_root(degrees: int, scatter: Floats, rng: Generator) -> Floats:
    """The triangular root of a Wishart draw with the scale scatter⁻¹, by Bartlett's decomposition."""
    bartlett = np.tril(rng.normal(size=scatter.shape), -1)
    bartlett += np.diag(np.sqrt(rng.chisquare(degrees - np.arange(len(scatter)))))
    return np.asarray(np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett)


def _assign(X: Floats, clusters: Ints, components: list[Component], rng: Generator) -> Ints:
    """Draw all rows' components at once (4.22). The draws from the priors share the weight α₀ of a new one."""
    others = np.bincount(clusters) - np.eye(clusters.max() + 1)[clusters]
    weights = np.hstack([others, np.full((len(X), PRIOR_DRAWS), len(X) / 100 / PRIOR_DRAWS)])
    logs = np.log(weights, out=np.full_like(weights, -np.inf), where=weights > 0)
    logs += np.column_stack([component.log_density(X) for component in components])
    return np.asarray((logs + rng.gumbel(size=logs.shape)).argmax(axis=1))
