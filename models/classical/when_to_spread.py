"""When does it pay to space the runs out? When the budget is large enough to resolve the line's own error.

Runs cost 1 to 1,000 and the aim is a forecast at 100,000. The truth is a line plus either a curvature term or a smooth
misfit, with a Gaussian prior. Curvature never calls for more than three levels; misfit calls for a ladder.
"""

import numpy as np
import pandas as pd

import budgetdoe as bd
from budgetdoe import plots
from budgetdoe.plots.base import panels

cost = np.geomspace(1, 1000, 31)
c = np.log([*cost, 1e5])  # the last is the target


def misfit(sd, length):
    """Columns whose weights, if standard normal, give a Matérn 3/2 process in log cost."""
    distance = np.sqrt(3) * np.abs(c - c[:, None]) / length
    return sd * np.linalg.cholesky((1 + distance) * np.exp(-distance))


DEPARTURES = {"curvature": 0.02 * c[:, None] ** 2, "smooth misfit": misfit(sd=0.1, length=2)}  # the noise sd is 1


def problem(departure, budget):
    rows = np.column_stack([np.ones_like(c), c, departure])
    prior = bd.Prior(sd=[np.inf, np.inf, *np.ones(departure.shape[1])])
    return bd.Problem(rows[:-1], criterion=bd.COptimal(rows[-1]), prior=prior, constraints=[bd.Budget(cost, budget)])


results = []
figure, axes = panels(2)
for panel, (name, departure) in zip(axes, DEPARTURES.items(), strict=True):
    for budget in np.geomspace(1e1, 1e7, 7):
        doubting = problem(departure, budget)
        design = bd.solve(doubting, integer=False)
        trusting = bd.solve(problem(departure[:, :0], budget), integer=False)
        shares = design.counts * cost / budget
        used = shares > 1e-6
        rivals = trusting.counts, np.full(len(cost), budget / cost.sum())
        results.append((name, budget, used.sum(), *(design.value / bd.evaluate(doubting, x).value for x in rivals)))
        panel.scatter(np.full(used.sum(), budget), cost[used], s=5 + 250 * shares[used], color="C0", linewidths=0)
    panel.set(xscale="log", yscale="log", xlabel="budget", ylabel="cost of a run (size: share of budget)", title=name)
table = pd.DataFrame(results, columns=["truth", "budget", "levels", "two-level efficiency", "ladder efficiency"])
print(table.round(3).to_string(index=False))
plots.save(figure, "when_to_spread.png")
