"""Each closed form against `solve` on a grid of candidates."""

import math

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd
from budgetdoe import classical

SMALLEST = 1e17
TARGETS = [None, SMALLEST, 1e23]


def solve(costs, target, *constraints, integer=True):
    table = pd.DataFrame({"cost": costs, "c": np.log(np.divide(costs, SMALLEST))})
    aim = [0, 1] if target is None else [1, math.log(target / SMALLEST)]
    return bd.solve(bd.Problem(table, "1 + c", criterion=bd.COptimal(aim), constraints=constraints), integer=integer)


def variance(design, target):
    return design.slope_variance if target is None else design.variance_at(target)


@pytest.mark.parametrize("target", TARGETS)
def test_under_a_cap(target):
    closed = classical.best_under_cap(1e20, 11, smallest=SMALLEST, target=target)
    assert solve(np.geomspace(SMALLEST, 1e20, 13), target, bd.RunCount(11)).value == pytest.approx(
        variance(closed, target)
    )


@pytest.mark.parametrize("target", TARGETS)
def test_under_a_sum_of_logs(target):
    c = np.arange(9.0)
    solved = solve(SMALLEST * np.exp(c), target, bd.RunCount(6), bd.LinearConstraint(c[None], 8, 8))
    assert solved.counts.tolist() == [5, 0, 0, 0, 0, 0, 0, 0, 1]
    assert solved.value == pytest.approx(variance(classical.best_under_log_sum(8, 6, smallest=SMALLEST), target))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("budget", "runs"), [(1e21, 10), (1e19, None)])
def test_under_a_sum_of_flops(budget, runs, target):
    closed = classical.best_under_sum(budget, runs, smallest=SMALLEST, target=target)
    costs = np.union1d(SMALLEST * np.geomspace(1, budget / SMALLEST, 15), closed.costs)
    solved = solve(costs, target, bd.Budget("cost", budget), *([bd.RunCount(runs)] if runs else []))
    assert solved.value == pytest.approx(variance(closed, target))


def test_the_lambert_law_is_the_relaxed_optimum():
    limit = classical.two_level_limit()
    solved = solve(SMALLEST * np.geomspace(1, 100, 1000), None, bd.Budget("cost", 1e21), integer=False)
    assert 1 / solved.value == pytest.approx(limit.precision_per_budget * 1e4, rel=1e-5)
    assert solved.counts.sum() == pytest.approx(limit.runs_per_budget * 1e4, rel=5e-3)


@pytest.mark.parametrize("integer", [True, False])
def test_unit_rows_on_a_circle(integer):
    angles = np.arange(12) * np.pi / 12
    problem = bd.Problem(np.column_stack([np.cos(angles), np.sin(angles)]), constraints=[bd.RunCount(5)])
    assert bd.solve(problem, integer=integer).value == pytest.approx(
        bd.Posterior(bd.tight_frame(5, 2)).expected_error().total, rel=1e-4
    )


@pytest.mark.parametrize("integer", [True, False])
def test_one_query_on_the_axes(integer):
    problem = bd.Problem(np.eye(2), criterion=bd.COptimal([3, 4]), constraints=[bd.RunCount(10)])
    closed = classical.query_design([3, 4], 10, axes=True, integer=integer)
    assert bd.solve(problem, integer=integer).counts == pytest.approx(closed.counts, rel=1e-3)
