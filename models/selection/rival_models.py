"""Does the rate saturate as a hyperbola or as an exponential? Spend 60 on the runs that best tell the two apart."""

import numpy as np
import pandas as pd

import budgetdoe as bd
from budgetdoe import selection

candidates = pd.DataFrame({"x": np.linspace(0.25, 6, 24)})
candidates["cost"] = 1 + candidates["x"]
rivals = {
    "hyperbola": bd.Nonlinear("a*x/(b+x)", {"a": 1, "b": 1}),
    "exponential": bd.Nonlinear("a*(1-exp(-b*x))", {"a": 0.83, "b": 0.85}),
}
problem = selection.discrimination_problem(candidates, rivals, constraints=[bd.Budget("cost", 60)], noise_sd=0.02)
print(bd.solve(problem))
