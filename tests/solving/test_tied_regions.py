"""A least distance and correlated errors on continuous ranges, and sets too many to list."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist

import budgetdoe as bd

RANGE = bd.Region(t=(0, 1))


def solved(region, response, runs, *constraints, effort=0.3, **options):
    problem = bd.Problem(region, response, criterion="D", constraints=[bd.RunCount(runs), *constraints], **options)
    return bd.solve(problem, effort=effort)


def test_runs_crowd_the_ends_of_a_line_at_exactly_the_least_distance():
    design = solved(RANGE, "t", 6, bd.MinDistance("t", 0.107))
    np.testing.assert_allclose(design.runs["t"], [0, 0.107, 0.214, 0.786, 0.893, 1], atol=1e-6)
    assert list(design.usage) == ["runs", "MinDistance"]
    assert pdist(bd.run_sheet(design, round_to=0.001)[["t"]]).min() >= 0.107 - 1e-9


def test_runs_that_only_just_fit_are_found_and_those_that_cannot_are_refused():
    assert pdist(solved(RANGE, "t", 10, bd.MinDistance("t", 0.111)).runs[["t"]]).min() >= 0.111 - 1e-9
    with pytest.raises(bd.Infeasible, match="MinDistance"):
        solved(RANGE, "t", 4, bd.MinDistance("t", 0.35))


@pytest.mark.parametrize("done", [[], [0.31]])
def test_correlated_errors_reach_the_optimum_of_a_direct_search(done):
    def loss(inner):
        times = np.concatenate([[0, 1], inner, done])
        rows = np.vander(times, 2)
        return -np.linalg.slogdet(rows.T @ np.linalg.solve(np.exp(-5 * np.abs(times - times[:, None])), rows))[1]

    starts = np.random.default_rng(0).random((8, 3))
    best = min(minimize(loss, start, bounds=[(0.01, 0.99)] * 3).fun for start in starts)
    design = solved(RANGE, "t", 5, noise_covariance=bd.Kernel("t", 0.2), completed={"t": done})
    assert design.value == pytest.approx(-best, abs=1e-6)


def test_a_budget_holds_beside_a_distance_in_two_factors():
    region = bd.Region(x=(0, 1), z=(0, 2), derived={"cost": "1 + x"})
    runs = solved(region, "x + z", 5, bd.MinDistance(["x", "z"], [0.3, 0.6]), bd.Budget("cost", 6.5)).runs
    assert runs["cost"].sum() == pytest.approx(6.5)
    assert pdist(runs[["x", "z"]] / [0.3, 0.6]).min() >= 1 - 1e-9


def test_the_warfarin_schedule_beats_that_of_popeds_line_search():
    oral = bd.Nonlinear("70*ka/(v*ka - cl) * (exp(-cl/v*t) - exp(-ka*t))", {"cl": 0.15, "v": 8, "ka": 1})
    group = bd.Population(oral, {"cl": 0.07, "v": 0.02, "ka": 0.6}, additive=0.25, proportional=0.01, subjects=32)
    assert solved(bd.Sets(8, t=(0.01, 120)), group, 1).value > 56.693
