"""Designs inside users' models.

python benchmarks/hosts.py enumerate CASES [FIRST]   random hosts, on solve_model and on SCIP alone, against enumeration
python benchmarks/hosts.py time                      building parts, and solving some larger models
"""

import gc
import sys
import time
from collections import Counter
from pathlib import Path

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

import budgetdoe as bd
from budgetdoe import builders

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from random_hosts import CvxpyHost, PyomoHost, check_scip, check_solve_model, total


def enumerate_cases(cases, first=0):
    """The two libraries take turns."""
    failures, endings = 0, Counter()
    for seed in range(first, first + cases):
        library = (PyomoHost, CvxpyHost)[seed % 2]
        for check in (check_solve_model, check_scip):
            try:
                endings[check.__name__, check(seed, library) or "right"] += 1
            except Exception as error:
                failures += 1
                print(f"seed {seed}, {library.__name__}, {check.__name__}: {error!r}", flush=True)
    print(
        f"{cases} cases, {failures} failures",
        *(f"{' '.join(key)}: {count}" for key, count in endings.items()),
        sep="\n",
    )
    return failures


def timed(label, work):
    gc.collect()  # or the last case's model would be freed on this one's time
    start = time.process_time()
    result = work()
    gap = f"{abs(1 - result.bound / result.objective):.2%}" if isinstance(result, builders.ModelResult) else ""
    print(f"| {label} | {time.process_time() - start:.2f} | {gap} |", flush=True)


def time_models():
    random = np.random.default_rng(0)
    builders.solve_model(either_or(random.normal(size=(10, 2)), 6))  # pay for the imports
    builders.solve_model(least_cost(random.normal(size=(10, 2)), random))
    print("| Work | CPU seconds | Gap |\n|---|---|---|")
    for count in (2000, 20_000):
        rows = random.normal(size=(count, 20))
        for criterion in "AD":
            problem = bd.Problem(rows, criterion=criterion, constraints=[bd.RunCount(40)])
            for build in (builders.cvxpy_part, builders.pyomo_part):
                timed(f"`{build.__name__}`, {criterion}, {count:,} × 20", lambda b=build, p=problem: b(p))
    for count, size in ((100, 5), (2000, 20)):
        rows = random.normal(size=(count, size))
        models = {"least cost, relaxed": least_cost(rows, random), "an either-or": either_or(rows, 2 * size)}
        for name, model in (models | {"a schedule over 5 days": schedule(rows, random)}).items():
            timed(f"{name}, {count:,} × {size}", lambda model=model: builders.solve_model(model))


def least_cost(rows, random):
    part, flops = builders.cvxpy_part(bd.Problem(rows)), 10 ** random.uniform(17, 21, len(rows))
    return cp.Problem(cp.Minimize(flops @ part.counts), [*part.constraints, part.variance <= 0.01])


def either_or(rows, runs):
    model = pyo.ConcreteModel()
    model.trial = builders.pyomo_part(bd.Problem(rows, constraints=[bd.RunCount(runs)]))
    model.switch = pyo.Var(domain=pyo.Binary)
    first, second = (total(rows[:, column] > 0, model.trial.counts.values()) for column in (0, 1))
    model.first = pyo.Constraint(expr=first <= runs // 8 + runs * model.switch)
    model.second = pyo.Constraint(expr=second <= runs // 8 + runs * (1 - model.switch))
    model.variance = pyo.Objective(expr=model.trial.variance)
    return model


def schedule(rows, random):
    by_day = cp.Variable((len(rows), 5), integer=True)
    part = builders.cvxpy_part(bd.Problem(rows, criterion="D"), cp.sum(by_day, axis=1))
    fits = random.integers(2, 7, len(rows)) @ by_day <= rows.shape[1] * random.uniform(1, 2, 5)
    return cp.Problem(cp.Minimize(part.variance), [*part.constraints, by_day >= 0, fits])


if __name__ == "__main__":
    sys.exit(bool(time_models() if sys.argv[1] == "time" else enumerate_cases(*map(int, sys.argv[2:]))))
