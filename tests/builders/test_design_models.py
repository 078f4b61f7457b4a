"""The design models as users extend them, and the ways in which solvers go wrong on them."""

import itertools

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest

import budgetdoe as bd
from budgetdoe import builders
from budgetdoe.solving import conic

RUNS = bd.grid(params=np.geomspace(1e7, 3e9, 6), tokens=np.geomspace(1e8, 3e11, 6))
FLOPS = (6 * RUNS.params * RUNS.tokens).to_numpy()
LAW = bd.Nonlinear("E + A/params**a + B/tokens**b", {"E": 1.69, "A": 406.4, "B": 410.7, "a": 0.34, "b": 0.28})
FORECAST = bd.IOptimal({"params": 7e9, "tokens": 1e12})
BIG = (RUNS.params > 1e9).to_numpy()
LEVELS = np.linspace(-1, 1, 5)
QUADRATIC = np.vander(LEVELS, 3)


def scaling_problem(criterion=FORECAST, *constraints):
    return bd.Problem(RUNS, LAW, criterion=criterion, constraints=constraints)


def enumerated(runs, allowed):
    designs = (np.bincount(picks, minlength=5) for picks in itertools.combinations_with_replacement(range(5), runs))
    return max(np.linalg.det((QUADRATIC.T * counts) @ QUADRATIC) for counts in designs if allowed(counts))


@pytest.mark.parametrize("criterion", ["A", "D", "E", "G", "I", FORECAST, bd.DOptimal(["a", "b"])])
def test_raw_flops_and_jacobians_on_clarabel(criterion):
    problem = scaling_problem(criterion, bd.Budget(FLOPS, 1e21), bd.RunCount(at_most=200))
    design = builders.cvxpy_model(problem).solve()
    assert design.status == "optimal"
    assert FLOPS @ design.counts <= 1e21
    assert design.value == pytest.approx(bd.solve(problem, integer=False).value, rel=3e-6)


def test_raw_polynomials():
    rows = np.vander(np.linspace(1000, 3000, 41), 5)
    coded = np.vander(np.linspace(-1, 1, 41), 5)
    raw, neat = (
        builders.cvxpy_model(bd.Problem(x, criterion="I", constraints=[bd.RunCount(1)])) for x in (rows, coded)
    )
    assert raw.solve().value == pytest.approx(neat.solve().value, rel=1e-6)


def test_users_flop_sized_rows_in_cvxpy():
    def extra(counts):
        return [FLOPS @ counts <= 1e21, (FLOPS * BIG) @ counts <= 0.2 * (FLOPS @ counts), counts <= 3]

    native = builders.cvxpy_model(scaling_problem(), extra).solve()
    share = bd.Quota(BIG, at_most=0.2, of=FLOPS, share=True)
    portable = bd.solve(scaling_problem(FORECAST, bd.Budget(FLOPS, 1e21), share, bd.MaxRepeats(3)), integer=False)
    assert native.status == "optimal"
    assert native.value == pytest.approx(portable.value, rel=2e-6)


@pytest.mark.parametrize(
    "extra",
    [
        lambda counts: cp.max(cp.multiply(FLOPS, counts)) <= 1e20,
        lambda counts: cp.norm(cp.multiply(FLOPS, counts), "inf") <= 1e20,
        lambda counts: cp.square(cp.multiply(FLOPS, counts)) <= 1e40,
    ],
)
def test_users_convex_constraints_in_their_own_units(extra):
    limits = bd.Budget(FLOPS, 1e21), bd.RunCount(at_most=100)
    native = builders.cvxpy_model(scaling_problem(FORECAST, *limits), extra).solve()
    portable = bd.solve(scaling_problem(FORECAST, *limits, bd.MaxRepeats(1e20 / FLOPS)), integer=False)
    assert native.value == pytest.approx(portable.value, rel=1e-5)
    assert 0.99999 <= native.efficiency_bound <= portable.value / native.value + 1e-6


def test_a_users_own_cvxpy_variable():
    peak = cp.Variable()
    problem = bd.Problem(QUADRATIC, criterion="D", constraints=[bd.RunCount(10)])
    design = builders.cvxpy_model(problem, lambda counts: [counts <= peak, peak <= 2]).solve()
    np.testing.assert_allclose(design.counts, 2, atol=1e-6)
    assert design.status == "optimal"


