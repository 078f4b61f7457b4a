"""Processor seconds for everyday problems on regions and in blocks, and for 15 three-level factors.

python benchmarks/regions.py [WORD ...]    # only the cases whose names hold a word
"""

import sys
import time

import budgetdoe as bd

LEVELS = [-1, 0, 1]


def cases():
    logistic = bd.GLM("a + b + c + a:b", "logistic", [0.5, 1, -0.8, 0.3, 0.4])
    yield "logistic, 3 ranges, 100 runs", bd.Region(a=(-2, 2), b=(-2, 2), c=(-2, 2)), logistic, "D", [bd.RunCount(100)]

    several = bd.MultiResponse(["quadratic(a, b, c)", "a + b + c"], [[1, 0.5], [0.5, 1]])
    yield (
        "two responses, 3 ranges, 20 runs",
        bd.Region(a=(-1, 1), b=(-1, 1), c=(-1, 1)),
        several,
        "D",
        [bd.RunCount(20)],
    )

    cut = bd.Region(dict.fromkeys("abcde", (0, 1)), k=["u", "v"], where="a + b <= 1.5", derived={"cost": "1 + a + 2*b"})
    yield "quadratic, 5 cut ranges, a budget", cut, "quadratic(a, b, c, d, e) + k", "D", [bd.Budget("cost", 80)]

    mixture = bd.Region(mixture=list("abcde"), a=(0.1, 0.6), b=(0, 0.3))
    yield "mixture of 5, quadratic, 25 runs", mixture, "0 + (a + b + c + d + e)**2", "I", [bd.RunCount(25)]

    days = bd.Blocks("quadratic(a, b, c, d)", "day", sd=1)
    table = bd.grid(day=range(6), a=LEVELS, b=LEVELS, c=LEVELS, d=LEVELS)
    yield "6 random blocks of 5, 4 factors", table, days, "D", [days.size(5)]

    plots = bd.SplitPlots("quadratic(a, b, c, d)", "plot", hard=["a", "b"], sd=1)
    table = bd.grid(plot=[1, 2], a=LEVELS, b=LEVELS, c=LEVELS, d=LEVELS)
    yield (
        "split plots, 2 hard and 2 easy factors",
        table,
        plots,
        "D",
        [plots.budget(90, per_plot=5), plots.size(at_most=4)],
    )

    names = [f"x{index}" for index in range(15)]
    region, model = bd.Region(dict.fromkeys(names, LEVELS)), f"quadratic({', '.join(names)})"
    for criterion in "DA":
        yield f"15 factors, quadratic, 160 runs, {criterion}", region, model, criterion, [bd.RunCount(160)]


print(f"{'problem':42} seconds      value  bound")
for name, candidates, response, criterion, constraints in cases():
    if any(word in name for word in sys.argv[1:] or [""]):
        started = time.process_time()
        design = bd.solve(bd.Problem(candidates, response, criterion=criterion, constraints=constraints))
        print(f"{name:42} {time.process_time() - started:7.1f} {design.value:10.5g} {design.efficiency_bound:6.3f}")
