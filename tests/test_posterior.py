import exact
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.posterior import Posterior, Prior, triangle

LINE = np.array([[1.0, 0]] * 5 + [[1, 3]] * 5)


def exact_moments(X, y, precision):
    rows = exact.rational(X)
    covariance = exact.solve(rows.T @ rows + exact.rational(precision), exact.rational(np.eye(X.shape[1])))
    return (covariance @ rows.T @ exact.rational(y)).astype(float), covariance


@given(st.integers(0, 10**6), st.integers(0, 12), st.integers(1, 5), st.sampled_from(["covariance", "precision"]))
def test_matches_the_normal_equations_with_any_prior_and_noise(seed, count, size, form):
    random = np.random.default_rng(seed)
    X, y, noise = random.normal(size=(count, size)), random.normal(size=count), random.uniform(0.1, 3, count)
    root, mean = random.normal(size=(size, size + 2)), random.normal(size=size)
    precision = root @ root.T
    prior = Prior(mean=mean, **{form: precision if form == "precision" else np.linalg.inv(precision)})
    covariance = np.linalg.inv(X.T / noise**2 @ X + precision)
    posterior = Posterior(X, y, prior=prior, noise_sd=noise)
    assert_allclose(posterior.covariance, covariance, atol=1e-9)
    assert_allclose(posterior.mean, covariance @ (X.T @ (y / noise**2) + precision @ mean), atol=1e-9)


@given(st.integers(0, 10**6), st.integers(0, 9))
def test_updating_equals_seeing_everything_at_once(seed, cut):
    random = np.random.default_rng(seed)
    X, y, noise = random.normal(size=(9, 4)), random.normal(size=9), random.uniform(0.5, 2, 9)
    updated = Posterior(X[:cut], y[:cut], noise_sd=noise[:cut]).update(X[cut:], y[cut:], noise_sd=noise[cut:])
    whole = Posterior(X, y, noise_sd=noise)
    assert_allclose(updated.mean, whole.mean, atol=1e-10)
    assert_allclose(updated.covariance, whole.covariance, atol=1e-10)


def test_a_line_has_the_closed_form_covariance_and_the_cross_term_counts():
    posterior = Posterior(LINE)
    assert_allclose(posterior.covariance, np.array([[45, -15], [-15, 10]]) / 225)
    assert_allclose(posterior.predict([1, 6]).sd ** 2, 1.0)
    assert_allclose(Posterior(LINE, noise_sd=2).covariance, 4 * posterior.covariance)


@pytest.mark.parametrize(
    ("X", "tolerance"),
    [
        (np.vander(np.linspace(0, 1, 30), 12), 1e-6),  # condition number 1e8, so XᵀX is numerically singular
        (np.vander(np.arange(2000.0, 2021), 4), 1e-6),
        (np.vander(np.geomspace(1e15, 1e22, 9), 3), 1e-10),
        (np.random.default_rng(0).normal(size=(8, 3)) * [1e-100, 1, 1e100], 1e-12),
    ],
)
def test_ill_conditioned_input_matches_exact_arithmetic(X, tolerance):
    y = np.random.default_rng(1).normal(size=len(X))
    mean, covariance = exact_moments(X, y, np.zeros((X.shape[1],) * 2))
    posterior = Posterior(X, y)
    assert_allclose(posterior.mean, mean, rtol=tolerance)
    assert_allclose(posterior.covariance, covariance.astype(float), rtol=tolerance)
    leverage = [row @ covariance @ row for row in exact.rational(X)]
    assert_allclose(posterior.predict(X).sd ** 2, np.array(leverage, dtype=float), rtol=tolerance)


def test_a_very_wide_prior_on_dependent_columns_matches_exact_arithmetic():
    X, y = LINE[:, [0, 1, 1]], np.arange(10.0)
    _, covariance = exact_moments(X, y, np.eye(3) * 1e-16)
    targets = np.array([[1.0, 6, 6], [0, 1, -1]])
    variances = [float(row @ covariance @ row) for row in exact.rational(targets)]
    assert_allclose(Posterior(X, y, prior=Prior(sd=1e8)).predict(targets).sd ** 2, variances, rtol=1e-6)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_one_nearly_exact_run_does_not_wipe_out_the_others(order):
    X, y, noise = np.array([[1.0, -1], [1, 0], [1, 2], [1, 1]]), np.array([0.3, 0.1, 2, 1]), np.array([1, 1, 1, 2**-30])
    mean, _ = exact_moments(X / noise[:, None], y / noise, np.zeros((2, 2)))
    assert_allclose(Posterior(X[order], y[order], noise_sd=noise[order]).mean, mean, rtol=1e-6)


