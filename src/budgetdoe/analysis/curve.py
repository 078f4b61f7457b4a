"""The best precision at each of several budgets."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.analysis.spending import Spending, open_limit
from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.inputs import cases_of, positive
from budgetdoe.parallel import in_parallel
from budgetdoe.problem.constraints import Budget
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Values
from budgetdoe.solving.routes import solve

Found = TypeVar("Found", bound=Design)


class Point(NamedTuple, Generic[Found]):
    """A budget's `own` design, or why it has none; and the `best` design of this budget and the smaller ones."""

    budget: float
    own: Found | Exception
    best: Found | None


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
    """Solve a problem at several budgets. The solves run in parallel under `joblib.parallel_config`.

    Args:
        problem: The `Problem`.
        budgets: The amounts to try.
        cost: What they limit, as for `cheapest`.
        **options: For `solve`, at each budget. `effort` is 0.2 by default.

    Returns:
        A curve with a `table` and the `designs`, which never gets worse as the budget grows. A budget that is too small
        has NaN and None.

    Examples:
        >>> problem = bd.Problem({"treated": [0, 1]}, "treated", criterion="A")
        >>> bd.precision_curve(problem, [1, 10, 20]).table[["budget", "value"]].round(3)
           budget  value
        0     1.0    NaN
        1    10.0  0.583
        2    20.0  0.292
    """
    spending = open_limit(problem, cost)
    problem.resolved.loss(1)

    def loss(design: Design) -> float:
        return problem.resolved.loss(design.value)

    points = along_budgets(partial(_solve, spending, {"effort": 0.2} | options), budgets, loss)
    if isinstance(points[-1].own, Exception):
        raise points[-1].own
    rows = []
    for limit, own, best in points:
        row = {"budget": limit}
        if isinstance(own, Design) and best is not None:
            row |= {"cost": best.usage[spending.name].used, "runs": best.counts.sum(), "value": best.value}
            row |= {"efficiency_bound": min(own.efficiency_bound * math.exp(loss(own) - loss(best)), 1)}
        rows.append(row)
    designs = tuple(point.best for point in points)
    return PrecisionCurve(pd.DataFrame(rows), designs, spending.name, problem.resolved.criterion.meaning)


def along_budgets(
    solve_within: Callable[[float], Found],
    budgets: ArrayLike,
    loss: Callable[[Found], float],
    progress: Callable[[int, int], None] | None = None,
) -> list[Point[Found]]:
    """A point for each distinct budget, in rising order. Designs and scaling plans share it."""
    limits = np.unique(positive(cases_of(budgets, "budgets"), "budgets", or_zero=True))
    if not len(limits):
        raise InputError("budgets is empty. Give one or more.")
    solved = in_parallel(_attempt, [(solve_within, limit) for limit in limits], progress)
    points, best = [], None
    for limit, own in zip(limits, solved, strict=True):
        if not isinstance(own, Exception) and (best is None or loss(own) <= loss(best)):
            best = own
        points.append(Point(limit, own, None if isinstance(own, Exception) else best))
    return points


def _solve(spending: Spending, options: dict[str, Any], limit: float) -> Design:
    return solve(spending.within(limit), **options)


def _attempt(solve_within: Callable[[float], Found], limit: float) -> Found | Exception:
    try:
        return solve_within(limit)
    except (Infeasible, NotEstimable) as error:
        return error
