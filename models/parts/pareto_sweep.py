"""Two criteria on the same runs. A Parameter sweeps the trade between them, and the model is compiled only once."""

import cvxpy as cp
import numpy as np

import budgetdoe as bd

points = bd.grid(x=np.linspace(-1, 1, 21))
counts = cp.Variable(len(points))
slope, curve = (
    bd.builders.cvxpy_part(bd.Problem(points, "x + x**2", criterion=bd.COptimal({term: 1})), counts)
    for term in ("x", "x**2")
)
allowed = cp.Parameter(nonneg=True)
constraints = [*slope.constraints, *curve.constraints, cp.sum(counts) <= 20, curve.variance <= allowed]
model = cp.Problem(cp.Minimize(slope.variance), constraints)

print("variance of curvature, of slope; runs at the centre")
for allowed.value in (0.2001, 0.25, 0.4, 1.0):
    model.solve(cp.CLARABEL)
    print(f"{allowed.value:8.2f} {slope.variance.value:8.4f} {counts.value[10]:8.2f}")
