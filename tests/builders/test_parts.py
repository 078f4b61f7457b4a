"""Designs as parts of users' own models, on other solvers directly."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from random_hosts import CvxpyHost, PyomoHost, check_scip

import budgetdoe as bd
from budgetdoe import builders

X = np.linspace(-1, 1, 5)
QUADRATIC = np.vander(X, 3, increasing=True)
COST = np.array([1.0, 2, 2, 3, 4])
EVERY = np.array(list(itertools.product(range(4), repeat=5)))
DECAY = bd.Nonlinear("a * exp(-b * x)", {"a": 1, "b": [0.3, 1, 2]})
QUIET = {"display/verblevel": 0}


class Squares(bd.CustomCriterion):
    def size(self, covariance):
        return np.linalg.norm(covariance)

    def gradient(self, covariance):
        return covariance / np.linalg.norm(covariance)


class SquaresInCvxpy(Squares):
    def expression(self, covariance):
        return cp.norm(covariance, "fro")


def problem(criterion, response="1 + x + x**2", floors=(), **options):
    limits = [bd.Budget(COST * 1e20, 16.5e20), bd.MaxRepeats(3), *floors]
    return bd.Problem({"x": X, "day": [0, 1, 0, 1, 0]}, response, criterion=criterion, constraints=limits, **options)


PROBLEMS = {
    **{letter: problem(letter) for letter in "ADEGI"},
    "D in small units": problem("D", noise_sd=0.01),
    "Ds": problem(bd.DOptimal(["x", "x**2"])),
    "c": problem(bd.COptimal([0, 1, 0])),
    "prior": problem("D", prior=bd.Prior(sd=0.5), noise_sd=[1, 2, 1, 3, 1]),
    "completed": problem("A", completed={"x": [0.0], "day": [0]}),
    "two outputs": problem("D", ["1 + x", "1 + x**2"]),
    "blocks": problem("A", bd.Blocks("1 + x", "day", sd=0.7)),
    "mean of draws": problem("A", DECAY),
    "D over draws": problem("D", DECAY),
    "worst case": problem(bd.WorstCase("D"), DECAY),
    "weighted": problem(bd.Weighted(["A", "D"], [1, 2])),
    "floor": problem(bd.COptimal([0, 1, 0]), floors=[bd.MinEfficiency("D", 0.85)]),
    "custom": problem(Squares()),
    "custom in cvxpy": problem(SquaresInCvxpy()),
}
NO_CONES = {"E", "custom", "custom in cvxpy"}


def as_variance(design):
    """What a part's `variance` must be, from the documented meaning of `value`."""
    criterion = design.problem.criterion
    if isinstance(criterion, bd.DOptimal):
        return np.exp(-design.value / len(criterion.targets(design.problem)))
    return 1 / design.value if isinstance(criterion, bd.WorstCase | bd.Weighted) else design.value


def in_pyomo(problem, **options):
    model = pyo.ConcreteModel()
    model.trial = builders.pyomo_part(problem, **options)
    model.goal = pyo.Objective(expr=model.trial.variance)
    return model


def in_cvxpy(problem, **options):
    part = builders.cvxpy_part(problem, **options)
    return part, cp.Problem(cp.Minimize(part.variance), part.constraints)


@pytest.mark.parametrize("name", sorted(PROBLEMS.keys() - {"custom"}))
def test_clarabel_alone_reaches_the_relaxed_optimum_in_the_users_units(name):
    part, model = in_cvxpy(PROBLEMS[name])
    best = as_variance(bd.solve(PROBLEMS[name], integer=False))
    assert model.solve(cp.CLARABEL) == pytest.approx(best, rel=2e-5, abs=2e-8)
    assert as_variance(part.design()) == pytest.approx(best, rel=2e-5, abs=2e-8)


@pytest.mark.parametrize("name", sorted(PROBLEMS.keys() - NO_CONES))
@pytest.mark.parametrize("library", ["cvxpy", "pyomo"])
def test_scip_alone_reaches_the_optimum_in_whole_runs(name, library):
    pytest.importorskip("pyscipopt")
    if library == "cvxpy":
        part, model = in_cvxpy(PROBLEMS[name], integer=True)
        reached = model.solve(cp.SCIP)
    else:
        part = (model := in_pyomo(PROBLEMS[name])).trial
        pyo.SolverFactory("scip_direct").solve(model, options=QUIET)
        reached = pyo.value(part.variance)
    best = as_variance(bd.solve(PROBLEMS[name]))
    assert (reached, as_variance(part.design())) == pytest.approx((best, best), rel=3e-4)
    assert not part.design().violations


@pytest.mark.parametrize("name", sorted(NO_CONES))
def test_without_cones_only_solve_model_takes_whole_runs(name):
    pytest.importorskip("pyscipopt")
    with pytest.raises((cp.SolverError, bd.InputError)):
        in_cvxpy(PROBLEMS[name], integer=True)[1].solve(cp.SCIP)
    with pytest.raises(NotImplementedError):
        pyo.SolverFactory("scip_direct").solve(in_pyomo(PROBLEMS[name]), options=QUIET)


@pytest.mark.parametrize("name", PROBLEMS)
def test_solve_model_leaves_every_pyomo_constraint_met(name):
    model = pickle.loads(pickle.dumps(in_pyomo(PROBLEMS[name]))).clone()
    result = builders.solve_model(model)
    assert result.objective == pytest.approx(as_variance(bd.solve(PROBLEMS[name])), rel=1e-4)
    assert result.designs[0].status == "optimal"
    for constraint in model.component_data_objects(pyo.Constraint):
        assert constraint.slack() >= -1e-6, constraint.name


