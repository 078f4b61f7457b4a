import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import budgetdoe as bd
from budgetdoe.classical import LineDesign, best_under_cap, best_under_log_sum, best_under_sum

E = math.e


def levels(design):
    return design.counts.tolist(), pytest.approx(design.costs.tolist())


@given(st.lists(st.integers(0, 40), min_size=2, max_size=12).filter(lambda c: len(set(c)) > 1), st.floats(0, 50))
def test_the_variances_are_the_posteriors(c, target):
    design = LineDesign(1e17 * np.exp(c), smallest=1e17)
    posterior = bd.Posterior(np.column_stack([np.ones(len(c)), c]))
    expected = posterior.covariance[[0, 0, 1], [0, 1, 1]]
    assert (design.intercept_variance, design.covariance, design.slope_variance) == pytest.approx(expected)
    assert design.variance_at(1e17 * E**target) == pytest.approx(posterior.predict([1, target]).sd[0] ** 2)


def test_the_variance_at_a_target_needs_the_covariance():
    design = LineDesign([1, E**3], 5)
    assert design.variance_at(E**6) == pytest.approx(1.0)
    assert design.intercept_variance + 6**2 * design.slope_variance == pytest.approx(1.8)  # as published


def test_one_level_determines_only_its_own_height():
    design = LineDesign([7.0] * 3)
    assert (design.variance_at(7), design.variance_at(8), design.slope_variance) == (1 / 3, math.inf, math.inf)


def test_under_a_cap():
    assert levels(best_under_cap(E**3, 10)) == ([5, 5], [1, E**3])
    assert levels(best_under_cap(E**3, 10, target=1)) == ([10], [1])
    assert best_under_cap(E**3, 10, target=1).intercept_variance == 0.1
    assert levels(best_under_cap(E**3, 12, target=E**6)) == ([4, 8], [1, E**3])  # a share of 6 / (12 − 3)
    assert levels(best_under_cap(1e19, 12, smallest=1e17, target=1e21)) == ([4, 8], [1e17, 1e19])


@pytest.mark.parametrize("runs", [2, 3, 5, 6])
@pytest.mark.parametrize("target", [None, 0, 2, 4.1, 5, 30])
def test_no_design_under_a_cap_does_better(runs, target):
    def score(design):
        return design.slope_variance if target is None else design.variance_at(E**target)

    everything = [LineDesign(np.exp(c)) for c in itertools.combinations_with_replacement(range(5), runs)]
    best = best_under_cap(E**4, runs, target=None if target is None else E**target)
    assert score(best) == pytest.approx(min(map(score, everything)))


def test_under_a_sum_of_logs_one_big_run_is_best_for_everything():
    best = best_under_log_sum(8, 4)
    everything = [LineDesign(np.exp(c)) for c in itertools.combinations_with_replacement(range(9), 4) if sum(c) == 8]
    assert levels(best) == ([3, 1], [1, E**8])
    for score in (lambda d: d.slope_variance, lambda d: d.intercept_variance, lambda d: d.variance_at(E**12)):
        assert score(best) == pytest.approx(min(map(score, everything)))
        assert np.diff([score(best_under_log_sum(8, runs)) for runs in range(2, 30)]).max() < 0


def test_under_a_sum_of_flops():
    slope = best_under_sum(4.8e20, smallest=1e17)
    assert slope.counts.tolist() == [1336 - 291, 291]
    assert slope.costs @ slope.counts <= 4.8e20
    assert levels(best_under_sum(1e21, smallest=1e17, target=1e17)) == ([10_000], [1e17])
    assert levels(best_under_sum(1e21, 10, smallest=1e17, target=1e19)) == ([10], [1e19])


@pytest.mark.parametrize(
    ("budget", "target"), [(9, 1000), (40, 1000), (24, 5), (45, 10), (49, 10), (480, 100), (7, 1.5)]
)
def test_no_free_costs_forecast_better(budget, target):
    def variance(c):
        return LineDesign(np.exp(c)).variance_at(target)

    limit = {"type": "ineq", "fun": lambda c: 1 - np.exp(c).sum() / budget}
    starts = np.random.default_rng(0).uniform(0, math.log(budget / 5), (6, 5))
    found = [minimize(variance, c, bounds=[(0, math.log(budget))] * 5, constraints=limit, tol=1e-10) for c in starts]
    best = best_under_sum(budget, 5, target=target)
    assert best.costs @ best.counts <= budget
    assert best.variance_at(target) == pytest.approx(min(result.fun for result in found if result.success), rel=1e-6)


def test_a_budget_just_short_of_every_run_at_the_target_lifts_the_small_run():
    best = best_under_sum(99, 10, target=10)
    assert best.counts.tolist() == [1, 9]
    assert best.costs == pytest.approx([5.972, 10.336], abs=1e-3)
    assert 1 / best.variance_at(10) > 1.028 * bd.two_level_design(99, 10, target=10).precision


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LineDesign([]), "no runs"),
        (lambda: LineDesign([0, 1]), "positive"),
        (lambda: best_under_cap(1e16, 4, smallest=1e17), "largest must be above 1e\\+17"),
        (lambda: best_under_cap(10, 4.5), "whole number"),
        (lambda: best_under_log_sum(1e21, 4), "logarithms"),
        (lambda: best_under_sum(1e21, smallest=1e17, target=50), "target must be at least 1e\\+17"),
        (lambda: best_under_sum(3, 4, target=1), "Raise the budget"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bd.BudgetDoeError, match=message):
        call()
