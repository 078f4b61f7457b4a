"""`solve_model` against enumeration, closed forms and the same problem stated without a host."""

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction
from random_hosts import CvxpyHost, PyomoHost, check_solve_model, total

import budgetdoe as bd
from budgetdoe import builders
from budgetdoe.backends import pyomo_solvers

QUADRATIC = np.vander(np.linspace(-1, 1, 5), 3, increasing=True)
ROWS = np.random.default_rng(0).normal(size=(12, 3))
FLOPS = 10 ** np.random.default_rng(1).uniform(17, 21, 12)


def hosted(problem, **options):
    model = pyo.ConcreteModel()
    model.trial = builders.pyomo_part(problem, **options)
    model.goal = pyo.Objective(expr=model.trial.variance)
    return model, list(model.trial.counts.values())


def relaxed_variance(rows, criterion, *limits):
    value = bd.solve(bd.Problem(rows, criterion=criterion, constraints=limits), integer=False, gap=1e-8).value
    return np.exp(-value / rows.shape[1]) if criterion == "D" else value


@pytest.mark.parametrize("library", [CvxpyHost, PyomoHost])
@pytest.mark.parametrize("seed", [*range(12), 86, 88])
def test_random_hosts_match_enumeration(seed, library):
    pytest.importorskip("pyscipopt")
    check_solve_model(seed, library)


@pytest.mark.parametrize("criterion", "ADEG")
def test_only_the_objective_limits_the_runs(criterion):
    """With nothing known, the variance is inverse to the budget. So cost + wv is least where the two are equal."""
    part, variance = (
        builders.cvxpy_part(bd.Problem(ROWS, criterion=criterion)),
        relaxed_variance(ROWS, criterion, bd.Budget(FLOPS, 1e21)),
    )
    cheapest = builders.solve_model(
        cp.Problem(cp.Minimize(FLOPS @ part.counts), [*part.constraints, part.variance <= variance])
    )
    assert (cheapest.status, cheapest.objective) == ("optimal", pytest.approx(1e21, rel=2e-6))
    assert cheapest.bound <= 1e21 * (1 + 1e-8)
    assert part.variance.value <= variance * (1 + 1e-7)
    both = builders.solve_model(
        cp.Problem(cp.Maximize(-FLOPS @ part.counts - 1e21 / variance * part.variance), part.constraints)
    )
    assert both.objective == pytest.approx(-2e21, rel=2e-6)
    assert both.bound >= -2e21 * (1 + 1e-8)


def test_two_relaxed_designs_share_a_budget_in_flops():
    """Each takes a share in proportion to the root of its variance at a unit budget."""
    both = [ROWS, ROWS[:, 1:] / 4]
    parts = [builders.cvxpy_part(bd.Problem(rows)) for rows in both]
    spent = sum(FLOPS @ part.counts for part in parts)
    model = cp.Problem(
        cp.Minimize(parts[1].variance + parts[0].variance),
        [spent <= 4e21, *parts[1].constraints, *parts[0].constraints],
    )
    result = builders.solve_model(model)
    best = sum(relaxed_variance(rows, "A", bd.Budget(FLOPS, 4e21)) ** 0.5 for rows in both) ** 2
    assert result.bound <= best * (1 + 1e-8) <= result.objective * (1 + 2e-8) <= best * (1 + 2e-6)
    assert spent.value <= 4e21
    assert [len(design.problem.parameters) for design in result.designs] == [3, 2]


@pytest.mark.parametrize(
    "limit",
    [
        lambda n: cp.log_sum_exp(n) <= 4,
        lambda n: cp.lambda_max(cp.diag(n) + np.ones((5, 5))) <= 8,
        lambda n: cp.sum(cp.power(n, 1.5, approx=False)) <= 12,
        lambda n: cp.sum_squares(n) + cp.norm1(n) <= 30,
    ],
)
@pytest.mark.parametrize("integer", [False, True])
def test_cones_of_every_kind_hold_and_alone_limit_the_runs(limit, integer):
    counts = cp.Variable(5, integer=integer)
    part = builders.cvxpy_part(bd.Problem(QUADRATIC), counts)
    result = builders.solve_model(model := cp.Problem(cp.Minimize(part.variance), [*part.constraints, limit(counts)]))
    if integer:
        every = np.stack(np.meshgrid(*[range(6)] * 5), -1).reshape(-1, 5)
        every = every[(every > 0).sum(axis=1) >= 3]
        variances = np.trace(np.linalg.inv(np.einsum("di,ij,ik->djk", every, QUADRATIC, QUADRATIC)), axis1=1, axis2=2)
        best = next(variances[i] for i in variances.argsort() if limit(cp.Constant(every[i])).value())
    else:
        best = model.solve(cp.CLARABEL)
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=1e-5))


