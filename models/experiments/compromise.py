"""Between two criteria: a weighted mean of both, or the best for one while at least 95% efficient for the other."""

import numpy as np
import pandas as pd

import budgetdoe as bd

settings = bd.grid(a=np.linspace(-1, 1, 5), b=np.linspace(-1, 1, 5))
settings["cost"] = 3 + settings.a
goals = {
    "A": ("A", []),
    "D": ("D", []),
    "A and D, equally": (bd.Weighted(["A", "D"]), []),
    "A, at least 95% for D": ("A", [bd.MinEfficiency("D", 0.95)]),
}

efficiencies = {}
for name, (criterion, floors) in goals.items():
    problem = bd.Problem(settings, "quadratic(a, b)", criterion=criterion, constraints=[bd.Budget("cost", 60), *floors])
    counts = bd.solve(problem, integer=False).counts
    plain = bd.Problem(settings, "quadratic(a, b)", constraints=[bd.Budget("cost", 60)])
    efficiencies[name] = bd.diagnose(bd.evaluate(plain, counts), criteria=["A", "D"]).efficiencies
print(pd.DataFrame(efficiencies).T.round(3))