@pytest.mark.parametrize("name", sorted(PROBLEMS.keys() - {"custom"}))
@pytest.mark.parametrize("integer", [False, True])
def test_solve_model_leaves_every_cvxpy_constraint_met(name, integer):
    part, model = in_cvxpy(PROBLEMS[name], integer=integer)
    result = builders.solve_model(model)
    assert result.objective == pytest.approx(as_variance(bd.solve(PROBLEMS[name], integer=integer)), rel=1e-4)
    assert (model.value, part.variance.value, model.status) == (result.objective, result.objective, "optimal")
    with np.errstate(invalid="ignore"):  # cvxpy divides by the norm at a cone's tip
        assert max(np.max(constraint.violation()) for constraint in model.constraints) <= 1e-5


@pytest.mark.parametrize("library", [CvxpyHost, PyomoHost])
@pytest.mark.parametrize("seed", range(6))
def test_scip_alone_matches_enumeration_in_random_hosts(seed, library):
    pytest.importorskip("pyscipopt")
    assert check_scip(seed, library) in {"optimal", "infeasible", "refused or unfinished"}


def test_highs_refuses_the_pyomo_model():
    """With tangents in the model, it called the singular (2, 0, 6, 0, 0) optimal."""
    built = builders.pyomo_model(bd.Problem(QUADRATIC, constraints=[bd.RunCount(8)]))
    with pytest.raises(Exception, match="does not support"):
        pyo.SolverFactory("highs").solve(built.model)
    assert built.solve().counts.tolist() == [2, 0, 4, 0, 2]


def test_a_parent_model_limits_a_built_model():
    built, parent = builders.pyomo_model(bd.Problem(QUADRATIC, constraints=[bd.Budget(COST, 50)])), pyo.ConcreteModel()
    parent.design = built.model
    parent.runs = pyo.Constraint(expr=sum(built.counts.values()) <= 12)
    assert built.solve().counts.tolist() == [3, 0, 6, 0, 3]


def test_least_cost_for_a_variance_by_elfvings_theorem():
    """The slope's variance is (√c₀ + √c₁)² / (4 × budget) from the two ends."""
    counts = cp.Variable(2, nonneg=True)
    part = builders.cvxpy_part(bd.Problem([[1, -1], [1, 1]], criterion=bd.COptimal([0, 1])), counts)
    model = cp.Problem(cp.Minimize([1, 9] @ counts), [*part.constraints, part.variance <= 0.02])
    assert model.solve(cp.CLARABEL) == pytest.approx(200, rel=1e-6)


def test_a_parameter_sweeps_without_rebuilding():
    part, budget = builders.cvxpy_part(bd.Problem(QUADRATIC)), cp.Parameter(nonneg=True)
    model = cp.Problem(cp.Minimize(part.variance), [*part.constraints, cp.sum(part.counts) <= budget])
    assert model.is_dpp()
    for budget.value in (8, 80):
        assert model.solve(cp.CLARABEL) == pytest.approx(8 / budget.value, rel=1e-6)
        assert builders.solve_model(model).objective == pytest.approx(8 / budget.value, rel=2e-6)


def test_the_information_is_in_the_users_units():
    part = builders.cvxpy_part(bd.Problem(QUADRATIC * 7, prior=bd.Prior(sd=2), noise_sd=2), counts := cp.Variable(5))
    counts.value = COST
    np.testing.assert_allclose(part.information.value, np.eye(3) / 4 + (QUADRATIC.T * COST) @ QUADRATIC * 49 / 4)


def test_whole_runs_follow_from_the_counts_or_the_constraints():
    batches = cp.Variable(5, integer=True)
    plain = bd.Problem(QUADRATIC, constraints=[bd.RunCount(at_most=7)])
    for counts, best in [(2 * batches, 1.5), (batches / 2, 8 / 7 + 0.02381)]:
        part = builders.cvxpy_part(plain, counts)
        assert builders.solve_model(cp.Problem(cp.Minimize(part.variance), part.constraints)).objective <= best
        assert not (batches.value % 1).any()
    with_batches = bd.Problem(QUADRATIC, constraints=[bd.RunCount(7), bd.MinBatch(2)])
    assert builders.solve_model(in_cvxpy(with_batches)[1]).designs[0].counts.tolist() == [2, 0, 3, 0, 2]


@pytest.mark.parametrize("counts", [np.ones(5), cp.Variable(4), cp.square(cp.Variable(5))])
def test_bad_counts_are_named(counts):
    with pytest.raises(bd.InputError, match=r"affine cvxpy expression of shape \(5,\)"):
        builders.cvxpy_part(bd.Problem(QUADRATIC), counts)


@pytest.mark.parametrize("build", [builders.cvxpy_part, builders.pyomo_part])
def test_a_part_needs_a_list_and_a_solve(build):
    with pytest.raises(bd.InputError, match="not a Region"):
        build(bd.Problem(bd.Region(x=(0, 1)), "x"))
    with pytest.raises(bd.InputError, match="no values"):
        build(bd.Problem(QUADRATIC)).design()


def test_parts_from_an_indexed_rule_read_their_own_designs_and_so_do_clones():
    def trial(_, runs):
        return bd.builders.pyomo_part(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(runs)]))

    original = pyo.ConcreteModel()
    original.trial = pyo.Block([2, 6], rule=trial)
    original.goal = pyo.Objective(expr=original.trial[2].variance + original.trial[6].variance)
    for model in (original.clone(), original):
        bd.builders.solve_model(model)
        assert [model.trial[runs].design().counts.tolist() for runs in (2, 6)] == [[1, 0, 1], [3, 0, 3]]
