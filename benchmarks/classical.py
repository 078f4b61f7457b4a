"""CPU seconds for the (n, k) model, from building it to the checked design, and for the free-cost models.

python benchmarks/classical.py
"""

import time
from importlib.util import find_spec

import numpy as np
import pyomo.environ as pyo

from budgetdoe.builders import free_cost_model, two_level_model

random = np.random.default_rng(0)


def timed(build, *arguments, **options):
    start = time.process_time()
    design = build(*arguments, **options).solve()
    return time.process_time() - start, 1 - design.efficiency_bound


def report(name, results):
    seconds, gaps = np.array(results).T
    print(f"{name:44}{len(seconds):6}{np.median(seconds):9.3f}{seconds.max():9.3f}{gaps.max():11.1e}")


def many_runs(budget):
    built = two_level_model(budget)
    built.model.many = pyo.Constraint(expr=built.n >= 0.7 * budget)
    return built


def half_planes(budget):
    """One to three random half-planes that pass near a random pair."""
    built, n = two_level_model(budget), random.uniform(2, budget)
    k = random.uniform(1, n)
    built.model.sides = pyo.ConstraintList()
    for a, b in random.normal(size=(random.integers(1, 4), 2)).tolist():
        built.model.sides.add(a * built.n + b * built.k <= a * n + b * k + 3)
    return built


print(f"{'':44}{'cases':>6}{'median':>9}{'slowest':>9}{'worst gap':>11}")
large, medium = np.geomspace(10, 1e9, 100), np.geomspace(100, 1e6, 30)
report("slope, budgets to 1e9", [timed(two_level_model, budget) for budget in large])
report("target 1e4, budgets to 1e9", [timed(two_level_model, budget, target=1e4) for budget in large])
report("n >= 0.7B, budgets to 1e6", [timed(many_runs, budget) for budget in medium])
report("random half-planes, budget 1e6", [timed(half_planes, 1e6) for _ in range(40)])
budgets = (12, 24, 48, 480, 1200, 4800)
grids = [timed(free_cost_model, budget, 10, grid=np.geomspace(1, budget, 200)) for budget in budgets]
report("ten free costs, grid of 200, HiGHS", grids)
if find_spec("pyscipopt"):
    report("ten free costs, SCIP", [timed(free_cost_model, budget, 10) for budget in budgets])
