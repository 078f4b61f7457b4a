"""When to sample the reaction A → B → C, if each sample measures A and B with correlated errors."""

import budgetdoe as bd

reactant = bd.Nonlinear("exp(-k1*minutes)", {"k1": 0.7})
product = bd.Nonlinear("k1/(k1 - k2) * (exp(-k2*minutes) - exp(-k1*minutes))", {"k1": 0.7, "k2": 0.2})
problem = bd.Problem(
    bd.Region(minutes=(0, 30)),
    bd.MultiResponse([reactant, product], covariance=[[1, 0.4], [0.4, 2]]),
    criterion="D",
    constraints=[bd.RunCount(10)],
)
print(bd.solve(problem, effort=0.3))
