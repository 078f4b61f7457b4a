"""Where to put 10 soil probes in a field whose errors are correlated, at least 15 metres apart."""

import budgetdoe as bd

field = bd.grid(east=range(0, 101, 10), north=range(0, 61, 10))
errors = bd.Kernel(["east", "north"], 25, "matern32", nugget=0.1)
limits = [bd.RunCount(10), bd.MinDistance(["east", "north"], 15)]

problem = bd.Problem(field, "east*north", criterion="D", constraints=limits, noise_covariance=errors)
design = bd.solve(problem, effort=0.2)
print(design.runs.to_string(index=False))

careless = bd.solve(bd.Problem(field, "east*north", criterion="D", constraints=limits), effort=0.2)
print(f"ignoring the correlation is {1 / bd.relative_efficiency(design, careless.counts):.0%} efficient")
