import itertools
from dataclasses import replace

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import budgetdoe as bd
from budgetdoe.accelerators.starts import trimmed
from budgetdoe.solving.preparing import prepare

X = np.array([-1, -0.5, 0, 0.5, 1])
TABLE = pd.DataFrame({"x": X, "cost": [2, 3, 4, 5, 9], "side": list("llmrr")})
ROWS = np.vander(X, 3, increasing=True)
DESIGNS = np.array(list(itertools.product(range(4), repeat=5)))
DESIGNS = DESIGNS[(DESIGNS > 0).sum(axis=1) >= 3]
COVARIANCES = np.linalg.inv(np.einsum("di,ij,ik->djk", DESIGNS, ROWS, ROWS))
SIDES = np.column_stack([DESIGNS[:, TABLE.side == side].any(axis=1) for side in "lmr"]).sum(axis=1)
VALUES = {
    "A": np.einsum("dii->d", COVARIANCES),
    "D": -np.linalg.slogdet(COVARIANCES)[1],
    "E": np.linalg.eigvalsh(COVARIANCES)[:, -1],
    "I": np.einsum("ij,djk,ik->d", ROWS, COVARIANCES, ROWS) / 5,
}
RULES = [
    (bd.RunCount(at_most=15), DESIGNS.sum(axis=1) <= 15),
    (bd.RunCount(7), DESIGNS.sum(axis=1) == 7),
    (bd.Required({"x": 0.5}), DESIGNS[:, 3] >= 1),
    (bd.MaxLevels("x", 3), (DESIGNS > 0).sum(axis=1) <= 3),
    (lambda runs: runs.total("x") == 0, DESIGNS @ X == 0),
]


def quadratic(*constraints, **options):
    return bd.Problem(TABLE, "1 + x + x**2", constraints=constraints, **{"criterion": "A", **options})


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_cheapest_matches_enumeration(seed):
    random = np.random.default_rng(seed)
    letter, (rule, allowed) = random.choice(list(VALUES)), RULES[random.integers(len(RULES))]
    unit = random.choice([1, 0.1, 1e20])
    cost = unit * (random.integers(1, 9, 5) if random.random() < 0.5 else random.uniform(1, 9, 5))
    setup = unit * random.choice([0, 0, 4])
    budget = bd.Budget(cost, 0, setup=setup, per="side") if setup else cost
    value = random.choice(VALUES[letter][allowed])  # some design meets it exactly
    enough = (value - VALUES[letter]) * (-1 if letter == "D" else 1) >= -1e-11
    least = (DESIGNS @ cost + setup * SIDES)[allowed & enough].min()

    design = bd.cheapest(quadratic(bd.MaxRepeats(3), rule, criterion=letter), value, cost=budget)
    assert (DESIGNS[allowed & enough] == design.counts).all(axis=1).any()
    assert design.cost == pytest.approx(least, rel=1e-4)
    assert design.cost_bound <= least * (1 + 1e-12)
    assert design.status == "optimal"


@pytest.mark.parametrize("limits", [{"x": 0.5}, {"Intercept": 0.6, "x": 0.55}, 0.8])
def test_standard_errors_match_enumeration(limits):
    problem = quadratic(bd.MaxRepeats(3), bd.Budget("cost", 10))
    most = [limits.get(name, np.inf) for name in problem.parameters] if isinstance(limits, dict) else limits
    enough = (np.sqrt(np.einsum("dii->di", COVARIANCES)) <= np.add(most, 1e-12)).all(axis=1)
    # The slope alone is estimable from two points, which the list of regular designs leaves out.
    least = 22 if limits == {"x": 0.5} else (DESIGNS @ TABLE.cost.to_numpy())[enough].min()
    design = bd.cheapest(problem, standard_errors=limits)
    assert design.cost == design.cost_bound == design.usage["cost"].used == least
    assert (np.sqrt(design.covariance.diagonal()) <= np.add(most, 1e-12)).all()


def test_the_textbook_sample_sizes():
    arms = pd.DataFrame({"treated": [0, 1], "cost": [1, 4]})
    problem = bd.Problem(arms, "1 + treated", noise_sd=10)
    assert bd.cheapest(problem, standard_errors={"treated": 1}).counts.tolist() == [200, 200]
    # Under costs the arms go as 1 / sqrt(cost).
    assert bd.cheapest(problem, standard_errors={"treated": 1}, cost="cost").counts.tolist() == [300, 150]


