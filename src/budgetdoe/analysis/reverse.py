"""The reverse question: what does a given precision cost?"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.analysis.cost_search import CostSearch
from budgetdoe.analysis.spending import Spending, open_limit
from budgetdoe.analysis.terms import per_term
from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.inputs import Array, finite, number, positive
from budgetdoe.problem.constraints import Budget, MinEfficiency
from budgetdoe.problem.criteria import DOptimal, GOptimal, LOptimal
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Values
from budgetdoe.problem.regions import Region
from budgetdoe.problem.relisting import relisted
from budgetdoe.search.incumbent import Settings, gap_or_default
from budgetdoe.solving.routes import solve

MAX_BUDGETS = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CheapestDesign(Design):
    """No design within `scope` that costs less than `cost_bound` is precise enough. `status` is about the cost."""

    cost: float
    cost_bound: float
    region: Region | None = None

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"cost": self.cost, "cost_bound": self.cost_bound}

    def _headlines(self) -> list[str]:
        bound = f"cost: {self.cost:.7g}; this precision needs at least {self.cost_bound:.7g} among {self.scope}"
        return [*super()._headlines()[:2], bound]


@dataclass(frozen=True, eq=False)
class VarianceRatio(LOptimal):
    """The variance of one parameter over that allowed."""

    meaning = "squared ratio of the standard error to its limit"


@dataclass(frozen=True, eq=False)
class LargestVarianceRatio(GOptimal):
    """The same for several parameters. `points` has a row for each, as an `LOptimal` would."""

    meaning = "largest squared ratio of a standard error to its limit"

    def targets(self, problem: Problem) -> Array:
        return self.points


def cheapest(
    problem: Problem,
    value: float | None = None,
    *,
    standard_errors: Mapping[str, float] | ArrayLike | None = None,
    cost: Values | Budget | None = None,
    integer: bool = True,
    gap: float | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    effort: float = 1.0,
) -> CheapestDesign:
    """The cheapest design whose criterion reaches `value`, or whose standard errors are within these limits.

    `cost` picks the limit that is the unknown: by default that of the problem's Budget, or else its run count. It
    may also be a column, a vector or a new Budget. Every other constraint holds. `gap` is relative to the cost.
    """
    settings = Settings(gap_or_default(gap, integer=integer), time_limit, seed, effort=effort)
    if (value is None) == (standard_errors is None):
        raise InputError("give either the value that the criterion must reach, or standard_errors.")
    spending = open_limit(problem, cost)
    if standard_errors is not None:
        limits = per_term(standard_errors, problem, "standard_errors")
        rows = np.diag(1 / positive(limits, "standard_errors"))[~np.isnan(limits)]
        criterion = (VarianceRatio if len(rows) == 1 else LargestVarianceRatio)(rows)
        spending, value = replace(spending, problem=replace(spending.problem, criterion=criterion)), 1.0
    target, scope = _loss(spending.problem, value), Design.scope
    region = problem.candidates if isinstance(problem.candidates, Region) else None
    if region:
        spending, scope = _listed(spending, target, settings, integer=integer)
    search = CostSearch(spending, target, settings, integer=integer)
    design = search.run()
    spent = spending.cost(design.counts)
    bound = min(search.bound, spent)
    if problem.floors:  # an efficiency is harder to meet at a larger budget, so only the other constraints prove a cost
        others = [rule for rule in spending.problem.constraints if not isinstance(rule, MinEfficiency)]
        looser = replace(spending, problem=replace(spending.problem, constraints=others))
        (search := CostSearch(looser, target, settings, integer=integer)).run()
        bound = 0.0 if looser.problem.floors else min(search.bound, spent)
    status: Any = "optimal" if bound >= spent * (1 - settings.gap) else "feasible"
    found = design.problem, design.counts, design.value, design.efficiency_bound
    return CheapestDesign(*found, status, design.usage, scope=scope, cost=spent, cost_bound=bound, region=region)


def _listed(spending: Spending, target: float, settings: Settings, *, integer: bool) -> tuple[Spending, str]:
    """A region as a list that holds its best points for about the right budget."""
    start = replace(spending, problem=relisted(spending.problem, spending.problem.table))
    if spending.problem.candidates.is_listed:
        return start, "all designs in the region"
    rough = CostSearch(start, target, replace(settings, gap=0.02, effort=settings.effort / 4), integer=integer)
    rough.run()
    limit = settings.remaining and max(settings.remaining / 2, 0.01)
    options: dict[str, Any] = {"integer": integer, "time_limit": limit, "seed": settings.seed}
    design = solve(spending.within(rough.cost), effort=settings.effort / 2, **options)
    return replace(spending, problem=replace(design.problem, constraints=design.problem.constraints[1:])), design.scope


def _loss(problem: Problem, value: object) -> float:
    """The logarithm of the size that a value of the criterion stands for."""
    goal = problem.goal
    if goal.targets is None:
        raise InputError(
            f"{type(goal.criterion).__name__} is an efficiency against the best design for the same budget, so it "
            "does not improve with the budget. Use a plain criterion, or `cheapest` with standard_errors."
        )
    if isinstance(goal.criterion, DOptimal):
        return -number(value, "the required value") / goal.targets.shape[1]
    return math.log(number(value, "the required value", above=0))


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
    _loss(problem, 1)
    limits = np.unique(positive(finite(budgets, "budgets", ndim=1), "budgets", or_zero=True))
    if not len(limits):
        raise InputError("budgets is empty. Give one or more.")
    if len(limits) > MAX_BUDGETS:
        raise InputError(f"{len(limits):,} budgets are past the limit of {MAX_BUDGETS:,}. Each is a solve; give fewer.")
    options = {"effort": 0.2} | options
    solved = Parallel()(delayed(_attempt)(spending, limit, options) for limit in limits)
    if isinstance(solved[-1], Exception):
        raise solved[-1]
    designs: list[Design | None] = []
    rows, best, least = [], None, math.inf
    for limit, design in zip(limits, solved, strict=True):
        row = {"budget": limit}
        if isinstance(design, Design):
            if (loss := _loss(problem, design.value)) <= least:  # else a smaller budget's design is still the best
                best, least = design, loss
            assert best is not None
            bound = min(design.efficiency_bound * math.exp(loss - least), 1)
            row |= {"cost": best.usage[spending.name].used, "runs": best.counts.sum(), "value": best.value}
            row |= {"efficiency_bound": bound}
        rows.append(row)
        designs.append(best if isinstance(design, Design) else None)
    return PrecisionCurve(pd.DataFrame(rows), tuple(designs), spending.name, problem.goal.criterion.meaning)


def _attempt(spending: Spending, limit: float, options: dict[str, Any]) -> Design | Exception:
    try:
        return solve(spending.within(limit), **options)
    except (Infeasible, NotEstimable) as error:
        return error
