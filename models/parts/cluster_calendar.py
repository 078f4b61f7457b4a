"""A scaling plan under a cluster's calendar. Each run must fit whole into one of the windows when machines are free."""

import cvxpy as cp
import numpy as np

import budgetdoe as bd

windows = np.array([3e20, 1.5e20, 1.5e20, 1e20, 1e20])  # FLOPs
sweep = bd.scaling.Sweep(windows.sum(), {"params": 7e9, "tokens": 2e12}, sizes=[7e7, 1.6e8, 4.1e8, 1e9])
runs = sweep.problem.table

booked = cp.Variable((len(runs), len(windows)), boolean=True)
part = bd.builders.cvxpy_part(sweep.problem, cp.sum(booked, axis=1))
fits = runs["flops"].to_numpy() @ booked <= windows
result = bd.builders.solve_model(
    cp.Problem(cp.Minimize(part.variance), [*part.constraints, fits]), gap=0.02, effort=0.3
)

run, window = booked.value.round().nonzero()
calendar = runs.iloc[run][["params", "tokens", "flops"]].assign(window=window).sort_values("window")
print(calendar.to_string(index=False, float_format="{:.3g}".format))
print(f"at least {result.bound / result.objective:.0%} as precise as the best plan that fits the calendar")
