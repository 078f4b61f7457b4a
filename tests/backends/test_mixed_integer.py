import itertools
import math
import os
import subprocess
import sys
import time
from typing import NamedTuple

import highspy
import numpy as np
import pyomo.core as pyo
import pytest
from hypothesis import given
from hypothesis import strategies as st

from budgetdoe import InputError
from budgetdoe.backends.highs import Limits
from budgetdoe.backends.mixed_integer import chosen_solver, solve_checked
from budgetdoe.backends.pyomo_reading import read_pyomo
from budgetdoe.builders import solve_model, write_model


class Outcome(NamedTuple):
    found: bool
    objective: float | None
    bound: float | None
    infeasible: bool


def solve(model, solver=None, gap=0, time_limit=math.inf, node_limit=None):
    """Read a model, solve it from its variables' values, and load the answer."""
    reading = read_pyomo(model)
    start = np.array([variable.value for variable in reading.variables], dtype=float)
    form, sign = reading.form, reading.sign
    answer = solve_checked(form, Limits(gap, time_limit, node_limit), start, chosen_solver(form, solver))
    bound = sign * answer.bound if math.isfinite(answer.bound) else None
    if answer.values is None:
        return Outcome(False, None, bound, answer.infeasible)
    reading.load(answer.values)
    return Outcome(True, sign * form.objective(answer.values), bound, answer.infeasible)


def knapsack(unit=1.0, worth=1.0):
    """The best is (0, 2, 1), worth 13."""
    model = pyo.ConcreteModel()
    model.x = x = pyo.Var(range(3), domain=pyo.NonNegativeIntegers, bounds=(0, 100))
    model.gain = pyo.Objective(expr=worth * (6 * x[0] + 5 * x[1] + 3 * x[2]), sense=pyo.maximize)
    model.budget = pyo.Constraint(expr=5 * unit * x[0] + 4 * unit * x[1] + 3 * unit * x[2] <= 11 * unit)
    return model


def market_split():
    """Easy to satisfy and hopeless to prove."""
    weights = np.random.default_rng(0).integers(100, size=(6, 50)).tolist()
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(50), domain=pyo.Binary)
    model.miss = pyo.Var(range(6), domain=pyo.NonNegativeReals)
    model.split = pyo.ConstraintList()
    for row, miss in zip(weights, model.miss.values(), strict=True):
        model.split.add(pyo.sum_product(row, model.x, index=range(50)) + miss == sum(row) // 2)
    model.total = pyo.Objective(expr=pyo.sum_product(model.miss))
    return model


def values(model):
    return [variable.value for variable in model.x.values()]


@pytest.fixture(params=[None, "scip_direct"])
def solver(request):
    if request.param:
        pytest.importorskip("pyscipopt")
    return request.param


@pytest.mark.parametrize("unit", [1e-30, 1e-10, 1, 1e15, 1e22])
@pytest.mark.parametrize("worth", [1e-12, 1, 1e22])
def test_units_do_not_matter(unit, worth, solver, capfd):
    model = knapsack(unit, worth)
    written = str(model.budget.expr)
    outcome = solve(model, solver)
    assert values(model) == [0, 2, 1]
    assert (outcome.objective / worth, outcome.bound / worth) == pytest.approx((13, 13))
    assert (outcome.found, outcome.infeasible) == (True, False)
    assert str(model.budget.expr) == written
    assert [part.name for part in model.component_objects(pyo.Constraint, active=True)] == ["budget"]
    assert capfd.readouterr() == ("", "")


@given(st.integers(0, 10_000))
def test_agrees_with_enumeration_over_ten_orders_of_magnitude(seed):
    rng = np.random.default_rng(seed)
    costs, gains = 10 ** rng.uniform(12, 22, 5), rng.uniform(1, 2, 5)
    designs = np.array(list(itertools.product(range(4), repeat=5)))
    limit = float(designs[rng.integers(1, len(designs))] @ costs) * rng.choice([1 - 1e-7, 1 + 1e-7, 1.3])
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(5), domain=pyo.Integers, bounds=(0, 3))
    model.gain = pyo.Objective(expr=gains @ list(model.x.values()), sense=pyo.maximize)
    model.budget = pyo.Constraint(expr=costs @ list(model.x.values()) <= limit)
    outcome = solve(model)
    best = (designs @ gains)[designs @ costs <= limit].max()
    assert costs @ values(model) <= limit
    assert outcome.objective == pytest.approx(best)
    assert outcome.bound >= best - 1e-9


