import math

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given
from hypothesis import strategies as st

import budgetdoe as bd
from budgetdoe.builders import two_level_model
from budgetdoe.classical import LineDesign

RULES = {
    "none": lambda n, k, budget: n >= 0,
    "many runs": lambda n, k, budget: n >= 0.7 * budget,
    "nearly all small": lambda n, k, budget: n >= budget - 4,
    "few big": lambda n, k, budget: k <= 3,
    "few small": lambda n, k, budget: n - k <= 3,
    "big share": lambda n, k, budget: k >= 0.4137 * n,
    "on a line": lambda n, k, budget: 3 * n == 7 * k + 2,
    "in FLOPs": lambda n, k, budget: 1e21 * n + 7e21 * k <= (0.3e21 * budget + 9.01e21),
}


def enumerate_best(budget, allowed=lambda n, k: True, target=None):
    """The best precision of all pairs, from the textbook formulas."""
    n, k = np.ogrid[2 : math.ceil(budget), 1 : math.ceil(budget)]
    n, k = (np.broadcast_to(x, (n.size, k.size))[(k <= n) & allowed(n, k)] for x in (n, k))
    c = np.log((budget - n + k) / k)
    spread = k * (n - k) / n * c**2
    if target is None:
        return spread.max(initial=0)
    short = np.maximum(math.log(target) - k * c / n, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (1 / (1 / n + np.where(short > 1e-12, short**2 / spread, 0))).max(initial=0)


def check(budget, rule, target=None, runs=None):
    built = two_level_model(budget, runs, target=target)
    built.model.mine = pyo.Constraint(expr=rule(built.n, built.k, budget))
    best = enumerate_best(budget, lambda n, k: rule(n, k, budget) & (n == (runs or n)), target)
    if best == 0:
        with pytest.raises(bd.Infeasible):
            built.solve()
        return
    design = built.solve()
    line = LineDesign(design.costs)
    assert (built.n.value, built.k.value) == (design.runs, design.big_runs)
    assert rule(design.runs, design.big_runs, budget)
    assert design.precision == pytest.approx(best, rel=1e-11)
    assert 1 / (line.variance_at(target) if target else line.slope_variance) == pytest.approx(best)
    assert (design.runs - design.big_runs) + design.big_runs * design.big_cost <= budget
    assert design.efficiency_bound > 1 - 1e-11


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("budget", "target"), [(3000, None), (37.5, None), (500, 1e4), (200, 6)])
def test_equals_enumeration(budget, target, rule):
    check(budget, RULES[rule], target)


@given(
    st.floats(2.01, 600),
    st.sampled_from([None, 1.2, 5, 12.9, 1e3]),
    st.integers(-9, 9),
    st.integers(-9, 9),
    st.floats(-1, 1),
)
def test_equals_enumeration_in_any_half_plane(budget, target, a, b, share):
    check(budget, lambda n, k, budget: (a + 0.5) * n + b * k <= round(share * budget) + 0.25, target)


@given(st.integers(2, 60), st.floats(1.001, 20), st.sampled_from([None, 3, 100]), st.sampled_from(list(RULES)))
def test_equals_enumeration_with_a_fixed_run_count(runs, richness, target, rule):
    check(runs * richness, RULES[rule], target, runs)


def test_a_large_constrained_budget():
    built = two_level_model(1e6)
    built.model.mine = pyo.Constraint(expr=built.n >= 700_000)
    k = np.arange(1, 700_000)
    design = built.solve()
    assert (design.runs, design.big_runs) == (700_000, k[np.argmax(k * (700_000 - k) * np.log1p(300_000 / k) ** 2)])


def test_users_own_variables_and_later_edits():
    built = two_level_model(1000)
    built.model.racks = pyo.Var(domain=pyo.NonNegativeIntegers)
    built.model.full = pyo.Constraint(expr=built.n == 64 * built.model.racks)
    assert built.solve().precision == pytest.approx(enumerate_best(1000, lambda n, k: n % 64 == 0))
    assert built.n.value == 64 * built.model.racks.value
    built.model.full.deactivate()
    assert built.solve() == bd.two_level_design(1000)
    built.n.fix(10)
    assert built.solve().precision == pytest.approx(bd.two_level_design(1000, 10).precision)


@pytest.mark.parametrize(("budget", "runs"), [(24, 10), (100, None), (4800, None)])
def test_the_model_as_built_is_right_on_scip_and_refused_by_highs(budget, runs):
    pytest.importorskip("pyscipopt")
    built, design = two_level_model(budget, runs), bd.two_level_design(budget, runs)
    assert isinstance(built.model, pyo.ConcreteModel)
    assert (built.n.value, built.n.is_integer(), built.k.is_integer()) == (None, True, True)
    with pytest.raises(Exception, match="does not support"):
        pyo.SolverFactory("highs").solve(built.model)
    pyo.SolverFactory("scip_direct").solve(built.model, options={"display/verblevel": 0})
    n, k = round(built.n.value), round(built.k.value)
    assert k * (n - k) / n * math.log((budget - n + k) / k) ** 2 == pytest.approx(design.precision, rel=1e-4)


def test_a_nonlinear_constraint_is_named_and_the_model_survives():
    built = two_level_model(100)
    built.model.mine = pyo.Constraint(expr=built.n * built.k <= 50)
    with pytest.raises(bd.InputError, match="'mine' is not linear"):
        built.solve()
    built.model.mine.deactivate()
    assert built.solve().runs == 28
