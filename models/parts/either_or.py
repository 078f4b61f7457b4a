"""An either-or, as a Pyomo disjunction: the oven can run hot or long on more than two runs, but not both."""

import pyomo.environ as pyo
from pyomo.gdp import Disjunction

import budgetdoe as bd

runs = bd.grid(heat=[150, 175, 200], hours=[1, 2, 3]).eval("cost = 10 * hours + heat / 10")
model = pyo.ConcreteModel()
model.trial = bd.builders.pyomo_part(
    bd.Problem(runs, "quadratic(heat, hours)", criterion="D", constraints=[bd.Budget("cost", 500)])
)
hot, long = (sum(model.trial.counts[i] for i in runs.query(which).index) for which in ("heat == 200", "hours == 3"))
model.either = Disjunction(expr=[[hot <= 2], [long <= 2]])
model.variance = pyo.Objective(expr=model.trial.variance)

print(bd.builders.solve_model(model).designs[0])
print(f"\nhot runs: {pyo.value(hot)}, long runs: {pyo.value(long)}")
