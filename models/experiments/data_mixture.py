"""Which mixtures of training data to try in 12 proxy runs, against 12 random ones. The losses are simulated."""

import numpy as np
import pandas as pd

import budgetdoe as bd

SOURCES = ["web", "code", "books", "papers", "maths"]
region = bd.Region(mixture=SOURCES, web=(0.1, 1), books=(0, 0.4), maths=(0, 0.3))
model = " + ".join(f"log({source} + 0.01)" for source in SOURCES)
problem = bd.Problem(region, model, criterion="I", constraints=[bd.RunCount(12)], noise_sd=0.02)
design = bd.solve(problem, effort=0.3)
print(design)

random = np.random.default_rng(0)
mixtures = pd.DataFrame(random.dirichlet(np.ones(5), 5000), columns=SOURCES)
mixtures = mixtures.query("web >= 0.1 and books <= 0.4 and maths <= 0.3")
truth = np.array([3.0, -0.12, -0.03, -0.05, -0.04, -0.01])


def regressors(table):
    return problem.gradient(table)[0, :, 0]


def error(runs):
    """Of the fitted loss over all mixtures, after one simulated experiment."""
    rows = regressors(runs)
    fitted = bd.Posterior(rows, rows @ truth + random.normal(0, 0.02, len(rows))).mean
    return np.sqrt(np.mean((regressors(mixtures) @ (fitted - truth)) ** 2))


planned = design.runs.loc[design.runs.index.repeat(design.runs["count"])]
print(f"\nsimulated error, planned mixtures: {np.mean([error(planned) for _ in range(50)]):.4f}")
unplanned = [mixtures.sample(12, random_state=seed) for seed in range(50)]
print(f"simulated error, random mixtures:  {np.mean([error(runs) for runs in unplanned]):.4f}")
