"""Write a model as the exact problem and as a linear relaxation, solve the second with HiGHS alone, and score that."""

import re

import highspy
import numpy as np

import budgetdoe as bd

points = bd.grid(x=np.linspace(-1, 1, 9)).eval("cost = 3 + 2 * x")
problem = bd.Problem(points, "1 + x + x**2", criterion="A", constraints=[bd.Budget("cost", 30), bd.MaxRepeats(3)])

built = bd.builders.pyomo_model(problem)
built.write("design.lp")  # for a solver that takes quadratic constraints, such as SCIP
built.write("relaxation.mps", relaxation=True)

highs = highspy.Highs()
highs.setOptionValue("output_flag", False)
highs.readModel("relaxation.mps")
highs.run()
counts = np.zeros(len(points))
for name, value in zip(highs.getLp().col_names_, highs.getSolution().col_value, strict=True):
    if found := re.search(r"counts_(\d+)", name):
        counts[int(found[1])] = round(value)
print(f"the file's bound {highs.getObjectiveValue():.5f}, its design {bd.evaluate(problem, counts).value:.5f}")
print(f"the best design  {built.solve().value:.5f}")
