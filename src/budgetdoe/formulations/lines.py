"""A line in log compute, fitted to runs whose costs are the decisions. Costs are counted in smallest runs.

With c a run's log cost, the aim is the line's slope, or its height at a `target` log cost T. The noise has variance 1.
"""

from __future__ import annotations

import math
from typing import Any

import pyomo.core as pyo


def define_two_levels(block: Any, budget: float, runs: tuple[int, int], smallest: float, target: float | None) -> None:
    """Of n runs, n − k cost 1 and k have log cost c.

    An unbiased estimate gives the big runs a total weight u, and the small ones a − u, where uc = b. For the slope
    (a, b) = (0, 1), and for the target it is (1, T). So the variance is (u − a)²/(n − k) + u²/k.
    """
    a, b = (0, 1) if target is None else (1, target)
    block.n = n = pyo.Var(domain=pyo.Integers, bounds=runs)
    block.k = k = pyo.Var(domain=pyo.Integers, bounds=(1, runs[1]))
    block.small_runs = pyo.Constraint(
        expr=n - k >= 1 - a
    )  # a slope needs one; a target can be measured where it stands
    block.variance = pyo.Var(domain=pyo.NonNegativeReals)
    block.share = pyo.Var(bounds=(0, 1))  # of the budget
    block.spent = pyo.Expression(expr=budget * smallest * block.share)

    block.criterion = inner = pyo.Block(concrete=True)
    inner.c = c = pyo.Var(bounds=(0, math.log(budget)))
    inner.u = u = pyo.Var(domain=pyo.NonNegativeReals)
    inner.from_small = pyo.Var(domain=pyo.NonNegativeReals)
    inner.from_big = pyo.Var(domain=pyo.NonNegativeReals)
    inner.small = pyo.Var(bounds=(0, runs[1]))
    inner.counting = pyo.Constraint(expr=inner.small == n - k)
    inner.budget = pyo.Constraint(expr=inner.small + k * pyo.exp(c) <= budget * block.share)
    inner.unbiased = pyo.Constraint(expr=u * c == b)
    scale = runs[1]  # the two parts are held times this, which brings them near one
    inner.small_part = pyo.Constraint(expr=scale * (u - a) ** 2 <= inner.from_small * inner.small)
    inner.big_part = pyo.Constraint(expr=scale * u**2 <= inner.from_big * k)
    inner.total = pyo.Constraint(expr=inner.from_small + inner.from_big <= scale * block.variance)
    block.big_cost = pyo.Expression(expr=smallest * pyo.exp(c))


def define_free_costs(block: Any, budget: float, runs: int, smallest: float, target: float | None) -> None:
    """Each run has a log cost of its own. They are in order, which removes the symmetry among the runs.

    With S their sum of squares about the mean, the precision is S for the slope, and for the target
    1/precision = 1/n + (T − mean)²/S.
    """
    total = math.log(budget)
    block.log_costs = c = pyo.Var(range(runs), bounds=(0, total))
    block.ordered = pyo.Constraint(range(runs - 1), rule=lambda _, i: c[i] <= c[i + 1])
    block.share = pyo.Var(bounds=(0, 1))  # of the budget
    block.spent = pyo.Expression(expr=budget * smallest * block.share)
    block.budget = pyo.Constraint(expr=sum(pyo.exp(c[i] - total) for i in c) <= block.share)
    block.mean = pyo.Var(bounds=(0, total))
    block.averaging = pyo.Constraint(expr=runs * block.mean == sum(c.values()))
    spread = sum(c[i] ** 2 for i in c) - runs * block.mean**2
    block.precision = pyo.Var(bounds=(0, runs * total**2 if target is None else runs))
    weight = 1 if target is None else sum((c[i] - target) ** 2 for i in c) / runs
    block.attained = pyo.Constraint(expr=block.precision * weight <= spread)
    block.variance = pyo.Var(domain=pyo.NonNegativeReals)
    block.reciprocal = pyo.Constraint(expr=block.variance * block.precision >= 1)
