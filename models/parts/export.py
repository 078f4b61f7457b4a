"""Write the model in whole runs as MPS and LP files, solve one with HiGHS alone, and check that answer."""

import re

import highspy
import numpy as np

import budgetdoe as bd

points = bd.grid(x=np.linspace(-1, 1, 9))
points["cost"] = 3 + 2 * points.x
problem = bd.Problem(points, "1 + x + x**2", constraints=[bd.Budget("cost", 30), bd.MaxRepeats(3)])

built = bd.builders.pyomo_model(problem)
print(built.solve(), end="\n\n")  # solving adds the cuts that stand for the criterion
built.write("design.mps", relaxation=True)
built.write("design.lp")

highs = highspy.Highs()
highs.setOptionValue("output_flag", False)
highs.readModel("design.mps")
highs.run()
counts = np.zeros(len(points))
for name, value in zip(highs.getLp().col_names_, highs.getSolution().col_value, strict=True):
    if found := re.search(r"counts\D(\d+)", name):
        counts[int(found[1])] = round(value)
print(f"from the file: {bd.evaluate(problem, counts).value:.7g}")
print(f"relaxed, on SCS: {bd.solve(problem, integer=False, solver='SCS').value:.7g}")
