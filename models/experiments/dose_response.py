"""Which doses to give 60 animals, when the logistic curve's slope is only roughly known."""

import budgetdoe as bd

guesses = {"Intercept": -3, "log(dose)": [0.8, 1.0, 1.2, 1.5]}
problem = bd.Problem(
    bd.Region(dose=(0.1, 500), derived={"cost": "10 + 0.05*dose"}),
    bd.GLM("log(dose)", "logistic", guesses),
    criterion="D",
    constraints=[bd.RunCount(at_most=60), bd.Budget("cost", 680)],
)
print(bd.solve(problem, effort=0.3))
