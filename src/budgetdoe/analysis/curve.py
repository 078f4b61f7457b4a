"""The best precision at each of several budgets."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.analysis.spending import Spending, open_limit
from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.inputs import cases_of, positive
from budgetdoe.problem.constraints import Budget
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Values
from budgetdoe.solving.routes import solve


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionCurve:
    """`table` has a row, and `designs` an entry, for each budget in rising order. A budget too small has None."""

    table: pd.DataFrame
    designs: tuple[Design | None, ...]
    cost_name: str
    meaning: str

    def __str__(self) -> str:
        return f"{self.meaning} against {self.cost_name}\n\n{self.table.to_string(index=False)}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False)


def precision_curve(
    problem: Problem, budgets: ArrayLike, *, cost: Values | Budget | None = None, **options: Any
) -> PrecisionCurve:
    """The best value at each of `budgets`, never worse at a larger one. `options` go to `solve`, for each budget.

    `cost` is as in `cheapest`. The solves are independent, and run in parallel under `joblib.parallel_config`.
    """
    from joblib import Parallel, delayed

    spending = open_limit(problem, cost)
    problem.resolved.loss(1)
    limits = np.unique(positive(cases_of(budgets, "budgets"), "budgets", or_zero=True))
    if not len(limits):
        raise InputError("budgets is empty. Give one or more.")
    options = {"effort": 0.2} | options
    solved = Parallel()(delayed(_attempt)(spending, limit, options) for limit in limits)
    if isinstance(solved[-1], Exception):
        raise solved[-1]
    designs: list[Design | None] = []
    rows, best, least = [], None, math.inf
    for limit, design in zip(limits, solved, strict=True):
        row = {"budget": limit}
        if isinstance(design, Design):
            if (
                loss := problem.resolved.loss(design.value)
            ) <= least:  # else a smaller budget's design is still the best
                best, least = design, loss
            assert best is not None
            bound = min(design.efficiency_bound * math.exp(loss - least), 1)
            row |= {"cost": best.usage[spending.name].used, "runs": best.counts.sum(), "value": best.value}
            row |= {"efficiency_bound": bound}
        rows.append(row)
        designs.append(best if isinstance(design, Design) else None)
    return PrecisionCurve(pd.DataFrame(rows), tuple(designs), spending.name, problem.resolved.criterion.meaning)


def _attempt(spending: Spending, limit: float, options: dict[str, Any]) -> Design | Exception:
    try:
        return solve(spending.within(limit), **options)
    except (Infeasible, NotEstimable) as error:
        return error
