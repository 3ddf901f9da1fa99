import numpy as np
from sklearn.linear_model import LogisticRegression

from hullwatch.svm.platt import fit_sigmoid, fit_sigmoids, probabilities


def test_with_many_rows_it_is_weighted_logistic_regression():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=20_000), rng.integers(1, 4, 20_000)
    y = rng.random(20_000) < 1 / (1 + np.exp(-3 * scores + 1))
    expected = LogisticRegression(C=1e9).fit(scores[:, None], y, weights)
    sigmoid = fit_sigmoid(scores, weights * y, weights * ~y)
    np.testing.assert_allclose(-sigmoid, [expected.coef_[0, 0], expected.intercept_[0]], atol=0.02)


def test_a_class_of_two_separable_rows_is_likely_but_not_certain():
    scores = np.append(np.linspace(-3, -1, 1000), [1, 1.2])
    p = probabilities(np.array([-1.5, 1.0]), fit_sigmoid(scores, 1.0 * (scores > 0), 1.0 * (scores < 0)))
    assert p[0] < 0.01
    assert 0.5 < p[1] < 0.95


def test_sigmoids_fitted_together_are_those_fitted_alone():
    rng = np.random.default_rng(0)
    weights = np.eye(3)[rng.integers(3, size=300)]
    scores = weights * [9, 1, -1] + rng.normal(size=(300, 3))
    alone = [fit_sigmoid(f, own, 1 - own) for f, own in zip(scores.T, weights.T, strict=True)]
    np.testing.assert_allclose(fit_sigmoids(scores, weights), alone, atol=1e-5)


def test_a_higher_score_is_never_less_probable():
    scores = np.linspace(-2, 2, 500)
    sigmoids = fit_sigmoids(np.column_stack([scores, -scores]), np.eye(2)[(scores > 0).astype(int)])
    assert (sigmoids[:, 0] < 0).all()
    np.testing.assert_allclose(probabilities(np.zeros(2), sigmoids), 0.5, atol=0.01)