@pytest.mark.parametrize("short", [1e-6, 1e-8, 1e-10, 1e-12])
def test_the_solvers_tolerance_never_buys_a_run(short, solver):
    model = knapsack()
    model.budget.set_value(model.budget.body <= 11 * (1 - short))
    outcome = solve(model, solver)
    assert values(model) == [2, 0, 0]
    assert outcome.bound >= outcome.objective == 12


def test_continuous_variables_may_be_counted_in_flops(solver):
    model = knapsack()
    model.budget.deactivate()
    model.spent = pyo.Var()
    model.billed = pyo.Var(bounds=(0, 2.2e21))
    model.spending = pyo.Constraint(expr=model.spent == 1e20 * model.budget.body)
    model.billing = pyo.Constraint(expr=model.billed == 2 * model.spent)
    assert solve(model, solver).objective == 13
    assert model.spent.value == pytest.approx(1.1e21)


@pytest.mark.parametrize("big", [1e3, 1e9, 1e15])
def test_an_indicator_does_not_leak(big):
    model = knapsack(1e20)
    model.used = pyo.Var(range(3), domain=pyo.Binary)
    model.link = pyo.Constraint(range(3), rule=lambda _, i: model.x[i] <= big * model.used[i])
    model.one_kind = pyo.Constraint(expr=sum(model.used.values()) <= 1)
    assert solve(model)[:3] == (True, 12, 12)


def test_a_huge_right_hand_side_binds():
    model = pyo.ConcreteModel()
    model.x = pyo.Var()
    model.most = pyo.Objective(expr=model.x, sense=pyo.maximize)
    model.limit = pyo.Constraint(expr=model.x <= 3e21)
    assert solve(model)[:3] == (True, 3e21, 3e21)


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: math.nan * x[0] + x[1] <= 1,
        lambda x: math.inf * x[0] + x[1] <= 1,
        lambda x: x[0] <= math.nan,
        lambda x: x[0] + math.nan <= 1,
        lambda x: pyo.inequality(x[0], x[1], x[2]),
    ],
)
def test_a_bad_row_is_named(rule):
    model = knapsack()
    model.mine = pyo.Constraint(expr=rule(model.x))
    with pytest.raises(InputError, match="'mine'"):
        solve(model)


def test_other_kinds_of_constraint_are_refused_rather_than_dropped():
    model = knapsack()
    model.mine = pyo.SOSConstraint(var=model.x, sos=1)
    with pytest.raises(InputError, match="'mine' is a SOSConstraint"):
        solve(model)


def test_every_kind_of_edit_is_seen_by_the_next_solve():
    model = knapsack()
    model.limit = pyo.Param(initialize=1, mutable=True)
    model.counted = pyo.Expression(expr=model.x[1])
    model.spare = pyo.Var(bounds=(0, 1))
    model.spare.fix(0)
    model.cap = pyo.Constraint(expr=model.counted <= model.limit + model.spare)
    edits = [
        (lambda: None, 12),
        (model.spare.unfix, 13),
        (lambda: model.limit.set_value(0), 12),
        (lambda: model.counted.set_value(model.x[0] + model.x[1]), 12),
        (lambda: model.spare.fix(0), 9),
        (model.cap.deactivate, 13),
        (lambda: model.x[2].fix(3), 9),
        (lambda: model.budget.set_value(sum(model.x.values()) <= 4), 15),
        (lambda: model.x[0].setub(0), 14),
    ]
    for edit, expected in edits:
        edit()
        assert solve(model).objective == expected


