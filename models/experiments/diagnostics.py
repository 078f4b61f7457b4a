"""A face-centred composite design against the D-optimal design for the same money, where heat is dear."""

import numpy as np

import budgetdoe as bd
from budgetdoe.plots import designs, save

settings = bd.grid(heat=np.linspace(-1, 1, 11), time=np.linspace(-1, 1, 11))
settings["cost"] = 10 + 5 * settings.heat
problem = bd.Problem(settings, "quadratic(heat, time)", criterion="D", constraints=[bd.Budget("cost", 130)])

on_grid = settings.heat.isin([-1, 0, 1]) & settings.time.isin([-1, 0, 1])
composite = bd.evaluate(problem, on_grid + 4 * ((settings.heat == 0) & (settings.time == 0)))
optimal = bd.solve(problem)

print(bd.diagnose(optimal, effects=1.5), end="\n\n")
for criterion in "DAI":
    efficiency = bd.relative_efficiency(composite, optimal, criterion)
    print(f"{criterion}-efficiency of the composite design: {efficiency:.0%}")
print(bd.run_sheet(optimal, seed=1).to_string(index=False))

save(designs.design(optimal), "design.png")
save(designs.sensitivity(composite), "sensitivity.png")
save(designs.prediction_variance(optimal), "prediction_variance.png")
