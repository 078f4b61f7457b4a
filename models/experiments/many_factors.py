"""Curvature and main effects of 15 three-level factors in 40 runs, from a grid of 14 million that is never listed."""

import budgetdoe as bd

names = [f"x{number}" for number in range(1, 16)]
region = bd.Region({name: [-1, 0, 1] for name in names}, where="x1 + x2 + x3 <= 2")
model = " + ".join(f"{name} + {name}**2" for name in names)
print(bd.solve(bd.Problem(region, model, criterion="D", constraints=[bd.RunCount(40)]), effort=0.5))
