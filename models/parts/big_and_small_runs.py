"""The mixed-integer (n, k) model: of n runs, k are big and the rest as small as allowed. Add your own constraints."""

import pyomo.environ as pyo

import budgetdoe as bd

built = bd.builders.two_level_model(3000)
free = built.solve()
print(f"free:        {free.runs} runs, {free.big_runs} of them at a cost of {free.big_cost:.1f}")

# Runs are launched in racks of 32, and there are at most 20 racks.
built.model.racks = pyo.Var(domain=pyo.NonNegativeIntegers, bounds=(0, 20))
built.model.filled = pyo.Constraint(expr=built.n == 32 * built.model.racks)
racked = built.solve()
print(f"whole racks: {racked.runs} runs, {racked.big_runs} of them at a cost of {racked.big_cost:.1f}")
print(f"that keeps {racked.precision / free.precision:.1%} of the precision")
