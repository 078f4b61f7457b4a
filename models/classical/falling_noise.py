"""How does the best design for the slope move when the noise sd falls as cost^−γ?

It keeps two levels, and while γ < 1/2 the big runs keep the share 1/(1 + W) = 78% of the budget. But they become fewer
and larger: a big run costs W^(−1/|1/2 − γ|) small ones. Past γ = 1/2 it is the big runs that sit at their limit.
"""

import numpy as np
import pandas as pd

import budgetdoe as bd
from budgetdoe import plots
from budgetdoe.classical import two_level_limit
from budgetdoe.plots.base import panels

W, LARGEST, BUDGET = two_level_limit().runs_per_budget, 1e6, 1e9
log_cost = np.linspace(0, np.log(LARGEST), 1001)
candidates = pd.DataFrame({"c": log_cost, "cost": np.exp(log_cost)})


def best(gamma):
    problem = bd.Problem(
        candidates,
        "1 + c",
        criterion=bd.COptimal({"c": 1}),
        constraints=[bd.Budget("cost", BUDGET)],
        noise_sd=candidates.cost**-gamma,
    )
    runs = bd.solve(problem, integer=False).runs
    spent = runs["count"] * runs.cost / BUDGET
    small, big = runs.cost[spent > 1e-3].min(), runs.cost[spent > 1e-3].max()
    law = min(W ** (-1 / abs(0.5 - gamma)), LARGEST) if gamma != 0.5 else LARGEST
    return gamma, small, big, big / small, law, spent[runs.cost > np.sqrt(small * big)].sum()


columns = ["gamma", "small cost", "big cost", "ratio", "law", "big share of budget"]
table = pd.DataFrame([best(gamma) for gamma in np.arange(17) / 16], columns=columns)
print(table[::2].round(3).to_string(index=False))

figure, (panel,) = panels()
panel.semilogy(table.gamma, table[["big cost", "small cost"]], "o-", label=["big runs", "small runs"])
panel.set(
    xlabel="γ, where the noise sd is cost^−γ", ylabel="cost of a run", title="The two levels as noise falls faster"
)
panel.legend(frameon=False)
plots.save(figure, "falling_noise.png")
