"""Are two levels really best? Let each of ten runs have any cost, and compare a bound on all such designs."""

from importlib.util import find_spec

import numpy as np

import budgetdoe as bd
from budgetdoe import builders

print(f"{'budget':>7}{'two levels':>12}{'bound on a grid':>17}{'global bound':>14}")
for budget in (12, 48, 480, 4800):
    two = bd.two_level_design(budget, 10)
    grid = [*np.geomspace(1, budget, 200), two.big_cost]
    on_grid = builders.free_cost_model(budget, 10, grid=grid).solve()
    overall = "needs SCIP"
    if find_spec("pyscipopt"):
        free = builders.free_cost_model(budget, 10).solve()
        overall = f"{free.precision / free.efficiency_bound:.4f}"
    print(f"{budget:7}{two.precision:12.4f}{on_grid.precision / on_grid.efficiency_bound:17.4f}{overall:>14}")
