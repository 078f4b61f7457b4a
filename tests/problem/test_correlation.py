import listing
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import budgetdoe as bd

TIMES = np.linspace(0, 1, 21)
LINE = np.vander(TIMES, 2, increasing=True)
AR1 = np.exp(-5 * np.abs(TIMES - TIMES[:, None]))


def gls(rows, covariance):
    return rows.T @ np.linalg.solve(covariance, rows)


@pytest.mark.parametrize(
    "declared",
    [
        {"candidates": LINE, "noise_covariance": AR1},
        {"candidates": {"t": TIMES}, "response": "t", "noise_covariance": bd.Kernel("t", 0.2)},
        {"candidates": {"t": TIMES}, "response": "t", "noise_covariance": lambda runs: AR1},
    ],
)
def test_a_line_under_autoregressive_errors(declared):
    design = bd.solve(bd.Problem(**declared, criterion="D", constraints=[bd.RunCount(5)]), effort=0.1)
    assert design.value == pytest.approx(0.546467, abs=1e-6)
    chosen = design.counts > 0
    np.testing.assert_allclose(design.covariance, np.linalg.inv(gls(LINE[chosen], AR1[chosen][:, chosen])))


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from("AD"))
def test_any_covariance_with_completed_runs_matches_enumeration(seed, criterion):
    random = np.random.default_rng(seed)
    rows, root, sd = random.normal(size=(8, 2)), random.normal(size=(8, 10)), random.uniform(0.5, 2, 8)
    covariance = root @ root.T * np.outer(sd, sd)
    options = {"completed": rows[7:], "noise_sd": sd, "noise_covariance": root @ root.T}
    design = bd.solve(bd.Problem(rows, criterion=criterion, constraints=[bd.RunCount(3)], **options), gap=1e-9)

    def information(chosen):
        return gls(rows[[*chosen, 7]], covariance[np.ix_([*chosen, 7], [*chosen, 7])])

    assert design.value == pytest.approx(listing.best(information, 7, 3, criterion, repeats=False))


def test_the_plain_models_agree_with_the_search():
    problem = bd.Problem(LINE[::3], criterion="A", constraints=[bd.RunCount(3)], noise_covariance=AR1[::3, ::3])
    assert bd.solve(problem, method="pyomo").value == pytest.approx(bd.solve(problem).value, rel=1e-4)
    assert bd.solve(problem, method="cvxpy").value == pytest.approx(bd.solve(problem, integer=False).value, rel=1e-5)


@pytest.mark.parametrize("repeats", [True, False])
def test_a_nugget_allows_repeats_and_completed_runs_anywhere(repeats):
    times = np.array([0, 0.3, 0.5, 0.6, 1])
    limits = [bd.RunCount(4)] + [bd.MaxRepeats(1)] * (not repeats)
    kernel = bd.Kernel("t", 0.3, "gaussian", nugget=0.6)
    problem = bd.Problem(
        {"t": times}, "t", criterion="D", constraints=limits, completed={"t": [0.9]}, noise_covariance=kernel
    )

    def information(chosen):
        at = np.append(times[chosen], 0.9)
        return gls(np.vander(at, 2), 0.4 * np.exp(-((at - at[:, None]) ** 2) / 0.18) + 0.6 * np.eye(5))

    assert bd.solve(problem, gap=1e-9).value == pytest.approx(listing.best(information, 5, 4, repeats=repeats))


def test_treatments_share_the_times_of_each_subject():
    table = bd.grid(subject=[1, 2], t=[0, 1], x=[-1, 1])
    problem = bd.Problem(table, "x", criterion="A", noise_covariance=bd.Kernel("t", 1, within="subject"))
    design = bd.solve(
        bd.Problem(table, "x", criterion="A", noise_covariance=problem.noise_covariance, constraints=bd.RunCount(4))
    )
    rho = np.exp(-1)
    assert design.covariance[1, 1] + design.covariance[0, 0] == pytest.approx((1 - rho) / 4 + (1 + rho) / 4)
    assert bd.evaluate(problem, [1, 1, 0, 0, 1, 0, 0, 1]).status == "infeasible"