@pytest.mark.parametrize(
    "goal",
    [
        lambda part: 10 * part.variance + cp.sum_squares(part.counts - 2),
        lambda part: part.variance - cp.log(25 - cp.sum(part.counts)),
        lambda part: 1000 * part.variance + cp.sum(cp.huber(part.counts - 5, 2)),
        lambda part: cp.sum(part.counts) / 4 - cp.log_det(part.information),
    ],
)
def test_a_nonlinear_objective_is_scored_as_written(goal):
    part = builders.cvxpy_part(bd.Problem(QUADRATIC))
    model = cp.Problem(cp.Minimize(goal(part)), [*part.constraints, part.variance <= 5])
    best, result = model.solve(cp.CLARABEL), builders.solve_model(model, gap=1e-5)
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=1e-5, abs=1e-6))
    assert result.bound <= best + 1e-6 * abs(best)


@pytest.mark.parametrize("unit", [1e-12, 1e20])
def test_a_nonlinear_pyomo_objective_in_any_unit(unit):
    """The best variances of three, four and five runs are 3, 2 and 5/3."""
    pytest.importorskip("pyscipopt")
    model, counts = hosted(bd.Problem(QUADRATIC, constraints=[bd.RunCount(at_most=9)]))
    model.goal.set_value(unit * sum(counts) ** 2 + 10 * unit * model.trial.variance)
    assert builders.solve_model(model).objective == pytest.approx(unit * (16 + 10 * 2))


def test_a_big_m_does_not_loosen_a_limit_on_the_variance():
    """Eight runs have a variance of 1, which is not below 0.99."""
    model, counts = hosted(bd.Problem(QUADRATIC, constraints=[bd.RunCount(at_most=20)]))
    model.trial.variance.setub(1e7)
    model.fine = pyo.Var(bounds=(0, 100))
    model.either = Disjunction(expr=[[model.trial.variance <= 0.99], [model.fine >= 50]])
    model.goal.set_value(sum(counts) + model.fine)
    assert builders.solve_model(model).objective == 9


def test_a_fractional_part_leaves_integer_counts_whole():
    counts = cp.Variable(5, integer=True)
    part = builders.cvxpy_part(bd.Problem(QUADRATIC, constraints=[bd.RunCount(5)]), counts, integer=False)
    assert builders.solve_model(cp.Problem(cp.Minimize(part.variance), part.constraints)).objective == pytest.approx(
        5 / 3
    )


def test_counts_as_spending_in_flops():
    spent = cp.Variable(5, nonneg=True)
    part = builders.cvxpy_part(bd.Problem(QUADRATIC), spent / 1e20)
    result = builders.solve_model(cp.Problem(cp.Minimize(cp.sum(spent)), [*part.constraints, part.variance <= 1]))
    assert result.objective == pytest.approx(8e20, rel=2e-6)


def test_a_convex_objective_of_several_variances():
    parts = [builders.cvxpy_part(bd.Problem(rows)) for rows in (QUADRATIC, 2 * QUADRATIC)]
    limits = [*parts[0].constraints, *parts[1].constraints, sum(cp.sum(part.counts) for part in parts) <= 10]
    result = builders.solve_model(cp.Problem(cp.Minimize(cp.maximum(*(part.variance for part in parts))), limits))
    assert (result.status, result.objective) == ("optimal", pytest.approx(8 / 8, rel=2e-6))