def test_infeasible_leaves_the_values_alone(solver):
    model = knapsack(1e20)
    model.many = pyo.Constraint(expr=sum(model.x.values()) >= 4)
    assert solve(model, solver) == (False, None, None, True)
    assert values(model) == [None] * 3


def test_a_row_of_fixed_variables_still_counts(solver):
    model = knapsack(1e-20)
    model.x.fix(1)
    assert solve(model, solver).infeasible


def test_unbounded_is_an_error():
    model = knapsack()
    model.budget.deactivate()
    model.x.setub(None)
    with pytest.raises(InputError, match="unbounded"):
        solve_model(model)


def test_a_variable_in_no_constraint_gets_a_value(solver):
    model = knapsack()
    model.idle = pyo.Var(domain=pyo.Integers, bounds=(2, 5))
    assert solve(model, solver).found
    assert model.idle.value in {2, 3, 4, 5}


def test_limits_hold_for_one_call_only():
    model = knapsack()
    assert solve(model, gap=0.5, time_limit=0, node_limit=0)[:2] == (False, None)
    assert solve(model, gap=0).objective == 13
    assert solve(model, gap=0, time_limit=0)[:2] == (True, 13)
    assert values(model) == [0, 2, 1]


def test_the_clock_restarts_and_the_start_is_never_lost(solver):
    model = market_split()
    first = solve(model, solver, gap=0, time_limit=0.2)
    started = time.monotonic()
    second = solve(model, solver, gap=0, time_limit=0.2)
    assert time.monotonic() - started > 0.15
    assert second.objective <= first.objective
    assert not second.infeasible


def test_a_node_limit_gives_an_answer_and_a_bound(solver):
    outcome = solve(market_split(), solver, gap=0, node_limit=1)
    assert outcome.found
    assert outcome.bound < outcome.objective


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill would end the process")
def test_ctrl_c_interrupts(solver):
    model = market_split()
    press = f"import os, signal, time; time.sleep(0.5); os.kill({os.getpid()}, signal.SIGINT)"
    # Not a thread: SCIP holds the interpreter's lock.
    with pytest.raises(KeyboardInterrupt), subprocess.Popen([sys.executable, "-c", press]):
        solve(model, solver, time_limit=20)


def test_another_callers_thread_count_does_no_harm():
    other = highspy.Highs()
    other.setOptionValue("output_flag", False)
    other.setOptionValue("threads", 2)
    other.addVar(0, 1)
    other.run()
    assert solve(knapsack()).objective == 13
    other.resetGlobalScheduler(True)


@pytest.mark.parametrize(
    ("name", "message"), [("scip_drect", "Did you mean 'scip_direct'"), ("baron", "not installed")]
)
def test_a_missing_solver_is_named(name, message):
    with pytest.raises(InputError, match=message):
        solve(knapsack(), name)


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
def test_the_export_solves_as_it_stands(suffix, tmp_path):
    path = tmp_path / f"model{suffix}"
    write_model(knapsack(1e22), path)
    highs = highspy.Highs()
    highs.readModel(str(path))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(-13)
    assert "budget" in path.read_text()


@pytest.mark.parametrize("name", ["model.txt", "missing/model.lp"])
def test_a_bad_export_path_is_named(name, tmp_path):
    with pytest.raises(InputError, match="model"):
        write_model(knapsack(), tmp_path / name)


def test_rows_are_plain_data():
    model = knapsack()
    model.x[2].fix(2)
    model.mine = pyo.Constraint(expr=2 * model.x[0] + 1 >= model.x[1])
    form = read_pyomo(model).form
    assert form.names == ("budget", "mine")
    assert form.matrix.toarray().tolist() == [[5, 4, 3], [-2, 1, 0]]
    assert (form.lower.tolist(), form.upper.tolist()) == ([-math.inf] * 2, [11, 1])
