"""Bounds where the plain relaxation is weak, and relaxed E and G: python benchmarks/bounds.py [COVARIANCE.csv ...]

Each file holds the covariance of readings at some sites, with no header. Choosing a sixth, a third and half of them
for the greatest entropy is then timed too.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import time
from pathlib import Path

import numpy as np

import budgetdoe as bd

random = np.random.default_rng(0)


def cases():
    modes = np.array(sorted(np.ndindex(30, 30), key=lambda mode: mode[0] ** 2 + mode[1] ** 2)[:300])
    rows = np.cos(np.pi * random.random((5000, 1, 2)) * modes).prod(axis=2)
    prior = bd.Prior(sd=10 / (1 + (modes**2).sum(axis=1) / 10))
    for criterion in "AD":
        problem = bd.Problem(rows, criterion=criterion, prior=prior, constraints=[bd.RunCount(30), bd.MaxRepeats(1)])
        yield f"30 of 5,000 sites, 300 modes, {criterion}", problem, {}

    plots = bd.SplitPlots("a*b*c", by="plot", hard="a", sd=2)
    table = bd.grid(a=[-1, 1], plot=range(6), b=[-1, 1], c=[-1, 1])
    limits = [bd.RunCount(16), bd.MaxLevels(plots.columns, 4)]
    yield "16 runs in 4 of 12 whole plots, D", bd.Problem(table, plots, criterion="D", constraints=limits), {}
    limits = [plots.budget(40, per_plot=5)]
    yield "the same plots under a budget, A", bd.Problem(table, plots, criterion="A", constraints=limits), {}

    for criterion, size in (("E", 30), ("E", 60), ("G", 30)):
        problem = bd.Problem(random.normal(size=(2000, size)), criterion=criterion, constraints=[bd.RunCount(1)])
        yield f"relaxed {criterion}, 2,000 × {size}", problem, {"integer": False}

    for path in map(Path, sys.argv[1:]):
        covariance = np.loadtxt(path, delimiter=",")
        sites = np.eye(len(covariance))
        noise = np.linalg.eigvalsh(covariance)[0] / 2
        for chosen in (len(sites) // 6, len(sites) // 3, len(sites) // 2):
            limits = [bd.RunCount(chosen), bd.MaxRepeats(1)]
            problem = bd.Problem(
                sites, criterion="D", prior=covariance - noise * sites, noise_sd=noise**0.5, constraints=limits
            )
            yield f"{chosen} of {len(sites)} sites of {path.stem}, D", problem, {"time_limit": 20}


print("| Problem | Seconds | Bound |\n|---|---:|---:|")
for name, problem, options in cases():
    started = time.process_time()
    design = bd.solve(problem, **options)
    print(f"| {name} | {time.process_time() - started:.2f} | {design.efficiency_bound:.4f} |", flush=True)
