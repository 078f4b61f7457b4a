"""When should blood be sampled if the drug's half-life could be anything from 1 to 16 hours?"""

import numpy as np

import budgetdoe as bd

times = bd.grid(hours=[0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24, 36])
times["cost"] = np.where(times.hours > 8, 3, 1)  # late samples need an overnight stay


def problem(half_life, criterion):
    model = bd.Nonlinear("peak * 0.5 ** (hours / half_life)", {"peak": 1, "half_life": half_life})
    return bd.Problem(times, model, criterion=criterion, constraints=[bd.Budget("cost", 16)])


half_lives = [1, 2, 4, 8, 16]
judge = problem(half_lives, bd.WorstCase("D"))
for name, asked in {"one guess": problem(4, "D"), "average": problem(half_lives, "D"), "worst case": judge}.items():
    design = bd.solve(asked)
    samples = ", ".join(f"{count} at {hours:g} h" for hours, count in design.runs[["hours", "count"]].itertuples(False))
    print(f"{name:>10}: at worst {bd.evaluate(judge, design.counts).value:.0%} efficient, with {samples}")
