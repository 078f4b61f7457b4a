"""A design inside a facility model. A farm must be opened before it is used, and a crew serves up to six plots."""

import pyomo.environ as pyo

import budgetdoe as bd

rainfall = {"north": -1.0, "east": -0.4, "south": 0.3, "west": 1.0}
rent = {"north": 30, "east": 10, "south": 15, "west": 40}
plots = bd.grid(farm=list(rainfall), nitrogen=[-1, 0, 1])
plots["rain"] = plots["farm"].map(rainfall)

model = pyo.ConcreteModel()
model.trial = bd.builders.pyomo_part(bd.Problem(plots, "rain * nitrogen + nitrogen**2", criterion="I"))
model.open = pyo.Var(list(rent), domain=pyo.Binary)
model.crews = pyo.Var(list(rent), domain=pyo.NonNegativeIntegers)


def used_at(farm):
    return sum(model.trial.counts[i] for i in plots.index[plots["farm"] == farm])


model.served = pyo.Constraint(list(rent), rule=lambda _, farm: used_at(farm) <= 6 * model.crews[farm])
model.opened = pyo.Constraint(list(rent), rule=lambda _, farm: model.crews[farm] <= 2 * model.open[farm])
cost = sum(rent[farm] * model.open[farm] + 12 * model.crews[farm] + 3 * used_at(farm) for farm in rent)
model.budget = pyo.Constraint(expr=cost <= 150)
model.variance = pyo.Objective(expr=model.trial.variance)

result = bd.builders.solve_model(model)
print(result.designs[0], "\n\ncrews:", {farm: model.crews[farm].value for farm in rent}, "cost:", pyo.value(cost))
