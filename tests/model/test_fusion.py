from functools import reduce
from itertools import product

import numpy as np
import pytest
from scipy.special import logit

from hullwatch.model.fusion import dempster, log_beliefs, vote

FRAME = frozenset(range(4))


def orthogonal_sum(left, right):
    """Dempster's rule as it is defined, on masses of sets."""
    masses = {}
    for (a, m), (b, n) in product(left.items(), right.items()):
        if a & b:
            masses[a & b] = masses.get(a & b, 0) + m * n
    return {focus: mass / sum(masses.values()) for focus, mass in masses.items()}


def of_one_sensor(probabilities):
    return reduce(orthogonal_sum, ({frozenset([k]): p, FRAME - {k}: 1 - p} for k, p in enumerate(probabilities)))


def singletons(masses):
    return [masses[frozenset([k])] for k in FRAME]


def test_a_sensors_beliefs_are_dempsters_rule_on_sets():
    probabilities = np.array([0.7, 0.2, 0.6, 0.01])
    assert np.exp(log_beliefs(logit(probabilities))) == pytest.approx(singletons(of_one_sensor(probabilities)))


def test_reliable_sensors_under_an_even_prior_fuse_by_dempsters_rule_on_sets():
    probabilities = np.random.default_rng(0).uniform(size=(3, 4))
    expected = singletons(reduce(orthogonal_sum, map(of_one_sensor, probabilities)))
    fused = dempster(logit(probabilities)[None], np.ones((1, 3)), np.log(np.full(4, 0.25)))
    assert np.exp(fused[0]) == pytest.approx(expected)


def test_sensors_that_know_only_the_prior_do_not_multiply_it():
    prior = np.array([0.9, 0.09, 0.01])
    fused = dempster(np.log([[prior] * 3]), np.ones((1, 3)), np.log(prior))
    assert np.exp(fused[0]) == pytest.approx(prior)


@pytest.mark.parametrize(
    ("odds", "reported", "winner"),
    [
        ([[1, 0, 0], [1, 0, 0], [0, 9, 0]], [True, True, True], 0),
        ([[1, 0, 0], [0, 2, 0], [0, 0, 3]], [True, True, True], 2),
        ([[1, 0, 0], [0, 2, 0], [9, 0, 0]], [True, True, False], 1),
        ([[0, 0, 0], [0, 0, 0], [-9, -8, -9]], [False, False, True], 1),
    ],
)
def test_the_majority_wins_and_the_surest_sensor_breaks_a_tie(odds, reported, winner):
    assert vote(np.array([odds], float), np.array([reported])) == [winner]
