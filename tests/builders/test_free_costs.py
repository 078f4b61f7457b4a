import itertools

import numpy as np
import pyomo.core as pyo
import pytest

import budgetdoe as bd
from budgetdoe.builders import free_cost_model
from budgetdoe.classical import LineDesign

CASES = [(10.5, None), (24, None), (480, None), (4800, None), (48, 1000)]


@pytest.mark.parametrize(("budget", "target"), CASES)
def test_scip_proves_that_two_levels_are_best(budget, target):
    pytest.importorskip("pyscipopt")
    free = free_cost_model(budget * 1e17, 10, smallest=1e17, target=target and target * 1e17).solve()
    two = bd.two_level_design(budget, 10, target=target)
    assert free.costs.sum() <= budget * 1e17
    assert free.costs / 1e17 == pytest.approx(two.costs, rel=1e-2)
    assert free.precision / free.efficiency_bound == pytest.approx(two.precision, rel=1e-5)


@pytest.mark.parametrize(("budget", "target"), CASES)
def test_two_levels_are_best_on_a_grid(budget, target):
    two = bd.two_level_design(budget, 10, target=target)
    free = free_cost_model(budget, 10, target=target, grid=[*np.geomspace(1, budget, 100), two.big_cost]).solve()
    assert free.costs.tolist() == two.costs.tolist()
    assert free.efficiency_bound > 1 - 1e-6


@pytest.mark.parametrize("target", [None, 4, 6, 100])
@pytest.mark.parametrize("budget", [9, 23, 60])
def test_the_grid_model_equals_enumeration(budget, target):
    grid = [1, 2, 3, 5, 8, 13, 21]
    built = free_cost_model(budget, 5, target=target, grid=grid)
    built.model.mine = pyo.Constraint(expr=built.counts[0] <= 2)
    allowed = [c for c in itertools.combinations_with_replacement(grid, 5) if sum(c) <= budget and c.count(1) <= 2]
    best = min(LineDesign(c).variance_at(target) if target else LineDesign(c).slope_variance for c in allowed)
    assert built.solve().precision == pytest.approx(1 / best)


@pytest.mark.parametrize(
    ("grid", "message"),
    [([0.5, 2], "at least smallest"), ([1], "two or more"), ([5, 6], "runs .* budget"), ([1.1, 50], "only one cost")],
)
def test_a_useless_grid_is_named(grid, message):
    with pytest.raises(bd.BudgetDoeError, match=message):
        free_cost_model(12, 10, grid=grid).solve()
