"""Each mistake gets the right class of error, and a message that names its cause."""

from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

import budgetdoe as bd

TABLE = pd.DataFrame({"x": [-1.0, 0, 1], "cost": [1.0, 2, 3], "site": ["a", "b", "a"]})
SIX = [bd.RunCount(6)]


def solve(table=TABLE, response="x", constraints=SIX, options=None, **declared):
    return bd.solve(bd.Problem(table, response, constraints=constraints, **declared), **options or {})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"table": TABLE.assign(x=[0, np.nan, 1])}, "x"),
        ({"table": [[1, np.inf], [1, 2]], "response": None}, "inf at row 0, column 1"),
        ({"table": np.eye(2) * 1j, "response": None}, "only real numbers"),
        ({"table": [1, 2, 3], "response": None}, "must be a matrix"),
        ({"table": [[1, 2], [3]], "response": None}, "candidates"),
        ({"table": TABLE[:0]}, "no rows"),
        ({"table": np.eye(2)}, "needs a table"),
        ({"response": None}, "'site'"),
        ({"response": "xx"}, "Did you mean 'x'"),
        ({"criterion": "Q"}, "unknown criterion"),
        ({"criterion": "c"}, "COptimal"),
        ({"criterion": bd.COptimal([1, 2, 3])}, "3 entries"),
        ({"criterion": bd.COptimal([0, 0])}, "no target"),
        ({"criterion": bd.DOptimal(["z"])}, "unknown term 'z'"),
        ({"criterion": bd.DOptimal(0.5)}, "unknown term"),
        ({"noise_sd": 0}, "noise_sd must be positive"),
        ({"noise_sd": [1, 2]}, "3 rows"),
        ({"noise_sd": "sd"}, "unknown column 'sd'"),
        ({"noise_sd": [1, 2, 3], "completed": {"x": [0.3]}}, "noise of completed run 0"),
        ({"completed": {"y": [1]}}, "'x'"),
        ({"prior": np.eye(3)}, "prior"),
        ({"constraints": []}, "no limit on the number of runs"),
        ({"constraints": [bd.Budget([0, 1, 1], 5)]}, "candidate 0, which costs nothing"),
        ({"constraints": [bd.Budget("cots", 5)]}, "Did you mean 'cost'"),
        ({"constraints": [bd.Budget([1, -1, 1], 5)]}, "must not be negative, but row 1"),
        ({"constraints": [bd.Budget([1, np.nan, 1], 5)]}, "nan at row 1"),
        ({"constraints": [bd.Budget([1, 1], 5)]}, "3 rows"),
        ({"constraints": [bd.Budget("cost", np.inf)]}, "limit is inf"),
        ({"constraints": [bd.Budget("cost", 9, setup="cost", per="site")]}, "varies within site = a"),
        ({"constraints": [bd.RunCount(2.5)]}, "not a whole number"),
        ({"constraints": [bd.RunCount(-1)]}, "at least 0"),
        ({"constraints": [bd.Budget(1, 1e21)]}, "past the limit"),
        ({"table": TABLE[::-1], "constraints": [bd.Budget(TABLE.cost, 9)]}, "another order"),
        ({"table": TABLE[::-1], "constraints": [*SIX, bd.Required(TABLE.x > 0)]}, "another order"),
        ({"table": TABLE[::-1], "noise_sd": TABLE.cost}, "another order"),
        ({"criterion": bd.COptimal(pd.Series({"x": 1, "z": 0}))}, "unknown term 'z'"),
        ({"constraints": [6]}, "not a constraint"),
        ({"constraints": [*SIX, bd.Required({"x": 0.5})]}, "no candidate has x = 0.5"),
        ({"constraints": [*SIX, bd.Quota([True], at_most=1)]}, "each of the 3 candidates"),
        ({"constraints": [*SIX, bd.Quota("x > 0", at_most=25, share=True)]}, "0.25"),
        ({"constraints": [*SIX, bd.LinearConstraint(np.eye(2), 0, 1)]}, "3 candidates"),
        ({"constraints": [*SIX, bd.LinearConstraint(np.eye(3), [0, 0], 1)]}, "3 rows"),
        ({"constraints": [*SIX, lambda runs: 0 <= runs.total() <= 3]}, "between"),
        ({"constraints": [*SIX, lambda runs: runs.total() < 3]}, "strict"),
        ({"constraints": [*SIX, lambda runs: runs.total() * runs.total() <= 3]}, "not linear"),
        ({"constraints": [*SIX, lambda runs: runs.total()]}, "gave a Total"),
        ({"constraints": [*SIX, lambda runs: None]}, "Return or yield rows"),
        ({"constraints": [*SIX, lambda runs: runs.total(runs.table["cots"]) <= 1]}, "cots"),
        ({"constraints": [*SIX, bd.MinBatch(2)], "options": {"integer": False}}, "need whole runs"),
        ({"options": {"method": "gurobi"}}, "unknown method"),
        ({"options": {"method": "cvxpy", "integer": True}}, "integer=False"),
        ({"table": np.eye(2) * 1e170, "response": None}, "other units"),
        ({"options": {"progress": True}}, "must be a function"),
        ({"options": {"gap": 5}}, "below 1"),
        ({"options": {"gap": -1}}, "gap"),
        ({"options": {"time_limit": 0}}, "time_limit"),
        ({"options": {"solver": "nonesuch"}}, "nonesuch"),
        ({"options": {"solver": "nonesuch", "integer": False}}, "nonesuch"),
    ],
)
def test_input_errors(arguments, words):
    with pytest.raises(bd.InputError, match=words):
        solve(**arguments)


