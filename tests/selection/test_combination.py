import numpy as np
import pytest
from numpy.testing import assert_allclose

from budgetdoe import InputError, selection


@pytest.mark.parametrize("sampling", ["concurrent", "posterior", "prior"])
def test_closed_form_and_online_weights_match_regression_on_samples(check, sampling):
    X, y, model = check
    models = [selection.predictions(X[:, part], y, **model, sampling=sampling) for part in np.s_[:2, 2:6, 6:]]
    draws = [each.sample(400, seed=seed) for seed, each in enumerate(models)]
    expected = np.linalg.lstsq(np.column_stack([each.ravel() for each in draws]), np.tile(y, 400))[0]
    assert_allclose(selection.combine(models, y).weights, expected, atol=0.08 if sampling == "prior" else 0.03)
    assert_allclose(selection.combine_online(draws, y, learning_rate=0.02).weights, expected, atol=0.05)


def test_each_sampling_conditions_on_its_own_points():
    model = {"X": [[1], [1]], "y": [3, 6], "prior_sd": 1, "noise_sd": 1}
    expected = {"prior": [[0, 0], [1, 1]], "concurrent": [[0, 1.5], [1, 0.5]], "posterior": [[3, 3], [1 / 3, 1 / 3]]}
    for sampling, moments in expected.items():
        found = selection.predictions(**model, sampling=sampling)
        assert_allclose([found.mean, found.variance], moments, atol=1e-12)


def test_models_that_share_an_error_lose_to_a_worse_independent_one():
    y, shared, own = np.eye(3)
    models = [selection.Predictions(y + 0.5 * shared, [0.01, 0, 0])] * 2 + [
        selection.Predictions(y + 0.6 * own, [0.01, 0, 0])
    ]
    combination = selection.combine(models, y)
    assert_allclose(combination.weights, np.array([0.37, 0.37, 0.51]) / (2.51 * 1.37 - 2))  # by Cramer's rule
    assert combination.best == 2


def test_prior_sampling_selects_nothing_in_expectation(check):
    X, y, model = check
    assert selection.combine([selection.predictions(X, y, **model, sampling="prior")] * 2, y).best is None


def test_online_training_cannot_diverge_and_ignores_units():
    draws = np.random.default_rng(0).standard_cauchy((2, 5, 40))
    y = draws[1, 0]
    for unit in (1e-9, 1e9):
        found = selection.combine_online([unit * draws[0], unit * np.tile(y, (5, 1))], unit * y, learning_rate=1e3)
        assert_allclose(found.weights, [0, 1], atol=1e-6)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="combine_online"):
        selection.combine([np.ones((2, 3))], np.ones(3))
    with pytest.raises(InputError, match="one shape"):
        selection.combine_online([np.ones((2, 3)), np.ones((3, 3))], np.ones(3))


@pytest.mark.parametrize(("points", "rate"), [(1, 0.2), (45, 0.2), (64, 1e4), (131, 1e-3)])
def test_online_weights_are_those_of_one_step_at_a_time(points, rate):
    random = np.random.default_rng(points)
    y = random.normal(size=points)
    draws = y + random.normal(size=(4, 3, points))
    rows, weights, path = draws.reshape(4, -1).T, np.zeros(4), []
    for row, target in zip(rows, np.tile(y, 3), strict=True):
        weights = weights + (target - row @ weights) * row / ((rows**2).sum(axis=1).mean() / rate + row @ row)
        path.append(weights)
    expected = np.mean(path[len(path) // 2 :], axis=0)
    assert_allclose(selection.combine_online(draws, y, learning_rate=rate).weights, expected, rtol=1e-9)
