"""All the results here are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import budgetdoe as bd

X = np.repeat(np.linspace(-2, 2, 9), 4)
ROWS = np.column_stack([np.ones(len(X)), X])
DOSES = bd.grid(dose=np.geomspace(0.1, 1000, 25))


def emax(dose, top, half):
    return top * dose / (half + dose)


def noise(seed, size=36):
    return np.random.default_rng(seed).normal(size=size)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([1e-8, 1, 1e8]))
def test_a_line_matches_scipy(seed, unit):
    y = unit * (1 + 2 * X + noise(seed))
    found, expected = bd.estimate(bd.Problem({"x": [-2, 2]}, "x"), {"x": X, "y": y}), stats.linregress(X, y)
    np.testing.assert_allclose(found.terms.estimate, [expected.intercept, expected.slope])
    np.testing.assert_allclose(found.terms.standard_error, [expected.intercept_stderr, expected.stderr])
    assert found.terms.upper["x"] == pytest.approx(expected.slope + stats.t.isf(0.025, 34) * expected.stderr)
    np.testing.assert_allclose(bd.evaluate(found.problem, [0, 0]).covariance, found.covariance, atol=1e-12 * unit**2)


@pytest.mark.parametrize("guess", [[0, 0], [20, -30]])
@pytest.mark.parametrize("family", ["logistic", "probit", "poisson"])
def test_trials_and_counts_match_maximum_likelihood(family, guess):
    mean = {"logistic": special.expit, "probit": special.ndtr, "poisson": np.exp}[family]
    law = stats.poisson if family == "poisson" else stats.bernoulli
    y = law.rvs(mean(0.3 + 0.6 * X), random_state=0)
    best = optimize.minimize(lambda b: -law.logpmf(y, mean(ROWS @ b)).sum(), [0, 0], method="Nelder-Mead", tol=1e-10).x
    found = bd.estimate(bd.Problem({"x": [-2, 2]}, bd.GLM("x", family, guess)), {"x": X, "y": y})
    np.testing.assert_allclose(found.terms.estimate, best, atol=1e-6)
    slopes = (mean(ROWS @ best + 1e-6) - mean(ROWS @ best - 1e-6)) / 2e-6
    information = ROWS.T * slopes**2 / law.var(mean(ROWS @ best)) @ ROWS
    np.testing.assert_allclose(found.covariance, np.linalg.inv(information), rtol=1e-5)


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([0.05, 30, 5000]), st.sampled_from([emax, "top*dose/(half + dose)"]))
def test_a_curve_matches_scipy_from_a_poor_guess(seed, half, mean):
    y = emax(DOSES.dose, 10, 30) + 0.5 * noise(seed, 25)
    best, covariance = optimize.curve_fit(emax, DOSES.dose, y, [10, 30], xtol=1e-14, ftol=1e-14)
    found = bd.estimate(bd.Problem(DOSES, bd.Nonlinear(mean, {"top": 1, "half": half})), DOSES.assign(y=y))
    np.testing.assert_allclose(found.terms.estimate, best, rtol=1e-5)
    np.testing.assert_allclose(found.covariance, covariance, rtol=1e-4)


def test_a_table_with_its_results_may_be_the_candidates_too():
    table = pd.DataFrame({"x": [0, 1], "size": [3, 5]})
    found = bd.estimate(bd.Problem(table, "size ~ x", noise_sd=2), table)
    np.testing.assert_allclose(found.terms[["estimate", "standard_error"]], [[3, 2], [2, 8**0.5]])
    assert "taken as declared" in str(found)


def test_results_without_noise_give_the_parameters():
    problem = bd.Problem(DOSES, bd.Nonlinear(emax, {"top": 1, "half": 1}))
    np.testing.assert_allclose(bd.estimate(problem, DOSES.assign(y=emax(DOSES.dose, 10, 30))).terms.estimate, [10, 30])


def test_weights_correlation_and_a_label_give_generalised_least_squares():
    table = bd.grid(t=np.linspace(0, 1, 12)).assign(sd=lambda table: 1 + table.t)
    y = 2 - table.t.to_numpy() + 0.1 * noise(0, 12)
    problem = bd.Problem(table, "log(size) ~ t", noise_sd="sd", noise_covariance=bd.Kernel("t", 0.3))
    found = bd.estimate(problem, table.assign(size=np.exp(y)))
    times, sd = table.to_numpy().T
    rows, weights = (
        np.vander(times, 2, increasing=True),
        np.linalg.inv(np.exp(-abs(times - times[:, None]) / 0.3) * np.outer(sd, sd)),
    )
    best = np.linalg.solve(rows.T @ weights @ rows, rows.T @ weights @ y)
    variance = (y - rows @ best) @ weights @ (y - rows @ best) / 10
    np.testing.assert_allclose(found.terms.estimate, best)
    np.testing.assert_allclose(found.covariance, variance * np.linalg.inv(rows.T @ weights @ rows))


@pytest.mark.parametrize(
    "response",
    ["x", bd.Nonlinear("a + b*x", {"a": 1, "b": 1})],
)
def test_blocks_are_estimated_and_left_out(response):
    sheet = pd.DataFrame({"x": X, "day": np.arange(36) // 18}).assign(y=lambda runs: X + 5 * runs.day + noise(1))
    problem = bd.Problem(bd.grid(x=[-2, 2], day=[0, 1]), bd.Blocks(response, "day"), criterion=bd.IOptimal({"x": [1]}))
    found = bd.estimate(problem, sheet)
    expected = np.linalg.lstsq(np.column_stack([ROWS, 1 - 2 * sheet.day]), sheet.y)[0][:2]
    np.testing.assert_allclose(found.terms.estimate, expected)
    assert found.df == 33


def test_random_blocks_keep_their_ratio_to_the_noise():
    sheet = pd.DataFrame({"x": X, "day": np.arange(36) // 6}).assign(y=lambda runs: 100 * (X + runs.day % 2 + noise(3)))
    found = bd.estimate(bd.Problem(sheet[["x", "day"]], bd.Blocks("x", "day", sd=0.5)), sheet)
    whitening = np.linalg.inv(np.linalg.cholesky(np.eye(36) + np.kron(np.eye(6), np.full((6, 6), 0.25))))
    best, squares, *_ = np.linalg.lstsq(whitening @ ROWS, whitening @ sheet.y.to_numpy())
    covariance = squares / 34 * np.linalg.inv((whitening @ ROWS).T @ whitening @ ROWS)
    np.testing.assert_allclose(found.terms.estimate, best)
    np.testing.assert_allclose(found.covariance, covariance, atol=1e-6)
    np.testing.assert_allclose(bd.evaluate(found.problem, np.zeros(36)).covariance, covariance, atol=1e-6)


def test_a_matrix_of_regressors_completed_runs_and_blank_results():
    sheet = pd.DataFrame({"x0": 1.0, "x1": X, "y": X + noise(2)})
    whole = bd.estimate(bd.Problem(ROWS[::4]), sheet)
    first = bd.estimate(bd.Problem(ROWS[::4]), sheet[::2])
    second = bd.estimate(first.problem, [sheet[1::2], sheet[:3].assign(y=np.nan)])
    pd.testing.assert_frame_equal(second.terms, whole.terms)
    assert (second.runs, second.unfinished, second.noise_scale) == (36, 3, pytest.approx(whole.noise_scale))
    with pytest.raises(bd.InputError, match="only once"):
        bd.estimate(first.problem, sheet[::2])


@pytest.mark.parametrize("y", [X > 0.1, (X > 0) | ((X == 0) & (np.arange(36) % 2 == 0)), X > 5])
def test_separated_trials_need_a_prior_which_is_centred_on_the_guess(y):
    problem = bd.Problem({"x": [-2, 2]}, bd.GLM("x", "logistic", [0, 1]))
    with pytest.raises(bd.NotEstimable, match=r"separated.*prior"):
        bd.estimate(problem, {"x": X, "y": y})
    found = bd.estimate(replace(problem, prior=bd.Prior(sd=2)), {"x": X, "y": y}).terms.estimate.to_numpy()
    np.testing.assert_allclose(ROWS.T @ (y - special.expit(ROWS @ found)), (found - [0, 1]) / 4, atol=1e-6)


def test_two_batches_from_a_poor_guess_beat_one_of_the_same_cost():
    def measured(design, seed):
        sheet = bd.run_sheet(design, seed=seed)
        return sheet.assign(y=emax(sheet.dose, 10, 30) + 0.2 * noise(seed, len(sheet)))

    def error(estimates):
        return (estimates.terms.estimate["half"] / 30 - 1) ** 2

    poor = bd.Problem(DOSES, bd.Nonlinear("top*dose/(half + dose)", {"top": 5, "half": 1.5}), criterion="D")
    once = bd.solve(replace(poor, constraints=[bd.RunCount(24)]))
    first = bd.solve(replace(poor, constraints=[bd.RunCount(12)]))
    errors = []
    for seed in range(5):
        estimates, second = bd.next_batch(first.problem, measured(first, seed), effort=0.02)
        both = bd.estimate(estimates.problem, measured(second, 100 + seed))
        errors.append([error(both), error(bd.estimate(poor, measured(once, seed)))])
    two_batches, one_batch = np.sqrt(np.mean(errors, axis=0))
    assert two_batches < one_batch / 2


@pytest.mark.parametrize(
    ("response", "sheet", "error", "message"),
    [
        ("x", {"x": [0, 1], "result": [1, 2]}, bd.InputError, "unknown column 'y'"),
        ("x", {"x": [0, 1], "y": [np.nan] * 2}, bd.InputError, "is blank"),
        ("x", {"x": [0, 1], "y": [1, "lost"]}, bd.InputError, "column 'y'"),
        ("x", {"x": [0, 1], "y": [1, 2], "count": [3, 3]}, bd.InputError, "a row of its own"),
        ("x", {"x": [1, 1], "y": [1, 2]}, bd.NotEstimable, "x equals Intercept"),
        (bd.GLM("x", "logistic", [0, 1]), {"x": [0, 1], "y": [0, 7]}, bd.InputError, "holds 7.*one row for each trial"),
        (bd.Nonlinear("a*exp(b*x)", {"a": 1, "b": 1}), {"x": [0, 0], "y": [1, 2]}, bd.NotEstimable, "values of b fit"),
        (["x", "x"], {"x": [0, 1], "y1": 1, "y2": 1}, bd.InputError, "one response"),
    ],
)
def test_bad_sheets_are_named(response, sheet, error, message):
    with pytest.raises(error, match=message):
        bd.estimate(bd.Problem({"x": [0, 1]}, response), sheet)
