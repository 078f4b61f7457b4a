"""The best ten runs for the slope, against ten equally spaced runs that cost the same in all."""

import numpy as np
from scipy.optimize import brentq

import budgetdoe as bd
from budgetdoe import plots
from budgetdoe.classical import LineDesign
from budgetdoe.plots.base import panels

RUNS = 10


def precisions(budget):
    top = brentq(lambda top: np.geomspace(1, top, RUNS).sum() - budget, 1, budget)
    return {
        "two levels": bd.two_level_design(budget, RUNS).precision,
        "even in log cost": 1 / LineDesign(np.geomspace(1, top, RUNS)).slope_variance,
        "even in cost": 1 / LineDesign(np.linspace(1, 2 * budget / RUNS - 1, RUNS)).slope_variance,
    }


names = list(precisions(100))
print(f"{'budget':>8}" + "".join(f"{name:>18}" for name in names))
for budget in (12, 24, 48, 480, 4800, 100_000):
    print(f"{budget:8}" + "".join(f"{precision:18.3f}" for precision in precisions(budget).values()))

budgets = np.geomspace(11, 1e5, 60)
figure, (panel,) = panels()
panel.semilogx(budgets, [list(precisions(budget).values()) for budget in budgets], label=names)
panel.set(xlabel="budget, in smallest runs", ylabel="precision of the slope", title="Ten runs, placed three ways")
panel.legend(frameon=False)
plots.save(figure, "equal_spacing.png")
