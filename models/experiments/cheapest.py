"""What does it cost to measure a drug's half-effect dose to within 0.5? Higher doses use more of the compound."""

import numpy as np

import budgetdoe as bd

doses = bd.grid(dose=np.geomspace(0.1, 100, 16).round(2))
doses["cost"] = (20 + 1.5 * doses.dose).round()
problem = bd.Problem(
    doses,
    bd.Nonlinear("base + top * dose / (half + dose)", {"base": 0, "top": 100, "half": 5}),
    criterion=bd.COptimal({"half": 1}),
    noise_sd=6,
    constraints=[bd.Quota("dose > 50", at_most=4, name="high doses")],
)

print(bd.cheapest(problem, standard_errors={"half": 0.5}, cost="cost"), end="\n\n")

curve = bd.precision_curve(problem, [250, 500, 1000, 2000, 4000], cost="cost")
print(curve)
bd.plots.save(bd.plots.designs.precision_curve(curve), "precision_curve.png")