def test_counts_keep_their_own_variance_and_tests_their_degrees_of_freedom():
    counts = bd.Problem({"t": TIMES}, bd.GLM("t", "poisson", [1, 2]), criterion="D", noise_covariance=AR1)
    expected = gls(LINE * np.exp((1 + 2 * TIMES) / 2)[:, None], AR1)
    assert bd.evaluate(counts, np.ones(21)).value == pytest.approx(np.linalg.slogdet(expected)[1])
    design = bd.evaluate(bd.Problem(LINE, noise_covariance=AR1), np.arange(21) % 3 == 0)
    np.testing.assert_allclose(bd.diagnose(design, criteria=()).terms.df, 7 - 2)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (np.triu(AR1), "noise_covariance is not symmetric"),
        (AR1 - np.eye(21) / 2, "noise_covariance is not positive"),
        (np.ones((21, 21)), "noise_covariance is not positive definite.*nugget"),
        (bd.Kernel("t", 0.5, "gaussian"), "noise_covariance is not positive definite.*nugget"),
        (AR1[1:, 1:], r"noise_covariance has shape \(20, 20\)"),
        (np.ones(21), "noise_covariance must be a matrix"),
        (bd.Kernel("time", 1), "unknown column 'time'"),
    ],
)
def test_a_bad_covariance_is_named(covariance, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Problem({"t": TIMES}, "t", noise_covariance=covariance)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: bd.Kernel("t", 0), "length must be positive"),
        (lambda: bd.Kernel("t", 1, "gausian"), "Did you mean 'gaussian'"),
        (lambda: bd.Kernel("t", 1, nugget=2), "from 0 to 1"),
        (lambda: bd.Problem(bd.grid(t=range(3000)), "t", noise_covariance=bd.Kernel("t", 1)), "3,000 sites"),
        (lambda: bd.Problem({"t": TIMES}, "t", noise_covariance=AR1, completed={"t": 2}), "Use a Kernel"),
        (lambda: bd.Problem({"t": TIMES}, "t", noise_covariance=AR1, completed={"t": [1, 1]}), "share a site"),
        (lambda: bd.Problem(bd.Region(t=(0, 1)), "t", noise_covariance=AR1), "Use a Kernel"),
        (lambda: bd.Problem({"t": TIMES}, "t", constraints=[bd.MinDistance("t", -1)]), "distance must be positive"),
    ],
)
def test_bad_input_is_named(declare, message):
    with pytest.raises(bd.InputError, match=message):
        declare()


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_a_least_distance_allows_exactly_the_designs_that_keep_it(seed, columns):
    random = np.random.default_rng(seed)
    points, distance = random.integers(0, 6, (12, columns)) / 10, random.integers(1, 4) / 10
    table = pd.DataFrame(points, columns=list("xyz")[:columns])
    rules = bd.Problem(table, "1", constraints=[bd.MinDistance(list(table), distance)]).constraint_set
    for size in random.integers(2, 6, 60):
        chosen = random.integers(0, 12, size)
        assert bool(rules.broken(np.bincount(chosen, minlength=12))) == (pdist(points[chosen]).min() < distance - 1e-9)


def test_a_least_distance_with_correlated_errors_matches_enumeration():
    limits = [bd.RunCount(4), bd.MinDistance("t", 0.25)]
    problem = bd.Problem(
        {"t": TIMES[:17]}, "t", criterion="D", constraints=limits, noise_covariance=bd.Kernel("t", 0.2)
    )
    expected = listing.best(
        lambda chosen: gls(LINE[chosen], AR1[np.ix_(chosen, chosen)]),
        17,
        4,
        allowed=lambda chosen: min(np.diff(chosen)) >= 5,
    )
    assert bd.solve(problem).value == pytest.approx(expected)


def test_only_runs_within_one_subject_keep_apart():
    problem = bd.Problem(bd.grid(subject=[1, 2], t=[0, 1]), "1", constraints=[bd.MinDistance("t", 2, within="subject")])
    assert [bool(problem.constraint_set.broken(np.array(counts))) for counts in ([1, 0, 1, 0], [1, 1, 0, 0])] == [0, 1]