@pytest.mark.parametrize("asked", [{"value": 0.4}, {"standard_errors": 0.3}])
def test_relaxed_matches_a_direct_cone_program(asked):
    problem = quadratic(bd.Quota({"side": "l"}, at_most=4), bd.Budget("cost", 1), prior=bd.Prior(sd=1.0))
    counts, covariance = cp.Variable(5, nonneg=True), cp.Variable((3, 3), symmetric=True)
    information = np.eye(3) + ROWS.T @ cp.diag(counts) @ ROWS
    constraints = [cp.bmat([[information, np.eye(3)], [np.eye(3), covariance]]) >> 0, counts[0] + counts[1] <= 4]
    constraints.append(cp.trace(covariance) <= 0.4 if "value" in asked else cp.diag(covariance) <= 0.09)
    least = cp.Problem(cp.Minimize(TABLE.cost.to_numpy() @ counts), constraints).solve(solver="CLARABEL")
    design = bd.cheapest(problem, integer=False, **asked)
    assert design.cost == pytest.approx(least, rel=1e-5)
    assert least * (1 - 1e-4) <= design.cost_bound <= least * (1 + 1e-6)
    assert design.value <= asked.get("value", 1)


@pytest.mark.parametrize("integer", [True, False])
def test_what_is_known_or_required_may_be_enough(integer):
    assert bd.cheapest(quadratic(prior=bd.Prior(sd=0.1)), 1, integer=integer).cost == 0
    design = bd.cheapest(quadratic(bd.Required({"x": [-1, 0, 1]})), 100, cost="cost", integer=integer)
    assert design.cost == pytest.approx(15)
    assert design.status == "optimal"


def test_an_efficiency_floor_holds_and_the_bound_stays_true():
    design = bd.cheapest(quadratic(bd.MinEfficiency("D", 0.99)), 1.0)
    runs = DESIGNS.sum(axis=1)
    enough = (VALUES["A"] <= 1 + 1e-12) & (np.exp(VALUES["D"]) >= 0.99**3 * 4 * (runs / 3) ** 3)
    assert design.cost == runs[enough].min() == 9
    assert design.cost_bound == 8  # without the floor
    assert design.status == "feasible"


def test_a_region_is_searched_and_the_scope_says_so():
    model = bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": 2})
    best = bd.evaluate(bd.Problem({"x": [6 / 7, 3]}, model, criterion="D"), [5, 5]).value
    design = bd.cheapest(bd.Problem(bd.Region(x=(0, 3)), model, criterion="D"), best - 1e-4)
    assert design.cost == 10
    assert "not of the whole region" in str(design)


def test_the_limit_that_varies_is_chosen_by_name():
    problem = quadratic(bd.Budget("cost", 60), bd.Budget([9, 1, 1, 1, 1], 1000, name="hours"), bd.RunCount(at_most=30))
    with pytest.raises(bd.InputError, match="several budgets: cost, hours"):
        bd.cheapest(problem, 1)
    for name, kept in {"hours": "cost", "cost": "hours", "runs": "cost"}.items():
        design = bd.cheapest(problem, 1, cost=name)
        assert design.usage[name].used == design.cost == design.summary()["cost"]
        assert design.usage[kept].limit == {"cost": 60, "hours": 1000}[kept]


@pytest.mark.parametrize(
    ("problem", "arguments", "error", "message"),
    [
        (quadratic(bd.MaxRepeats(1)), {"value": 0.1}, bd.Infeasible, "cannot be better than 2.02"),
        (quadratic(bd.Quota({"side": "m"}, at_least=2, at_most=1)), {"value": 1}, bd.Infeasible, "Quota"),
        (quadratic(bd.MaxRepeats(0, where="x**2 < 1")), {"value": 1}, bd.NotEstimable, "rank 2 of 3"),
        (quadratic(), {"value": 1e-30}, bd.Infeasible, "up to 1e\\+09"),
        (quadratic(), {}, bd.InputError, "either"),
        (quadratic(), {"value": -1}, bd.InputError, "above 0"),
        (quadratic(), {"standard_errors": {"xx": 1}}, bd.InputError, "Did you mean 'x'"),
        (quadratic(), {"standard_errors": 0}, bd.InputError, "positive"),
        (quadratic(), {"value": 1, "cost": "price"}, bd.InputError, "unknown column 'price'"),
        (quadratic(), {"value": 1, "cost": 0}, bd.InputError, "zero for every candidate"),
        (quadratic(), {"value": 1, "cost": [0, 1, 1, 1, 1]}, bd.InputError, "costs nothing"),
        (quadratic(criterion=bd.Weighted(["A", "D"])), {"value": 0.9}, bd.InputError, "standard_errors"),
    ],
)
def test_refusals_name_the_cause(problem, arguments, error, message):
    with pytest.raises(error, match=message):
        bd.cheapest(problem, **arguments)


