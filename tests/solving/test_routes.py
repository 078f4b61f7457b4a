"""Every route against enumeration, and the promises that `solve` and `evaluate` make."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import LINEAR, branching_case, check_relaxed, check_whole, random_case, solve_without_walks
from threadpoolctl import threadpool_info, threadpool_limits

import budgetdoe as bd
from budgetdoe import builders
from budgetdoe.accelerators.branching import Branching

SEEDS = st.integers(0, 10**6)
ROUTES = [{}, {"method": "pyomo"}, {"integer": False}, {"integer": False, "method": "cvxpy"}]


def gaussian(count, size, seed=0):
    return np.random.default_rng(seed).normal(size=(count, size))


@settings(max_examples=60)
@given(SEEDS)
def test_whole_runs_match_enumeration(seed):
    check_whole(random_case(seed), bd.solve)


@settings(max_examples=40)
@given(SEEDS)
def test_the_pyomo_model_matches_enumeration(seed):
    check_whole(random_case(seed), lambda problem: builders.pyomo_model(problem).solve())


@settings(max_examples=60)
@given(SEEDS)
def test_relaxed_routes_agree(seed):
    check_relaxed(random_case(seed, LINEAR))


def test_provers_find_the_optimum_without_the_exchange(monkeypatch):
    """The exchange usually has the answer first, which would hide a prover that wrongly prunes."""
    children, branched = Branching._children, set()

    def watched(branching, node):
        if len(found := children(branching, node)) == 2:
            branched.add(seed)
        return found

    monkeypatch.setattr(Branching, "_children", watched)
    for seed in range(20):
        check_whole(branching_case(seed), solve_without_walks)
    assert len(branched) >= 16


@pytest.mark.parametrize("seed", range(8))
def test_every_prover_finds_the_optimum_on_any_constraints(seed):
    check_whole(random_case(seed), solve_without_walks)


@settings(max_examples=8)
@given(SEEDS, st.sampled_from(["D", "I", "G"]), st.sampled_from(ROUTES))
def test_a_change_of_units_changes_nothing(seed, criterion, route):
    random = np.random.default_rng(seed)
    rows, cost = gaussian(7, 3, seed), random.uniform(1, 3, 7)
    units, money = 10.0 ** random.integers(-9, 10, 3), 10.0 ** random.integers(-12, 22)
    plain = bd.Problem(rows, criterion=criterion, constraints=[bd.Budget(cost, 12)])
    scaled = bd.Problem(
        rows * units, criterion=criterion, constraints=[bd.Budget(cost * money, 12 * money)], noise_sd=7
    )
    first, second = bd.solve(plain, **route), bd.solve(scaled, **route)
    assert bd.evaluate(plain, second.counts).value == pytest.approx(first.value, rel=2e-6, abs=1e-5)
    assert second.status == "optimal"


@pytest.mark.parametrize("route", ROUTES)
def test_a_users_constraint_works_on_every_route(route):
    def balanced(runs):
        for level in runs.table["site"].unique():
            yield runs.total("cost", where=runs.table["site"] == level) <= 0.6 * runs.total("cost")

    table = bd.grid(site=["near", "far"], x=[-1, 0, 1]).assign(cost=[1, 1, 1, 3, 3, 3])
    problem = bd.Problem(table, "x + I(x**2)", constraints=[bd.Budget("cost", 15), balanced])
    design = bd.solve(problem, **route)
    assert design.counts[:3].sum() == pytest.approx(9)
    assert design.counts[3:].sum() == pytest.approx(2)


@pytest.mark.parametrize("criterion", ["A", "D", "E", "G", bd.COptimal(np.ones(5)), bd.DOptimal([0, 1])])
def test_the_working_set_reaches_the_plain_models_value(criterion):
    random = np.random.default_rng(2)
    limits = [bd.RunCount(30), bd.Budget(random.uniform(1, 9, 700), 120), bd.MaxRepeats(2)]
    limits.append(bd.Quota(np.arange(700) < 50, at_least=6))
    problem = bd.Problem(gaussian(700, 5), criterion=criterion, constraints=limits)
    tuned, plain = (bd.solve(problem, integer=False, method=method) for method in ("auto", "cvxpy"))
    assert tuned.status == plain.status == "optimal"
    assert tuned.value == pytest.approx(plain.value, rel=2e-6)


def test_the_bound_agrees_with_the_equivalence_theorem():
    rows = gaussian(20_000, 6)
    design = bd.solve(bd.Problem(rows, criterion="D", constraints=[bd.RunCount(1)]), integer=False)
    variances = ((rows @ design.covariance) * rows).sum(axis=1)
    assert 6 / variances.max() >= 1 - 1e-6


@pytest.mark.parametrize("method", ["auto", "cvxpy"])
@pytest.mark.parametrize("criterion", ["A", "D", "E"])
def test_gain_is_what_one_more_unit_buys(criterion, method):
    cost = np.random.default_rng(1).uniform(1e18, 9e18, 40)

    def solved(runs, flops):
        limits = [bd.RunCount(at_most=runs), bd.Budget(cost, flops, name="flops"), bd.MaxRepeats(3)]
        return bd.solve(
            bd.Problem(gaussian(40, 3), criterion=criterion, constraints=limits), integer=False, method=method, gap=1e-8
        )

    usage = solved(20, 7e19).usage
    assert usage["runs"].gain == pytest.approx(
        (solved(20.01, 7e19).value - solved(19.99, 7e19).value) / 0.02, rel=0.02, abs=1e-8
    )
    assert usage["flops"].gain * 2e16 == pytest.approx(
        solved(20, 7.001e19).value - solved(20, 6.999e19).value, rel=0.02
    )


def test_a_limit_of_zero_claims_no_gain():
    limits = [bd.RunCount(8), bd.Quota("x == 1", at_most=0, name="top")]
    design = bd.solve(bd.Problem({"x": [-1, 0, 1]}, "x", criterion="A", constraints=limits), integer=False)
    assert design.usage["top"].gain is None
    assert design.usage["runs"].gain == pytest.approx(-design.value / 8)


def test_a_solve_uses_one_thread_and_gives_the_others_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    problem, during = bd.Problem(gaussian(30, 3), constraints=[bd.RunCount(5)]), set()
    bd.solve(problem)
    with threadpool_limits(2):
        before = threads()
        bd.solve(problem, progress=lambda _: during.update(threads()))
        assert (1 in during, threads()) == (True, before)


def test_a_million_runs_come_from_rounding():
    design = bd.solve(bd.Problem(gaussian(500, 6), constraints=[bd.RunCount(10**6)]))
    assert (design.counts.sum(), design.status) == (10**6, "optimal")


def test_a_large_matrix_is_neither_copied_nor_allowed_to_change():
    rows = gaussian(300_000, 10)
    bd.solve(bd.Problem(rows[:50], constraints=[bd.RunCount(1)]), integer=False)
    tracemalloc.start()
    problem = bd.Problem(rows, constraints=[bd.RunCount(1)])
    assert bd.solve(problem, integer=False).status == "optimal"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * rows.nbytes
    rows[[0, 1]] = rows[[1, 0]]
    with pytest.raises(bd.InputError, match="has changed"):
        bd.solve(problem)


@pytest.mark.parametrize("method", ["auto", "pyomo"])
def test_ctrl_c_returns_the_best_design_so_far(method):
    seen = []

    def interrupt(progress):
        seen.append(progress)
        if len(seen) == 2:
            raise KeyboardInterrupt

    problem = bd.Problem(gaussian(400, 12), constraints=[bd.RunCount(16)])
    design = bd.solve(problem, method=method, time_limit=60, progress=interrupt)
    assert (design.status, design.counts.sum()) == ("feasible", 16)
    assert 0 < design.efficiency_bound < 1
    assert seen[-1].value == pytest.approx(design.value)


def test_a_tiny_time_limit_still_gives_a_design():
    design = bd.solve(bd.Problem(gaussian(400, 12), constraints=[bd.RunCount(16)]), time_limit=1e-4)
    assert design.counts.sum() == 16


def test_evaluate_scores_and_names_what_is_broken():
    problem = bd.Problem({"x": [-1, 0, 1]}, "x", criterion="D", constraints=[bd.RunCount(6), bd.MaxRepeats(3)])
    even, best, greedy = (bd.evaluate(problem, counts) for counts in ([2, 2, 2], [3, 0, 3], [4, 0, 4]))
    assert (even.status, even.efficiency_bound) == ("feasible", pytest.approx(np.sqrt(24 / 36)))
    assert best.status == "optimal"
    assert (greedy.status, greedy.violations) == ("infeasible", ("runs", "MaxRepeats"))
    assert greedy.value == pytest.approx(np.log(64))
    free = bd.evaluate(replace(problem, constraints=[]), [2, 2, 2])
    assert free.efficiency_bound == pytest.approx(even.efficiency_bound)
    assert "as many runs" in free.scope


def test_evaluate_scores_a_design_under_impossible_constraints():
    problem = bd.Problem({"x": [-1, 0, 1]}, "x", criterion="A", constraints=[bd.RunCount(6), bd.MaxRepeats(1)])
    design = bd.evaluate(problem, [1, 1, 1])
    assert (design.violations, design.value) == (("runs",), pytest.approx(1 / 3 + 1 / 2))


def test_evaluate_scores_a_design_that_uses_forbidden_candidates():
    problem = bd.Problem(
        {"x": [-1, 0, 1]}, "x + x**2", criterion="A", constraints=[bd.RunCount(8), bd.MaxRepeats([9, 0, 9])]
    )
    design = bd.evaluate(problem, [2, 4, 2])
    assert (design.violations, design.value) == (("MaxRepeats",), pytest.approx(1))


def test_a_design_prints_its_runs_and_keeps_text_as_text():
    table = {"x": [-1.0, 1.0], "count": [7, 8], "note": ["<b>low</b>", "high"]}
    design = bd.solve(bd.Problem(table, "x", constraints=[bd.RunCount(4)]))
    assert design.runs.to_dict("list") == {**table, "run_count": [2, 2]}
    assert "Optimal design: 4 runs at 2 of 2 candidates" in str(design)
    assert "&lt;b&gt;low" in design._repr_html_()


def test_a_line_on_a_fine_grid_of_costs_is_proved():
    best = bd.two_level_design(12, 10)
    costs = np.unique([*np.geomspace(1, 12, 200), best.big_cost])
    rows = np.log(costs)[:, None] ** [0, 1]
    design = bd.solve(
        bd.Problem(rows, criterion=bd.COptimal([0, 1]), constraints=[bd.RunCount(10), bd.Budget(costs, 12)])
    )
    assert design.value == pytest.approx(1 / best.precision)
    assert design.efficiency_bound > 0.999
