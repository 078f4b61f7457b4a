"""Nearly singular problems, and a matrix that changes under a design."""

import itertools
import math
from fractions import Fraction

import exact
import numpy as np
import pytest

import budgetdoe as bd
from budgetdoe.posterior import Span

YEARS = np.arange(2003, 2022)


def log_det(rows, precision=0):
    rows = exact.rational(rows)
    information = rows.T @ rows + exact.rational(np.eye(rows.shape[1])) * precision
    return math.log(math.prod(exact.eliminate(information, information[:, 0])[0].diagonal()))


def test_no_three_years_determine_the_cubic_at_a_fourth():
    rows = np.vander(YEARS, 4).astype(float)
    for chosen in itertools.combinations(range(0, len(YEARS), 2), 3):
        assert np.flatnonzero(Span(rows[list(chosen)]).determines(rows)).tolist() == list(chosen)


@pytest.mark.parametrize("criterion", ["D", "A", "I"])
def test_a_cubic_in_years_under_a_tight_budget(criterion):
    cost = [6.5, 8.9, 5.6, 6.5, 7.4, 1.8, 1.5, 1.3, 2, 3.3, 1.4, 6.4, 6.2, 5.1, 1.1, 5.7, 2.1, 1, 8.2]
    problem = bd.Problem(
        {"year": YEARS}, "year + year**2 + year**3", criterion=criterion, constraints=[bd.Budget(cost, 4.85)]
    )
    assert bd.solve(problem, effort=0.01).runs["year"].tolist() == [2010, 2013, 2017, 2020]


@pytest.mark.parametrize("sd", [10**6, 10**12])
@pytest.mark.parametrize(("levels", "runs"), [([-1, 1], 6), ([-1, -0.5, 0, 0.5, 1], 2)])
def test_a_very_weak_prior_still_counts(levels, runs, sd):
    rows = np.vander(levels, 3)
    design = bd.solve(
        bd.Problem(rows, criterion="D", prior=bd.Prior(sd=sd), constraints=[bd.RunCount(runs)]), effort=0.05
    )
    designs = itertools.combinations_with_replacement(range(len(rows)), runs)
    best = max(log_det(rows[list(chosen)], Fraction(1, sd**2)) for chosen in designs)
    assert design.value == pytest.approx(best, abs=1e-3)
    assert np.isfinite(design.covariance).all()


def test_a_design_keeps_its_runs_when_a_large_matrix_changes():
    rows = np.random.default_rng(0).normal(size=(700_000, 3))
    chosen = rows[:4].copy()
    design = bd.Design(bd.Problem(rows), 1 * (np.arange(len(rows)) < 4), 0.0, 0.0, "feasible", {})
    rows *= 2
    np.testing.assert_allclose(design.covariance, np.linalg.inv(chosen.T @ chosen))
    np.testing.assert_array_equal(design.runs.iloc[:, :3], chosen)
    with pytest.raises(bd.InputError, match="has changed"):
        bd.diagnose(design)