def test_the_cvxpy_problem_is_unsolved_and_solves_by_itself():
    built = builders.cvxpy_model(bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)]))
    assert built.problem.status is None
    assert sum(isinstance(constraint, cp.constraints.PSD) for constraint in built.problem.constraints) == 1
    built.problem.solve(solver="CLARABEL")
    np.testing.assert_allclose(built.counts.value, [2, 0, 4, 0, 2], atol=1e-3)


def test_one_target_and_one_budget_is_elfvings_lp(monkeypatch):
    calls, run = [], conic.run_cvxpy
    monkeypatch.setattr(conic, "run_cvxpy", lambda *given: calls.append((given[0].is_lp(), given[1])) or run(*given))
    built = builders.cvxpy_model(scaling_problem(FORECAST, bd.Budget(FLOPS, 1e21)))
    design = built.solve()
    assert calls == [(True, "HIGHS")]
    assert design.value == pytest.approx(bd.solve(design.problem, integer=False).value, rel=2e-6)
    np.testing.assert_allclose(built.counts.value, design.counts)


def test_a_bounded_variable_in_extra():
    """At most 3 runs anywhere, so the 4 that the centre would get spill over."""
    problem = bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)])
    design = builders.cvxpy_model(problem, lambda counts: counts <= cp.Variable(bounds=[2, 3])).solve()
    capped = bd.solve(bd.Problem(QUADRATIC, constraints=[bd.RunCount(8), bd.MaxRepeats(3)]), integer=False)
    assert (design.status, design.value) == ("optimal", pytest.approx(capped.value, rel=2e-6))


def test_a_binary_and_a_parameter_in_extra():
    """Only one end may be run, and the better choice is the better of the two problems."""
    left, most = cp.Variable(boolean=True), cp.Parameter(value=8)
    problem = bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)])
    design = builders.cvxpy_model(problem, lambda n: [n[0] <= most * left, n[4] <= most * (1 - left)]).solve()
    one_end = bd.solve(bd.Problem(QUADRATIC[:4], constraints=[bd.RunCount(8)]), integer=False)
    assert (design.status, design.value) == ("optimal", pytest.approx(one_end.value, rel=2e-6))


def test_a_huge_slack_limit_does_not_reach_the_solver():
    problem = bd.Problem(QUADRATIC, constraints=[bd.RunCount(8), bd.Budget(np.ones(5), 1e21)])
    design = builders.cvxpy_model(problem, lambda counts: [cp.sum(counts) <= np.inf]).solve()
    assert design.value == pytest.approx(1)


def test_a_loose_solver_neither_overspends_nor_gets_credit():
    problem = scaling_problem("D", bd.Budget(FLOPS, 1e21), bd.MaxRepeats(5))
    loose, best = bd.solve(problem, integer=False, solver="SCS"), bd.solve(problem, integer=False, gap=1e-9)
    assert FLOPS @ loose.counts <= 1e21
    assert loose.efficiency_bound <= np.exp((loose.value - best.value) / 5) + 1e-9


@pytest.mark.parametrize(
    ("extra", "error", "words"),
    [
        (lambda counts: [cp.max(counts) >= 3], bd.InputError, "not a convex"),
        (lambda counts: [np.ones(4) @ counts <= 1], bd.InputError, "5 counts"),
        (lambda counts: [counts <= 1], bd.Infeasible, r"extra\[0\]"),
        (lambda counts: [cp.norm(counts) <= 1], bd.Infeasible, "extra"),
    ],
)
def test_bad_extras(extra, error, words):
    with pytest.raises(error, match=words):
        builders.cvxpy_model(bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)]), extra).solve()


@pytest.mark.parametrize("build", [builders.cvxpy_model, builders.pyomo_model])
def test_rank_is_checked_before_any_solver(build):
    with pytest.raises(bd.NotEstimable, match="rank 2 of 3"):
        build(bd.Problem(QUADRATIC[[0, 4]], constraints=[bd.RunCount(8)]))


