import numpy as np
import pytest
from numpy.testing import assert_allclose

from budgetdoe import InputError, Posterior, Prior, SolverFailed, selection

RANDOM = np.random.default_rng(5)
X, Y = RANDOM.normal(size=(8, 3)), RANDOM.normal(size=8)
PRIOR, NOISE = np.array([0.5, 1, 2]), RANDOM.uniform(0.5, 1, 8)


def assert_moments(draws, mean, covariance):
    sd = np.sqrt(covariance.diagonal())
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=4 / len(draws) ** 0.5)
    assert_allclose((np.cov(draws.T) - covariance) / np.outer(sd, sd), 0, atol=6 / len(draws) ** 0.5)


@pytest.mark.parametrize("method", ["exact", "descent"])
def test_noisy_members_are_posterior_samples_at_every_point(method):
    members = selection.ensemble(X, Y, prior_sd=PRIOR, noise_sd=NOISE, members=10_000, method=method)
    posterior = Posterior(X, Y, prior=Prior(sd=PRIOR), noise_sd=NOISE)
    assert_moments(members.weights, posterior.mean, posterior.covariance)
    sequence = selection.prequential(X, Y, prior_sd=PRIOR, noise_sd=NOISE)
    assert_allclose((members.predictions.mean(axis=0) - sequence.mean) / sequence.variance**0.5, 0, atol=0.04)
    assert_allclose(members.predictions.var(axis=0), sequence.variance, rtol=0.06)


@pytest.mark.parametrize("method", ["exact", "descent"])
def test_noiseless_members_are_the_prior_conditioned_on_the_points(method):
    rows, y, prior = X.T, Y[:3], np.linspace(0.5, 2, 8)
    members = selection.ensemble(rows, y, prior_sd=prior, noise_sd=0, members=10_000, method=method)
    kernel = rows * prior**2 @ rows.T
    gain = (rows * prior**2).T @ np.linalg.inv(kernel)
    assert_moments(members.weights, gain @ y, (np.eye(8) - gain @ rows) * prior**2)
    assert_allclose(members.weights @ rows.T - y, 0, atol=1e-4)
    estimate = selection.gaussian_log_likelihood(members.predictions, y)
    assert abs(estimate.value - selection.kernel_log_evidence(kernel, y, noise_sd=0)) < 4 * estimate.error


@pytest.mark.parametrize(("rows", "noise"), [(X, 0.5), (X.T, 0.5), (X.T, 0)])
def test_descent_reaches_the_exact_members_and_counts_its_steps(rows, noise):
    model = {"X": rows, "y": Y[: len(rows)], "prior_sd": 1, "noise_sd": noise}
    exact = selection.ensemble(**model)
    rough, fine = (selection.ensemble(**model, method="descent", tolerance=limit) for limit in (1e-2, 1e-10))
    assert_allclose(fine.predictions, exact.predictions, atol=1e-8)
    assert np.linalg.norm(fine.weights - exact.weights, axis=1).max() < 1e-10
    assert np.linalg.norm(rough.weights - exact.weights, axis=1).max() < 1e-2
    assert 0 == exact.steps.sum() < rough.steps.sum() < fine.steps.sum()


def test_descent_starts_from_the_last_minimiser():
    rows = np.vstack([X, np.zeros(3)])
    assert selection.ensemble(rows, [*Y, 0], prior_sd=1, noise_sd=1, method="descent").steps[-1] == 0


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match="rank 3 at 8 points"):
        selection.ensemble(X, Y, noise_sd=0)
    with pytest.raises(InputError, match="Did you mean 'descent'"):
        selection.ensemble(X, Y, noise_sd=1, method="decent")
    with pytest.raises(SolverFailed, match="exact"):
        selection.ensemble([[1, 0], [1, 1e-5]], [0, 1], prior_sd=1, noise_sd=0, method="descent")
