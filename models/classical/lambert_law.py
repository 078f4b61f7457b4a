"""With the run count free, the best n and the precision grow in step with the budget: n = WB and 4W²B, W = W₀(1/e)."""

import numpy as np

import budgetdoe as bd
from budgetdoe import plots
from budgetdoe.classical import two_level_limit
from budgetdoe.plots.base import panels

limit = two_level_limit()
print(f"{'B':>8}{'n':>11}{'k':>10}{'n/B':>9}{'k/n':>9}{'big cost':>10}{'precision/B':>13}")
for budget in (10, 24, 100, 1000, 4800, 1e6, 1e9):
    design = bd.two_level_design(budget)
    n, k, precision = design.runs, design.big_runs, design.precision
    print(f"{budget:8g}{n:11}{k:10}{n / budget:9.5f}{k / n:9.5f}{design.big_cost:10.3f}{precision / budget:13.5f}")
print("{:>8}{:30.5f}{:9.5f}{:10.3f}{:13.5f}".format("limit", *limit))

budgets = np.geomspace(5, 5000, 80)
designs = [bd.two_level_design(budget) for budget in budgets]
curves = [
    ("runs / budget", [design.runs for design in designs], limit.runs_per_budget, "W"),
    ("precision / budget", [design.precision for design in designs], limit.precision_per_budget, "4W²"),
]
figure, axes = panels(2)
for panel, (name, values, law, formula) in zip(axes, curves, strict=True):
    panel.semilogx(budgets, values / budgets, ".", label="best design")
    panel.axhline(law, color="0.3", label=f"{formula} = {law:.4f}")
    panel.set(xlabel="budget, in smallest runs", ylabel=name)
    panel.legend(frameon=False)
plots.save(figure, "lambert_law.png")
