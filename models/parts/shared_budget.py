"""Two studies share one budget. The model splits it, and designs both."""

import pyomo.environ as pyo

import budgetdoe as bd

kiln = bd.grid(heat=[-1, 0, 1], hours=[-1, 0, 1]).eval("cost = 12 + 2 * heat + 4 * hours")
glaze = bd.grid(share=[0, 0.25, 0.5, 0.75, 1]).assign(cost=5)

model = pyo.ConcreteModel()
model.kiln = bd.builders.pyomo_part(bd.Problem(kiln, "quadratic(heat, hours)", criterion="I"))
model.glaze = bd.builders.pyomo_part(bd.Problem(glaze, "share + share**2", criterion="I"))
spent = [
    table["cost"].to_numpy() @ list(part.counts.values()) for table, part in [(kiln, model.kiln), (glaze, model.glaze)]
]
model.budget = pyo.Constraint(expr=sum(spent) <= 200)
model.variance = pyo.Objective(expr=model.kiln.variance + model.glaze.variance)

result = bd.builders.solve_model(model, gap=0.02)
print(result)
for design, cost in zip(result.designs, spent, strict=True):
    print(f"\nspends {pyo.value(cost):g} for a mean prediction variance of {design.value:.3f}\n{design.runs}")