@pytest.mark.parametrize("shape", [(0, 3), (2, 5), (5000, 1), (5000, 40), (5000, 0)])
def test_the_triangle_is_a_root_of_the_gram_matrix(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    before, root = rows.copy(), triangle(rows)
    assert_allclose(root.T @ root, before.T @ before, atol=1e-9)
    assert (root == np.triu(root)).all() and (rows == before).all()


def test_a_singular_posterior_predicts_what_is_estimable_and_refuses_the_rest():
    posterior = Posterior([[0.6, 0.8]] * 10, np.ones(10))
    assert_allclose(posterior.predict([3, 4]), [[5], [2.5**0.5]])
    for ask in (lambda: posterior.predict([1, 0]), lambda: posterior.mean, lambda: posterior.sample(1)):
        with pytest.raises(NotEstimable, match="1 of 2"):
            ask()
    with pytest.raises(NotEstimable, match="0 of 2"):
        Posterior(np.empty((0, 2))).predict([1, 0])


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_factor_that_never_varied_is_not_estimable_in_any_units(unit):
    with pytest.raises(NotEstimable):
        Posterior([[unit, 0]] * 3, [1, 2, 3]).predict([1, 1])


def test_an_infinite_sd_and_a_singular_precision_are_flat():
    expected = np.linalg.inv(LINE.T @ LINE + np.diag([0, 4]))
    for prior in (Prior(sd=[np.inf, 0.5]), Prior(precision=np.diag([0, 4]))):
        assert_allclose(Posterior(LINE, prior=prior).covariance, expected)


def test_samples_have_the_posterior_moments_and_follow_the_seed():
    posterior = Posterior(LINE, np.arange(10.0), prior=Prior(sd=1, mean=[1, -1]))
    draws = posterior.sample(100_000, seed=1)
    assert_allclose(draws.mean(axis=0), posterior.mean, atol=0.005)
    assert_allclose(np.cov(draws.T), posterior.covariance, rtol=0.03)
    assert (draws[:5] == posterior.sample(5, seed=1)).all()


def test_expected_error_is_squared_bias_plus_the_trace():
    posterior = Posterior(LINE, LINE @ [1, 2])
    assert_allclose(posterior.expected_error([4, 6]), [25, 55 / 225])
    assert_allclose(posterior.expected_error([1, 3], [[1, 6]]).total, 36 + 1)
    assert posterior.expected_error().bias == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prior": Prior(covariance=[[1, 0.5], [0, 1]])}, "prior's covariance is not symmetric"),
        ({"prior": Prior(covariance=[[1, 2], [2, 1]])}, "not positive definite"),
        ({"prior": Prior(precision=[[-1e-30, 0], [0, 1]])}, "not positive semidefinite"),
        ({"prior": Prior(covariance=np.eye(3))}, "shape"),
        ({"prior": Prior(sd=[1, 0])}, "positive"),
        ({"prior": Prior(sd=[1, 2, 3])}, "prior's sd"),
        ({"prior": np.eye(2)}, "Prior"),
        ({"noise_sd": 0}, "noise_sd"),
        ({"y": [1, 2]}, "10 rows"),
        ({"y": [np.nan] * 10}, "row 0"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Posterior(LINE, **arguments)


@pytest.mark.parametrize("sd", ["x", [1, "x"], [1, [1, 2]], np.nan, -np.inf, {"a": 1}])
def test_a_prior_sd_that_is_no_number_is_named(sd):
    with pytest.raises(InputError, match="the prior's sd"):
        Prior(sd=sd)


def test_a_bad_seed_is_named():
    with pytest.raises(InputError, match="seed"):
        Posterior(np.eye(2)).sample(1, seed=-1)
