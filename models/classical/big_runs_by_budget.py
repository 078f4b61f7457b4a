"""With ten runs, how many should be big? The best k creeps towards n/2, and reaches it only at B ≈ 250,343."""

import numpy as np

import budgetdoe as bd
from budgetdoe import plots
from budgetdoe.plots.base import panels

print(f"{'budget':>8}{'best k':>8}{'big cost':>11}{'precision':>12}")
for budget in (10.5, 12, 24, 48, 480, 1200, 4800, 250_000, 251_000):
    design = bd.two_level_design(budget, runs=10)
    print(f"{budget:8g}{design.big_runs:8}{design.big_cost:11.1f}{design.precision:12.6f}")

budgets = np.geomspace(10.5, 1e7, 150)
figure, (panel,) = panels()
panel.step(budgets, [bd.two_level_design(budget, runs=10).big_runs for budget in budgets], where="mid")
panel.set(
    xscale="log", xlabel="budget, in smallest runs", ylabel="best k", yticks=range(6), title="Big runs out of ten"
)
plots.save(figure, "big_runs_by_budget.png")