@pytest.mark.parametrize("integer", [False, True])
def test_sites_with_native_binaries_equal_set_up_costs(integer):
    site, cost = np.arange(12) // 3, np.array([2.0, 3, 2, 4, 3, 2, 5, 2, 3, 3, 2, 4])
    model, counts = hosted(bd.Problem(ROWS), integer=integer)
    model.open = pyo.Var(range(4), domain=pyo.Binary)
    model.budget = pyo.Constraint(expr=total(cost, counts) + 8 * sum(model.open.values()) <= 40)
    model.link = pyo.Constraint(range(4), rule=lambda _, s: total(site == s, counts) <= 20 * model.open[s])
    result = builders.solve_model(model)
    if integer:
        table = bd.grid(row=range(12)).assign(site=site)
        limits = [bd.Budget(cost, 40, setup=8, per="site")]
        best = bd.solve(bd.Problem(table, lambda runs: ROWS[runs.row], criterion="A", constraints=limits)).value
    else:
        subsets = [np.isin(site, np.flatnonzero([k >> s & 1 for s in range(4)])) for k in range(1, 16)]
        best = min(relaxed_variance(ROWS[on], "A", bd.Budget(cost[on], 40 - 8 * on.sum() / 3)) for on in subsets)
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=1e-4))


def test_a_schedule_equals_candidates_for_each_day():
    hours, days = np.random.default_rng(2).integers(2, 7, 12), np.array([7, 9, 11])
    by_day = cp.Variable((12, 3), integer=True)
    part = builders.cvxpy_part(bd.Problem(ROWS, constraints=[bd.MaxRepeats(2)]), cp.sum(by_day, axis=1))
    result = builders.solve_model(
        cp.Problem(cp.Minimize(part.variance), [*part.constraints, by_day >= 0, hours @ by_day <= days])
    )
    limits = [
        bd.LinearConstraint(np.kron(np.eye(3), hours), None, days),
        bd.LinearConstraint(np.tile(np.eye(12), 3), 0, 2),
    ]
    assert result.objective == pytest.approx(
        bd.solve(bd.Problem(np.tile(ROWS, (3, 1)), constraints=limits)).value, rel=1e-4
    )
    assert (hours @ by_day.value <= days).all()
    np.testing.assert_array_equal(result.designs[0].counts, by_day.value.sum(axis=1))


def test_logic_is_honoured_and_its_variables_keep_the_answer():
    model, counts = hosted(bd.Problem(QUADRATIC))
    model.runs = pyo.Constraint(expr=sum(counts) <= 8)
    model.either = Disjunction(expr=[[counts[0] == 0], [counts[2] <= 1]])
    model.wet = pyo.BooleanVar()
    model.same = pyo.LogicalConstraint(expr=model.wet.equivalent_to(model.either.disjuncts[1].indicator_var))
    model.rain = pyo.LogicalConstraint(expr=model.wet)
    limits = [bd.RunCount(8), bd.MaxRepeats([8, 8, 1, 8, 8])]
    assert builders.solve_model(model).objective == pytest.approx(
        bd.solve(bd.Problem(QUADRATIC, constraints=limits)).value
    )
    assert [each.indicator_var.value for each in model.either.disjuncts] == [False, True]
    assert model.wet.value is True
    assert model.either.active


def test_least_cost_with_batches_and_no_limit():
    model, counts = hosted(bd.Problem(QUADRATIC, constraints=[bd.MinBatch(5)]))
    model.trial.variance.setub(0.6)
    model.goal.set_value(sum(counts))
    assert builders.solve_model(model).objective == 15  # (5, 0, 5, 0, 5) has a variance of exactly 0.6


def test_blocks_for_lines_share_a_budget():
    pytest.importorskip("pyscipopt")
    model = pyo.ConcreteModel()
    model.first, model.second = (builders.two_level_part(200, 6) for _ in range(2))
    model.budget = pyo.Constraint(expr=model.first.spent + model.second.spent <= 200)
    model.goal = pyo.Objective(expr=model.first.variance + model.second.variance)
    result = builders.solve_model(model, time_limit=30)
    assert result.objective == pytest.approx(2 / bd.two_level_design(100, 6).precision, rel=2e-4)


