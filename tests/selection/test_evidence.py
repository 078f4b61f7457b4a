import exact
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import halfcauchy, multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import BayesianRidge

from budgetdoe import InputError, selection


def test_check_value(check):
    X, y, model = check
    assert selection.log_evidence(X, y, **model) == pytest.approx(-14.2782896334, abs=1e-9)


@given(st.integers(0, 10**6), st.integers(1, 20), st.integers(1, 8))
def test_every_route_matches_scipy(seed, count, size):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(count, size)), random.normal(size=count)
    prior, noise = random.uniform(0.1, 3, size), random.uniform(0.1, 2, count)
    kernels = [(X * prior)[:, :k] @ (X * prior)[:, :k].T for k in range(1, size + 1)]
    expected = [multivariate_normal(cov=kernel + np.diag(noise**2)).logpdf(y) for kernel in kernels]
    assert_allclose(selection.nested_log_evidence(X, y, prior_sd=prior, noise_sd=noise), expected, rtol=0, atol=1e-9)
    routes = [
        selection.log_evidence(X, y, prior_sd=prior, noise_sd=noise),
        selection.prequential(X, y, prior_sd=prior, noise_sd=noise).log_evidence,
        selection.kernel_log_evidence(kernels[-1], y, noise_sd=noise),
        selection.log_evidence(selection.kernel_features(kernels[-1]), y, prior_sd=1, noise_sd=noise),
    ]
    assert_allclose(routes, expected[-1], rtol=0, atol=1e-9)


@pytest.mark.parametrize("noise", [0.3, 0.0])
def test_gaussian_process_matches_scikit_learn(noise):
    x = np.linspace(0, 9, 12)[:, None]
    y, kernel = np.sin(x[:, 0]), RBF(0.9)
    fitted = GaussianProcessRegressor(kernel, alpha=noise**2, optimizer=None).fit(x, y)
    ours = selection.kernel_log_evidence(kernel(x), y, noise_sd=noise)
    assert ours == pytest.approx(fitted.log_marginal_likelihood_value_, abs=1e-9)


def test_type_two_maximum_likelihood_matches_scikit_learn(check):
    X, y, _ = check
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    fitted = BayesianRidge(fit_intercept=False, compute_score=True, tol=1e-13, **flat).fit(X, y)
    best = selection.maximise_evidence(X, y)
    assert_allclose(best[:2], [fitted.lambda_**-0.5, fitted.alpha_**-0.5], rtol=1e-6)
    there = selection.log_evidence(X, y, prior_sd=fitted.lambda_**-0.5, noise_sd=fitted.alpha_**-0.5)
    assert_allclose([best.log_evidence, there], fitted.scores_[-1], rtol=0, atol=1e-9)


def test_type_two_maximum_likelihood_switches_off_a_useless_feature():
    best = selection.maximise_evidence([[1], [1], [1], [1]], [2, -2, 2, -2])
    assert best.prior_sd < 1e-6 and best.noise_sd == pytest.approx(2)


@pytest.mark.parametrize(("prior", "noise"), [(1e8, 1.0), (1.0, 1e-8)])
@pytest.mark.parametrize("kind", ["plain", "wide", "twin columns", "late column", "graded"])
def test_accurate_at_a_variance_ratio_of_1e16(kind, prior, noise):
    random = np.random.default_rng(3)
    X = random.normal(size=(3 if kind == "wide" else 70, 4))
    if kind == "twin columns":
        X[:, 3] = X[:, 1]
    X[:66, 1] *= kind != "late column"
    X *= [1e-8, 1e3, 1e8, 1] if kind == "graded" else 1
    y = X @ (1 / np.abs(X).max(axis=0)) + noise * random.normal(size=len(X))
    _, variances, expected = exact.sequential(X, y, prior, noise)
    sequence = selection.prequential(X, y, prior_sd=prior, noise_sd=noise)
    nested = selection.nested_log_evidence(X, y, prior_sd=prior, noise_sd=noise)
    assert_allclose([nested[-1], sequence.log_evidence], expected, rtol=1e-9)
    assert_allclose(sequence.variance + noise**2, variances, rtol=1e-9)


@pytest.mark.parametrize(("count", "size", "decades"), [(1, 1, 0), (3, 6, 0), (3000, 2, 0), (60, 30, 20)])
def test_integrated_noise_matches_quadrature(count, size, decades):
    random = np.random.default_rng(count)
    X = random.normal(size=(count, size))
    y = X.sum(axis=1) + 0.3 * random.normal(size=count)
    X *= 10 ** random.uniform(0, decades, size)
    ours, noise_prior = selection.log_evidence(X, y, prior_sd=1), halfcauchy(scale=np.sqrt(np.mean(y**2)))

    def share(t):
        return np.exp(selection.log_evidence(X, y, prior_sd=1, noise_sd=np.exp(t)) - ours + t) * noise_prior.pdf(
            np.exp(t)
        )

    assert quad(share, -30, 30, points=[-2.5, -1.3, -1.1, 0])[0] == pytest.approx(1, abs=1e-9)