def test_the_curve_matches_enumeration_on_any_back_end():
    problem, budgets = quadratic(bd.MaxRepeats(3), bd.Budget("cost", 1)), [40, 5, 20, 30]
    curve = bd.precision_curve(problem, budgets)
    best = [VALUES["A"][DESIGNS @ TABLE.cost.to_numpy() <= budget].min() for budget in (20, 30, 40)]
    np.testing.assert_allclose(curve.table["value"], [np.nan, *best])
    assert curve.designs[0] is None
    assert curve.designs[1].usage["cost"].limit == 20
    with joblib.parallel_config("threading", n_jobs=2):
        pd.testing.assert_frame_equal(bd.precision_curve(problem, budgets).table, curve.table)
    with pytest.raises(bd.NotEstimable):
        bd.precision_curve(problem, [1, 2])


def test_the_curve_never_worsens_though_short_searches_do():
    random = np.random.default_rng(0)
    problem = bd.Problem(random.normal(size=(200, 10)), criterion="D")
    cost, budgets = random.uniform(1, 2, 200), np.linspace(18, 18.2, 12)
    alone = [bd.solve(replace(problem, constraints=[bd.Budget(cost, b)]), effort=0.002).value for b in budgets]
    assert np.diff(alone).min() < 0
    table = bd.precision_curve(problem, budgets, cost=cost, effort=0.002).table
    np.testing.assert_allclose(table["value"], np.maximum.accumulate(alone))
    assert (table["cost"] <= table["budget"]).all()


@pytest.mark.parametrize("known", [{}, {"prior": np.eye(3)}, {"constraints": [bd.MaxRepeats(4000)]}])
def test_one_relaxed_budget_bounds_the_cost_of_far_more_precision(known, monkeypatch):
    problem = bd.Problem(TABLE, "1 + x + x**2", criterion="A", **known)
    relaxed = bd.cheapest(problem, 0.001, cost="cost", integer=False)
    monkeypatch.setattr("budgetdoe.analysis.cost_search.CostSearch._past", lambda self, share: True)
    hurried = bd.cheapest(problem, 0.001, cost="cost")
    assert hurried.value <= 0.001
    assert (0.5 if known else 0.9999) * relaxed.cost <= hurried.cost_bound <= np.ceil(relaxed.cost)


def test_a_precision_that_anything_reaches_costs_one_run_a_parameter():
    assert bd.cheapest(bd.Problem(ROWS, criterion="D"), -1e5).cost == 3


@pytest.mark.parametrize("error", [1e-3, 1, 1e6])
def test_fractions_scale_to_any_standard_error(error):
    """A difference of two means with costs 1 and 4 needs (1 + 2)² over the variance allowed."""
    problem = bd.Problem({"treated": [0, 1], "cost": [1, 4]}, "treated")
    design = bd.cheapest(problem, standard_errors={"treated": error}, cost="cost", integer=False)
    assert (design.status, design.cost) == ("optimal", pytest.approx(9 / error**2, rel=1e-6))
    assert design.value <= 1


def test_trimming_drops_the_run_that_matters_least():
    limits = [bd.Budget("cost", 44)]
    compiled = prepare(bd.Problem(TABLE, "1 + x + x**2", criterion="A", constraints=limits), integer=True)
    counts = np.array([3.0, 1, 3, 1, 2])  # which cost 44
    assert (trimmed(compiled.criterion, compiled.polytope, counts) == counts).all()
    compiled.polytope.upper[0] = 43
    best = min(counts - np.eye(5), key=lambda fewer: np.trace(np.linalg.inv(ROWS.T * fewer @ ROWS)))
    assert (trimmed(compiled.criterion, compiled.polytope, counts) == best).all()
