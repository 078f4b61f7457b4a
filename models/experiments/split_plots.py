"""Heating the oven costs as much as five trays, and it holds four. The budget decides how many bakes to run."""

import budgetdoe as bd

bakes = bd.SplitPlots("quadratic(oven, flour, sugar)", by="bake", hard="oven", sd=1.0)
candidates = bd.grid(oven=[-1, 0, 1], bake=[1, 2, 3], flour=[-1, 0, 1], sugar=[-1, 0, 1])
limits = [bakes.budget(50, per_plot=5, per_run=1), bakes.size(at_most=4)]
print(bd.solve(bd.Problem(candidates, bakes, criterion="D", constraints=limits), effort=0.3))