def test_users_flop_sized_rows_in_pyomo():
    cost = np.array([1, 2, 3, 4, 5]) * 1e21
    built = builders.pyomo_model(bd.Problem(QUADRATIC, criterion="D"))
    built.model.runs = pyo.Constraint(expr=sum(built.counts.values()) == 7)
    built.model.flops = pyo.Constraint(expr=sum(cost[i] * built.counts[i] for i in range(5)) <= 1.6e22)
    design = built.solve()
    assert np.exp(design.value) == pytest.approx(enumerated(7, lambda counts: cost @ counts <= 1.6e22))
    assert (design.status, design.usage["flops"].limit) == ("optimal", 1.6e22)
    assert [pyo.value(count) for count in built.counts.values()] == list(design.counts)


def test_users_own_pyomo_variables_and_a_second_solve():
    built = builders.pyomo_model(bd.Problem(QUADRATIC, criterion="D", constraints=[bd.RunCount(8)]))
    model = built.model
    model.left = pyo.Var(domain=pyo.Binary)
    model.either = pyo.Constraint(expr=built.counts[0] <= 8 * model.left)
    model.other = pyo.Constraint(expr=built.counts[4] <= 8 * (1 - model.left))
    design = built.solve()
    assert np.exp(design.value) == pytest.approx(enumerated(8, lambda counts: not counts[0] * counts[4]))
    assert (design.status, pyo.value(model.left)) == ("optimal", design.counts[0] > 0)

    model.either.deactivate()
    built.counts[2].fix(1)
    assert np.exp(built.solve().value) == pytest.approx(enumerated(8, lambda counts: counts[2] == 1))


def test_a_budget_through_a_users_own_variable():
    cost = np.array([1, 2, 3, 4, 5]) * 1e19
    built = builders.pyomo_model(bd.Problem(QUADRATIC, criterion="D"))
    built.model.spent = pyo.Var(bounds=(0, 2e20))
    built.model.bill = pyo.Constraint(expr=sum(cost[i] * built.counts[i] for i in range(5)) == built.model.spent)
    design = built.solve()
    assert design.value == pytest.approx(
        bd.solve(bd.Problem(QUADRATIC, criterion="D", constraints=[bd.Budget(cost, 2e20)])).value
    )
    assert pyo.value(built.model.spent) == pytest.approx(cost @ design.counts)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda model: model.add_component("pair", pyo.SOSConstraint(var=model.counts, sos=2)), "SOSConstraint"),
        (lambda model: model.add_component("goal", pyo.Objective(expr=model.counts[0])), "2 active objectives"),
        (lambda model: model.rules.rows.deactivate(), "would be lost"),
        (lambda model: model.criterion.rows.add(model.counts[0] <= 1), "would be lost"),
    ],
)
def test_nothing_on_a_pyomo_model_is_ignored(change, words):
    built = builders.pyomo_model(bd.Problem(QUADRATIC, criterion="D", constraints=[bd.RunCount(9)]))
    change(built.model)
    with pytest.raises(bd.InputError, match=words):
        built.solve()


def test_impossible_pyomo_rows_are_named():
    built = builders.pyomo_model(bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)]))
    built.model.many = pyo.Constraint(expr=built.counts[0] >= 9)
    with pytest.raises(bd.Infeasible, match="many"):
        built.solve()


@pytest.mark.parametrize("method", ["auto", "pyomo"])
@pytest.mark.parametrize("shortfall", [1e-7, 1e-9, 1e-11])
def test_a_solvers_tolerance_never_overspends(method, shortfall):
    cost, limit = np.full(5, np.pi * 1e18), 9 * np.pi * 1e18 * (1 - shortfall)
    design = bd.solve(
        bd.Problem(QUADRATIC, criterion="D", constraints=[bd.Budget(cost, limit)]), method=method, effort=0.1
    )
    assert design.counts.sum() == 8
    assert np.exp(design.value) == pytest.approx(72)


def test_rounding_in_a_budget_does_not_lose_a_run():
    problem = bd.Problem(QUADRATIC, criterion="D", constraints=[bd.Budget(np.full(5, 0.1), 0.3)])
    assert bd.solve(problem).counts.sum() == 3
