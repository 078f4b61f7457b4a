"""A response surface for a cure that burns when it is both hot and long, and where oven time costs money."""

import budgetdoe as bd

region = bd.Region(
    celsius=(120, 180),
    minutes=(10, 60),
    where="minutes * 2^((celsius - 150)/15) <= 80",
    derived={"cost": "20 + minutes"},
)
problem = bd.Problem(region, "quadratic(celsius, minutes)", criterion="I", constraints=[bd.Budget("cost", 600)])
print(bd.solve(problem, effort=0.3))