def test_integrated_noise_agrees_between_routes_and_ignores_units(check):
    X, y, _ = check
    nested = selection.nested_log_evidence(X, y)
    assert_allclose(nested, [selection.log_evidence(X[:, :k], y) for k in range(1, 16)], rtol=0, atol=1e-9)
    rescaled = selection.nested_log_evidence(X * np.geomspace(1e-20, 1e20, 15), 1e9 * y)
    assert_allclose(rescaled + 60 * np.log(1e9), nested, rtol=0, atol=1e-9)
    by_kernel = selection.kernel_log_evidence(X @ X.T, y, given=20)
    assert by_kernel == pytest.approx(selection.log_evidence(X, y, prior_sd=1, given=20), abs=1e-9)


def test_the_simplest_exact_fit_wins():
    X = np.random.default_rng(0).normal(size=(50, 8))
    assert selection.nested_log_evidence(X, X[:, :3].sum(axis=1)).argmax() == 2


def test_conditional_evidence_sums_the_later_terms_and_forgets_the_prior(check):
    X, y, model = check
    later = selection.prequential(X, y, **model).terms[30:].sum()
    assert selection.log_evidence(X, y, **model, given=30) == pytest.approx(later, abs=1e-9)
    assert selection.log_evidence(X[::-1], y[::-1], **model, given=np.arange(60) >= 30) == pytest.approx(later)
    whole, conditional = (
        np.ptp([selection.log_evidence(X, y, prior_sd=sd, noise_sd=0.25, given=rows) for sd in (1, 1e3)])
        for rows in (0, 30)
    )
    assert whole > 100 and conditional < 0.2


def test_bayes_factor_of_a_zero_mean_against_a_free_one():
    free = selection.log_evidence([[1]], [0], prior_sd=3**0.5, noise_sd=1)
    for zero in (
        selection.log_evidence([[1]], [0], prior_sd=0, noise_sd=1),
        selection.log_evidence([[]], [0], noise_sd=1),
        selection.prequential([[]], [0], noise_sd=1).log_evidence,
    ):
        assert selection.bayes_factor(zero, free) == pytest.approx(2)


def test_probabilities_multiply_evidence_by_the_prior_without_overflow():
    logs = np.log([2, 1, 5]) - 1e6
    assert_allclose(selection.model_probabilities(logs, prior=[1, 4, 0]), [1 / 3, 2 / 3, 0])
    assert selection.bayes_factor(0, -1e6) == np.inf


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: selection.log_evidence([1, 2], [1, 2]), "X must be a matrix"),
        (lambda: selection.log_evidence([[1], [2]], [1, np.nan]), "y is nan at row 1"),
        (lambda: selection.log_evidence([[1], [2]], [1, 2, 3]), "2 rows"),
        (lambda: selection.log_evidence([[1]], [1], prior_sd=[1, 2]), "each of 1 columns"),
        (lambda: selection.log_evidence([[1]], [1], prior_sd=np.inf), "prior_sd is inf"),
        (lambda: selection.log_evidence([[1]], [1], noise_sd=0), "noise_sd must be positive"),
        (lambda: selection.log_evidence([[1], [2]], [1, 2], given=2), "none is left"),
        (lambda: selection.log_evidence([[1], [2]], [1, 2], given=[0, 1]), "True or False"),
        (lambda: selection.kernel_log_evidence([[1, 2], [2, 1]], [1, 2], noise_sd=9), "semidefinite"),
        (lambda: selection.kernel_log_evidence([[1, 0.5], [0, 1]], [1, 2]), "symmetric"),
        (lambda: selection.kernel_log_evidence([[1, 1], [1, 1]], [1, 2], noise_sd=0), "singular"),
        (lambda: selection.model_probabilities([]), "at least one model"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("count", "noise", "prior"), [(30, 1, None), (200, 0.01, 1e-3), (200, 1, 1e8), (20_000, 0.5, None), (500, 1e-3, 1)]
)
def test_nested_models_share_their_noise_nodes_and_lose_no_accuracy(monkeypatch, count, noise, prior):
    random = np.random.default_rng(count)
    X = random.normal(size=(count, 8))
    X[:, 5] = X[:, 1]
    y = X[:, :4].sum(axis=1) + noise * random.normal(size=count)
    expected = [selection.log_evidence(X[:, :k], y, prior_sd=prior) for k in range(1, 9)]
    monkeypatch.delattr("budgetdoe.selection.nested.Spectrum")
    assert_allclose(selection.nested_log_evidence(X, y, prior_sd=prior), expected, rtol=1e-13, atol=1e-9)


def test_the_noise_integral_loses_no_mass_wherever_its_peak_falls():
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(43, 2)), random.normal(size=43)
    for level in np.geomspace(0.01, 0.03, 30):
        y = X[:, 0] + level * noise
        assert selection.log_evidence(X, y) == pytest.approx(selection.nested_log_evidence(X, y)[-1], abs=1e-11)
