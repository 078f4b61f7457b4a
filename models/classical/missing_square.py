"""The commonly quoted table and the law n ≈ 0.477B, beside the right ones.

The slope's precision is k(n − k)/n · log((B − n + k)/k)². Both quoted results follow from dropping the square.
"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import budgetdoe as bd
from budgetdoe.classical import LineDesign, two_level_limit


def without_square(n, k, budget):
    return k * (n - k) / n * np.log((budget - n + k) / k)


def true_precision(n, k, budget):
    return 1 / LineDesign([1, (budget - n + k) / k], [n - k, k]).slope_variance


rows = {}
for budget in (10.5, 12, 24, 48, 480, 1200, 4800):
    right, quoted = bd.two_level_design(budget, 10), 1 + without_square(10, np.arange(1, 10), budget).argmax()
    rows[budget] = right.big_runs, right.precision, quoted, true_precision(10, quoted, budget)
table = pd.DataFrame(rows.values(), rows, ["best k", "precision", "quoted k", "its precision"])
print("Ten runs, by budget", table.to_string(), sep="\n")

# Both objectives are homogeneous of degree one in (n, k, B), so B = 1 gives the laws.
quoted = minimize(lambda x: -without_square(*x, 1), [0.5, 0.1], method="Nelder-Mead", tol=1e-10)
limit = two_level_limit()
laws = pd.DataFrame(
    {
        "n/B": [limit.runs_per_budget, quoted.x[0]],
        "claimed precision/B": [limit.precision_per_budget, -quoted.fun],
        "true precision/B": [limit.precision_per_budget, true_precision(*quoted.x, 1)],
    },
    ["right", "quoted"],
)
print("\nRun count free", laws.round(4).to_string(), sep="\n")
