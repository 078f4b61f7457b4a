import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from budgetdoe import GLM, InputError, MultiResponse, Nonlinear, grid
from budgetdoe.problem.responses import as_response

TABLE = grid(x=[0, 0.5, 1, 3])


def linearise(response, table=TABLE):
    return as_response(response).bind(table)(table)


def information(response, table=TABLE):
    regressors = linearise(response, table)
    rows = regressors.gradient / regressors.noise_sd[..., None]
    return np.einsum("drop,droq->dpq", rows, rows)


@pytest.mark.parametrize(
    ("function", "text", "guess"),
    [
        (lambda x, a, b: a * x / (b + x), "a*x/(b+x)", {"a": 1e12, "b": 1e-3}),
        (lambda table, a, b: a * table.x**b, "a*x^b", {"a": 1e-9, "b": 0.5}),
        (lambda x, parameters: np.exp(parameters["a"] * x * 1e9), "exp(a*x*1e9)", {"a": 0}),
        (lambda x, a, b: a * np.abs(x - b), "a*abs(x-b)", {"a": 2, "b": 0.7}),
        (lambda x, a, b: a * math.exp(-b * x) if x > 0 else a, "a*exp(-b*x)", {"a": 2, "b": 0.7}),
        (lambda x, a, b: special.expit(a + b * x), "expit(a + b*x)", {"a": 1e-9, "b": 0}),
        (lambda x, a: np.exp(-(np.abs(x + 2020 - a) ** 2) * 100), "exp(-100*(x+2020-a)^2)", {"a": 2020.55}),
        (lambda x, a, b: a + np.fmax(x - b, 0), "a + max(x-b, 0)", {"a": 1, "b": 5}),
        (lambda x, a, b: math.sqrt(a) * x + float(b), "sqrt(a)*x + b", {"a": [1e-9, 4], "b": 1}),
    ],
)
def test_function_derivatives_match_exact_ones(function, text, guess):
    found, exact = (linearise(Nonlinear(mean, guess)).gradient for mean in (function, text))
    assert (np.abs(found - exact) <= 1e-7 * np.abs(exact).max(axis=1, keepdims=True)).all()


def test_a_function_that_cancels_or_rounds_still_has_a_slope():
    for function in (lambda x, a: 1 - np.exp(-float(a) * x * 1e-9), lambda x, a: np.float32(float(a) * x * 1e-9)):
        np.testing.assert_allclose(linearise(Nonlinear(function, {"a": 1})).gradient.ravel(), TABLE.x * 1e-9, rtol=1e-4)


def test_draws_are_guesses_side_by_side():
    draws = pd.DataFrame({"a": [1, 2, 3], "b": [2, 1, 4]})
    each = [linearise(Nonlinear("a*x/(b+x)", row)).gradient[0] for row in draws.to_dict("records")]
    np.testing.assert_array_equal(linearise(Nonlinear("a*x/(b+x)", draws)).gradient, each)


@pytest.mark.parametrize(
    ("family", "weight"),
    [
        ("logistic", lambda eta: special.expit(eta) * special.expit(-eta)),
        ("probit", lambda eta: stats.norm.pdf(eta) ** 2 / stats.norm.cdf(eta) / stats.norm.sf(eta)),
        ("Poisson", np.exp),
    ],
)
def test_glm_information(family, weight):
    rows, draws = np.column_stack([np.ones(4), TABLE.x]), np.array([[0.9, 0.8], [15, 1]])
    expected = [rows.T * weight(rows @ draw) @ rows for draw in draws]
    for coefficients in (draws, {"x": draws[:, 1], "Intercept": draws[:, 0]}):
        np.testing.assert_allclose(information(GLM("x", family, coefficients)), expected, rtol=1e-11)
    assert not information(GLM("x", family, [-1e5, 1])).any()


def test_correlated_responses_have_the_textbook_information():
    covariance = np.array([[1e-12, 0.6], [0.6, 1e12]])
    response = MultiResponse(["yield ~ x", "x"], covariance)
    assert linearise(response).names == ("yield.Intercept", "yield.x", "y2.Intercept", "y2.x")
    expected = np.kron(np.array([[1e12, -0.6], [-0.6, 1e-12]]) / 0.64, information("x")[0])
    np.testing.assert_allclose(information(response)[0], expected, rtol=1e-10)


def test_nonlinear_responses_share_parameters_by_name():
    first, second = Nonlinear("exp(-k*x)", {"k": 1}), Nonlinear("a*(1 - exp(-k*x))", {"a": 2, "k": 1})
    assert linearise([first, second]).names == ("k", "a")
    expected = information(second)[0][::-1, ::-1] + np.diag([information(first).item(), 0])
    np.testing.assert_allclose(information([first, second])[0], expected)


def test_a_function_gives_regressors():
    assert linearise(lambda table: table.assign(square=table.x**2)).names == ("x", "square")
    np.testing.assert_array_equal(information(lambda table: np.vander(table.x, 2, True)), information("x"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Nonlinear("a*x", {"a": 1, "b": 2}), "does not use the parameter 'b'"),
        (lambda: Nonlinear("a*xx", {"a": 1}), "Did you mean 'x'"),
        (lambda: Nonlinear(lambda xx, a: a * xx, {"a": 1}), "Did you mean 'x'"),
        (lambda: Nonlinear("x", {"x": 1}), "both a parameter and a column"),
        (lambda: Nonlinear("a*log(x)", {"a": 1}), "'a' is -inf at row 0"),
        (lambda: Nonlinear(lambda x, a: a * np.log(x), {"a": 1}), "'a' is nan at row 0"),
        (lambda: Nonlinear(lambda x, a: a * math.log(x), {"a": 1}), "fails at its guess"),
        (lambda: Nonlinear("a*b*x", {"a": [1, 2], "b": [1, 2, 3]}), "3 draws"),
        (lambda: Nonlinear("a*x", [1]), "by name"),
        (lambda: GLM("x", "logit", [0, 1]), "Did you mean 'logistic'"),
        (lambda: GLM("x", "probit", [1]), "Intercept, x"),
        (lambda: GLM("x", "poisson", [0, 1000]), "at row 2"),
        (lambda: MultiResponse(["x", "x"], [[1, 2], [2, 1]]), "responses' covariance is not positive definite"),
        (lambda: [Nonlinear("a*x", {"a": 1}), Nonlinear("a", {"a": 2})], "share 'a'"),
        (lambda: lambda table: np.ones((2, 2)), "a row for each run"),
        (lambda: 3, "cannot be int"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        linearise(make())
