from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from budgetdoe import InputError, Posterior, Prior, selection


def test_check_values(check):
    X, y, model = check
    sequence = selection.prequential(X, y, **model)
    assert_allclose([sequence.log_evidence, sequence.lower_bound], [-14.2782896334, -36.2255582176], rtol=0, atol=1e-9)
    runs = [
        selection.estimate_evidence(sequence.sample(10, seed=seed), y, noise_sd=model["noise_sd"], seed=seed)
        for seed in range(1000)
    ]
    values, errors = np.array(runs).T
    assert_allclose(values.mean(axis=1), [-36.2, -16.3, -23.0], atol=0.5)
    assert_allclose(errors.mean(axis=1)[:2], values.std(axis=1)[:2], rtol=0.15)
    assert 1 < errors[2].mean() / values[2].std() < 1.5  # cautious with so few samples


@given(st.integers(0, 10**6), st.integers(1, 70), st.integers(1, 5))
def test_the_gap_is_the_divergence_from_each_posterior_to_the_next(seed, count, size):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(count, size)), random.normal(size=count)
    sequence = selection.prequential(X, y, prior_sd=2, noise_sd=0.7)
    posteriors = [Posterior(X[:seen], y[:seen], prior=Prior(sd=2), noise_sd=0.7) for seen in range(count + 1)]
    for index, (old, new) in enumerate(pairwise(posteriors)):
        ratio, move = np.linalg.solve(new.covariance, old.covariance), new.mean - old.mean
        divergence = ratio.trace() - size - np.linalg.slogdet(ratio)[1] + move @ np.linalg.solve(new.covariance, move)
        assert sequence.terms[index] - sequence.lower_terms[index] == pytest.approx(divergence / 2, abs=1e-9)


def test_the_bounds_are_ordered_and_tighten_with_more_samples(check):
    X, y, model = check
    sequence = selection.prequential(X, y, **model)

    def mean(count, seeds):
        draws = (sequence.sample(count, seed=seed) for seed in range(seeds))
        return np.mean(
            [selection.estimate_evidence(each, y, noise_sd=model["noise_sd"]).log_mean.value for each in draws]
        )

    assert sequence.lower_bound < mean(4, 100) < mean(16, 100) < sequence.log_evidence
    large = selection.estimate_evidence(sequence.sample(10_000), y, noise_sd=model["noise_sd"])
    for estimate, limit in zip(
        large, [sequence.lower_bound, sequence.log_evidence, sequence.log_evidence], strict=True
    ):
        assert abs(estimate.value - limit) < 3 * estimate.error < 0.5


def test_estimators_take_any_model():
    """A coin with a uniform prior: the evidence of h heads in n tosses is h!(n−h)!/(n+1)!."""
    tosses = np.array([1, 1, 0, 1, 0, 1])
    heads = tosses.cumsum() - tosses
    chance = np.random.default_rng(0).beta(1 + heads, 1 + np.arange(6) - heads, size=(20_000, 6))
    logs = np.log(np.where(tosses, chance, 1 - chance))
    estimate = selection.log_mean_likelihood(logs)
    assert abs(estimate.value - np.log(24 * 2 / 5040)) < 3 * estimate.error
    assert selection.mean_log_likelihood(logs).value < estimate.value


@pytest.mark.parametrize(
    "estimator",
    [
        selection.mean_log_likelihood,
        selection.log_mean_likelihood,
        lambda draws: selection.gaussian_log_likelihood(draws, np.zeros(4)),
    ],
)
def test_errors_are_the_jackknife_even_where_one_sample_dominates(estimator):
    draws = 500 * np.random.default_rng(0).normal(size=(7, 4))
    left_out = [estimator(np.delete(draws, row, axis=0)).value for row in range(7)]
    assert estimator(draws).error == pytest.approx(6**0.5 * np.std(left_out))


def test_too_few_samples():
    assert selection.log_mean_likelihood([[-1, -2]]) == selection.mean_log_likelihood([[-1, -2]]) == (-3, np.inf)
    with pytest.raises(InputError, match="at least 4"):
        selection.gaussian_log_likelihood(np.eye(3), np.zeros(3))
    with pytest.raises(InputError, match="are equal"):
        selection.gaussian_log_likelihood(np.ones((5, 3)), np.zeros(3))


def test_every_score_finds_the_fifteen_informative_features():
    hits = []
    for seed in range(700, 720):
        random = np.random.default_rng(seed)
        y = random.normal(size=1000)
        X = random.normal(size=(1000, 30)) + np.outer(y, np.arange(30) < 15)
        models = [selection.prequential(X[:, :k], y, prior_sd=0.05**0.5, noise_sd=0.25) for k in range(5, 31, 5)]
        scores = []
        for model, integrated in zip(models, selection.nested_log_evidence(X, y)[4::5], strict=True):
            estimates = selection.estimate_evidence(model.sample(50, seed=random.integers(2**32)), y, noise_sd=0.25)
            scores.append([integrated, model.log_evidence, model.lower_bound, *(each.value for each in estimates)])
        hits.append([*np.argmax(scores, axis=0), selection.combine(models, y).best])
    assert ((np.array(hits) == 2).sum(axis=0) >= 18).all()