@pytest.mark.parametrize(
    "options", [{}, {"method": "pyomo"}, {"integer": False}, {"integer": False, "method": "cvxpy"}]
)
def test_only_the_conflicting_constraints_are_named(options):
    limits = [bd.Quota("x > 0", at_least=4, name="high runs"), bd.MaxRepeats(9), bd.Budget("cost", 13), *SIX]
    with pytest.raises(bd.Infeasible, match=r"high runs \(at least 4\), cost \(at most 13\), runs") as caught:
        solve(constraints=limits, options=options)
    assert "MaxRepeats" not in str(caught.value)


def test_a_conflict_that_only_whole_runs_have():
    limits = [bd.RunCount(7), bd.MaxRepeats(9), bd.LinearConstraint([[1, 1, -1]], 0, 0, name="balance")]
    assert solve(constraints=limits, options={"integer": False}).status == "optimal"
    with pytest.raises(bd.Infeasible, match=r"whole runs.*runs \(exactly 7\), balance"):
        solve(constraints=limits)


@pytest.mark.parametrize(
    ("constraints", "words"),
    [
        ([bd.RunCount(2)], "3 more runs are needed.*allow 2"),
        ([bd.Budget([3, 3, 3], 8), bd.RunCount(at_most=9)], "allow 2"),
        ([bd.Budget("cost", 5)], "take 6 of cost"),
        ([*SIX, bd.MaxRepeats(0, {"x": 0})], "that the constraints allow"),
        ([*SIX, bd.MaxLevels("x", 2)], "no design within the constraints"),
    ],
)
def test_constraints_that_leave_too_little(constraints, words):
    with pytest.raises(bd.NotEstimable, match=words):
        solve(response="x + I(x**2)", constraints=constraints)


@pytest.mark.parametrize("method", ["auto", "cvxpy"])
def test_equalities_that_force_a_singular_relaxed_design(method):
    limits = [bd.MaxRepeats(1), bd.LinearConstraint([[1, 9]], 1, 1), bd.RunCount(1)]
    with pytest.raises(bd.NotEstimable, match="no design within the constraints"):
        solve([[2, -2], [-2, -1]], None, limits, {"integer": False, "method": method})


def test_a_set_up_cost_that_rules_out_a_needed_candidate():
    limits = [bd.MaxRepeats([2, 3, 1]), bd.Budget([2, 3, 0], 9, setup=[3e9, 0, 0]), bd.MinBatch(2)]
    with pytest.raises(bd.NotEstimable):
        solve([[2, -1], [2, -1], [2, 0]], None, limits, criterion="I")


def test_a_term_that_no_run_touches_is_not_estimable_in_any_units():
    rows = np.array([[1, -1], [-2, 2], [0, -2]]) * [2.0**16, 2.0**-38]
    limits = [bd.MaxRepeats([1, 1, 3]), bd.Budget([5, 1, 3], 6.6)]
    assert list(solve(rows, None, limits, criterion=bd.COptimal([1, 1])).counts) == [0, 1, 1]


def test_complex_numbers_with_no_imaginary_part_are_real():
    assert list(solve(np.eye(2, dtype=complex), None).counts) == [3, 3]


def test_rows_that_limit_the_runs_only_together():
    limits = bd.LinearConstraint([[1, -1], [-1, 2]], upper=[0, 5])
    assert list(solve(np.eye(2), None, [limits]).counts) == [5, 5]


def test_a_problem_is_immutable_and_owns_its_data():
    rows, cost = np.eye(2), np.ones(2)
    problem = bd.Problem(rows, constraints=[bd.Budget(cost, 4)])
    rows[:], cost[:] = 0, 9
    with pytest.raises(FrozenInstanceError):
        problem.criterion = "D"
    assert list(bd.solve(problem).counts) == [2, 2]
    assert list(bd.evaluate(problem, [2, 2]).counts) == [2, 2]


def test_too_many_constraint_rows_are_refused(monkeypatch):
    monkeypatch.setattr("budgetdoe.problem.constraint_set.MAX_NUMBERS", 10**6)  # so that reaching it takes no memory
    with pytest.raises(bd.InputError, match="past the limit"):
        bd.Problem(np.ones((20_000, 1)), constraints=[lambda runs: (runs.total() <= k for k in range(10**6))])
