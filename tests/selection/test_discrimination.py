import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import budgetdoe as bd
from budgetdoe import selection

FIVE = pd.DataFrame({"x": [-1, -0.5, 0, 0.5, 1]})


@pytest.mark.parametrize(
    ("rivals", "runs", "expected"),
    [(["x", "x + x**2"], 8, [2, 0, 4, 0, 2]), (["x + x**2 + x**3", "x + x**2"], 6, [1, 2, 0, 2, 1])],
)
def test_polynomials_are_told_apart_at_the_chebyshev_extrema(rivals, runs, expected):
    problem = selection.discrimination_problem(FIVE, rivals, constraints=[bd.RunCount(runs)])
    assert bd.solve(problem).counts.tolist() == expected


def test_completed_runs_count():
    done = {"x": [-1, -1, 1, 1]}
    problem = selection.discrimination_problem(FIVE, ["x", "x + x**2"], constraints=[bd.RunCount(2)], completed=done)
    assert bd.solve(problem).counts.tolist() == [0, 0, 2, 0, 0]


def lack_of_fit(counts, truth, regressors):
    root = np.sqrt(counts)
    return np.sum((root * (truth - regressors @ np.linalg.lstsq(regressors * root[:, None], truth * root)[0])) ** 2)


def test_nonlinear_rivals_under_a_budget_match_enumeration():
    x, cost = np.array([0.3, 0.8, 1.5, 3, 6]), np.array([1, 1, 2, 2, 3])
    rivals = [bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": 1}), bd.Nonlinear("a*(1-exp(-b*x))", {"a": 0.85, "b": 0.8})]
    first, second = x / (1 + x), 0.85 * (1 - np.exp(-0.8 * x))
    slopes = np.column_stack([first, first / (1 + x)]), np.column_stack([second, x * np.exp(-0.8 * x)])

    def score(counts):
        return lack_of_fit(counts, second, slopes[0]) * lack_of_fit(counts, first, slopes[1])

    best = max(score(counts) for counts in itertools.product(*map(range, 9 // cost + 1)) if cost @ counts <= 9)
    design = bd.solve(selection.discrimination_problem({"x": x}, rivals, constraints=[bd.Budget(cost, 9)]))
    assert_allclose([score(design.counts), np.exp(design.value)], best, rtol=1e-6)


def test_rivals_that_do_not_nest_are_each_tested_against_the_other():
    x = np.arange(1.0, 6)
    problem = selection.discrimination_problem({"x": x}, ["x", "log(x)"], constraints=[bd.RunCount(5)])
    line, curve, counts = np.vander(x, 2), np.vander(np.log(x), 2), np.array([1, 2, 1, 0, 1])
    expected = lack_of_fit(counts, np.log(x), line) * lack_of_fit(counts, x, curve)
    assert np.exp(bd.evaluate(problem, counts).value) == pytest.approx(expected)


def test_rivals_that_cannot_be_told_apart_are_refused():
    with pytest.raises(bd.NotEstimable, match="agree at every candidate"):
        selection.discrimination_problem({"x": [-1, 1]}, ["x", "x + x**2"])
    with pytest.raises(bd.InputError, match="one guess"):
        selection.discrimination_problem(FIVE, ["x", bd.Nonlinear("exp(a*x)", {"a": [1, 2]})])
