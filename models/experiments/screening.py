"""Six factors in 12 runs: the most precise design, and one that interactions cannot bias."""

import budgetdoe as bd

table = bd.grid(heat=[140, 200], hours=[1, 3], salt=[0.5, 2], water=[55, 70], yeast=[1, 2], flour=["rye", "wheat"])
main = " + ".join(table.columns)

for name, response in {"most precise": main, "guarded": bd.Potential(main, f"({main})**2")}.items():
    design = bd.solve(bd.Problem(table, response, criterion="D", constraints=[bd.RunCount(12)]), effort=0.2)
    found = bd.diagnose(bd.evaluate(bd.Problem(table, main), design.counts), criteria=())
    error = found.terms["coded_error"].max()
    bias = found.aliases.drop("Intercept").abs().max(axis=None)
    print(f"{name}: largest standard error {error:.2f}, largest alias of a main effect {bias:.2f}")
