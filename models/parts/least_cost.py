"""The least cost for a precision: the cost is the objective, and the variance is a constraint."""

import cvxpy as cp

import budgetdoe as bd

doses = bd.grid(dose=[0, 1, 2, 4, 8]).eval("cost = 10 + 5 * dose")
problem = bd.Problem(doses, "dose + dose**2", criterion="I")

for integer in (False, True):
    part = bd.builders.cvxpy_part(problem, integer=integer)
    model = cp.Problem(cp.Minimize(doses["cost"].to_numpy() @ part.counts), [*part.constraints, part.variance <= 0.2])
    result = bd.builders.solve_model(model)
    kind = "whole runs" if integer else "fractions"
    print(f"{kind:11} cost {result.objective:.2f} (at least {result.bound:.2f}), counts {part.counts.value.round(2)}")
