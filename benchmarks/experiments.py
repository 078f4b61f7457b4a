"""Processor seconds for choices, populations, correlated errors, screening and the next batch, by default.

python benchmarks/experiments.py [WORD ...]    # only the cases whose names hold a word
"""

import sys
import time

import numpy as np

import budgetdoe as bd

random = np.random.default_rng(0)


def solved(candidates, response, runs, *constraints, **options):
    limits = [bd.RunCount(runs), *constraints]
    return lambda: bd.solve(bd.Problem(candidates, response, criterion="D", constraints=limits, **options))


def cases():
    roots = random.normal(size=(1000, 3, 10))
    yield "1,000 matrices of 10 parameters, 20 runs", solved(bd.Information(roots.swapaxes(1, 2) @ roots), None, 20)

    products = bd.Sets(3, a=list("xyz"), b=list("pqr"), c=list("uvw"), d=list("klmn"), price=[1, 2, 3, 4])
    guess = np.array([0.5, 1, -0.5, 0.5, 1, 0.3, 0.2, 0.4, 0.6, -0.4])
    for label, draws in {"one guess": guess, "50 draws": random.normal(guess, 0.4, (50, 10))}.items():
        yield f"12 choices of 3 among 432 products, {label}", solved(products, bd.Choice("a+b+c+d+price", draws), 12)

    oral = bd.Nonlinear("70*ka/(v*ka - cl) * (exp(-cl/v*t) - exp(-ka*t))", {"cl": 0.15, "v": 8, "ka": 1})
    group = bd.Population(oral, {"cl": 0.07, "v": 0.02, "ka": 0.6}, additive=0.25, proportional=0.01, subjects=32)
    yield "warfarin, one schedule of 8 times", solved(bd.Sets(8, t=(0.01, 120)), group, 1)

    line = bd.Kernel("t", 0.2)
    yield "AR(1), 5 of 21 times", solved(bd.grid(t=np.linspace(0, 1, 21)), "t", 5, noise_covariance=line)
    yield "AR(1), 5 times on a range", solved(bd.Region(t=(0, 1)), "t", 5, noise_covariance=line)
    field = bd.grid(x=range(20), y=range(20))
    yield "correlated field, 20 of 400 sites", solved(field, "x*y", 20, noise_covariance=bd.Kernel(["x", "y"], 5))
    apart = bd.MinDistance(["x", "y"], 0.26)
    yield "12 runs kept apart on two ranges", solved(bd.Region(x=(0, 1), y=(0, 1)), "quadratic(x, y)", 12, apart)

    main = "a + b + c + d + e + f"
    cube = bd.grid(**dict.fromkeys("abcdef", (-1, 1)))
    yield "6 factors, 12 runs, potential interactions", solved(cube, bd.Potential(main, f"({main})**2"), 12)
    yield "6 factors, 12 runs, unaliased", solved(cube, main, 12, bd.Unaliased(main, f"({main})**2"))

    curve = bd.Nonlinear("base + top * x / (half + x)", {"base": 0, "top": 5, "half": 2})
    problem = bd.Problem(bd.Region(x=(0, 200)), curve, criterion="D", constraints=[bd.RunCount(12)])
    doses = np.repeat([0, 2, 200], 4)
    sheet = {"x": doses, "y": random.normal(1 + 10 * doses / (30 + doses), 0.2)}
    yield "estimates and the next 12 runs of a curve", lambda: bd.next_batch(problem, sheet).design


print(f"{'problem':46} seconds      value  bound")
for name, run in cases():
    if any(word in name for word in sys.argv[1:] or [""]):
        started = time.process_time()
        design = run()
        print(f"{name:46} {time.process_time() - started:7.1f} {design.value:10.6f} {design.efficiency_bound:6.3f}")