@pytest.mark.parametrize("grid", [None, [1, 3, 9.5, 20]])
def test_a_free_cost_block_under_a_smaller_budget(grid):
    pytest.importorskip("pyscipopt")
    model = pyo.ConcreteModel()
    model.line = builders.free_cost_part(100, 4, grid=grid)
    model.budget = pyo.Constraint(expr=model.line.spent <= 21)
    model.goal = pyo.Objective(expr=model.line.variance)
    assert 1 / builders.solve_model(model, time_limit=30).objective == pytest.approx(
        builders.free_cost_model(21, 4, grid=grid).solve().precision, rel=2e-4
    )


def test_a_nonlinear_model_without_scip_says_how_to_get_it(monkeypatch):
    model, counts = hosted(bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)]))
    model.pair = pyo.Constraint(expr=counts[0] * counts[4] <= 2)
    monkeypatch.setattr(type(pyo.SolverFactory(pyomo_solvers.SCIP)), "available", lambda *_, **__: False)
    with pytest.raises(bd.InputError, match=r"'pair' is not linear.*pip install pyscipopt"):
        builders.solve_model(model)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda model: model.runs.deactivate(), bd.InputError, "no limit on the number of runs"),
        (lambda model: model.goal.deactivate(), bd.InputError, "no active objective"),
        (lambda model: model.goal.set_sense(pyo.maximize), bd.InputError, "rewards a large variance"),
        (lambda model: model.trial.deactivate(), bd.InputError, "not an active block"),
        (lambda model: model.trial.variance.setub(0.5), bd.Infeasible, "runs"),
        (lambda model: model.runs.set_value(sum(model.trial.counts.values()) <= 2), bd.NotEstimable, "determine"),
        (lambda model: model.trial.counts[0].fix(9), bd.Infeasible, r"runs \(at most 8\), bounds on counts"),
    ],
)
def test_bad_pyomo_hosts(change, error, words):
    model, counts = hosted(bd.Problem(QUADRATIC))
    model.runs = pyo.Constraint(expr=sum(counts) <= 8)
    change(model)
    with pytest.raises(error, match=words):
        builders.solve_model(model)


def test_bad_cvxpy_hosts():
    part, budget = builders.cvxpy_part(bd.Problem(QUADRATIC)), cp.Parameter(name="budget")
    goal, runs = cp.Minimize(part.variance), cp.sum(part.counts)
    for model, words in [
        (cp.Problem(goal, [runs <= 8]), r"\*part.constraints"),
        (cp.Problem(cp.Maximize(part.variance), [*part.constraints, runs <= 8]), "not convex"),
        (cp.Problem(goal, [*part.constraints, part.variance >= 2]), "not convex"),
        (cp.Problem(goal, [*part.constraints, runs <= budget]), "budget has no value"),
        (cp.Problem(goal, part.constraints), "no limit"),
        (part, "not a CvxpyPart"),
    ]:
        with pytest.raises(bd.InputError, match=words):
            builders.solve_model(model)
    assert part.counts.value is None


def test_a_variance_that_no_spending_reaches():
    problem = bd.Problem(QUADRATIC, constraints=[bd.MaxRepeats(1, np.arange(5) != 2)])
    part = builders.cvxpy_part(problem)
    with pytest.raises(bd.SolverFailed, match="limit on a variance"):
        builders.solve_model(cp.Problem(cp.Minimize(cp.sum(part.counts)), [*part.constraints, part.variance <= 0.1]))


def test_ctrl_c_returns_the_best_answer_so_far():
    rows = np.random.default_rng(3).normal(size=(200, 8))
    model, counts = hosted(bd.Problem(rows, constraints=[bd.RunCount(12)]))
    model.either = Disjunction(expr=[[total(rows[:, j] > 0, counts) <= 1] for j in range(2)])
    seen = []

    def interrupt(progress):
        seen.append(progress)
        if len(seen) == 1:
            raise KeyboardInterrupt

    result = builders.solve_model(model, time_limit=60, progress=interrupt)
    assert (result.status, sum(count.value for count in counts)) == ("feasible", 12)
    assert result.bound < result.objective == pytest.approx(seen[-1].value)
