"""The reverse question: what does a given precision cost?"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.analysis.cost_search import CostSearch
from budgetdoe.analysis.spending import Spending, open_limit
from budgetdoe.analysis.terms import per_term
from budgetdoe.criteria.largest_variance import GOptimal
from budgetdoe.criteria.trace import LOptimal
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, positive
from budgetdoe.problem.constraints import Budget, MinEfficiency
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.linear import Values
from budgetdoe.problem.regions import Region
from budgetdoe.problem.relisting import relisted
from budgetdoe.solving.options import Options
from budgetdoe.solving.routes import solve
from budgetdoe.stopping import gap_or_default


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

    def targets(self, problem: object) -> Array:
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
    """Find the cheapest design that is precise enough.

    One limit becomes the unknown, and its stated amount is ignored. Every other constraint holds.

    Args:
        problem: The `Problem`.
        value: The `Design.value` to reach: at least this log determinant for D, and otherwise at most this variance.
        standard_errors: Limits on the standard errors, in place of the criterion: one number, a vector or {term:
            limit}.
        cost: What to make small. By default it is the problem's one `Budget`, or with none the number of runs. It may
            be the name of a `Budget` or a column, a vector, or a new `Budget` with any set-up costs. It may also be
            "runs", and then only `at_least` stays of a `RunCount`.
        integer: Whether runs are whole.
        gap: As for `solve`, but relative to the cost.
        time_limit: As for `solve`.
        seed: As for `solve`.
        effort: As for `solve`.

    Returns:
        A `Design` whose `problem` has the limit set to its `cost`. No design that costs less than its `cost_bound` is
        precise enough, and `status` is "optimal" if the two are within `gap`.

    Examples:
        >>> problem = bd.Problem({"treated": [0, 1]}, "treated", noise_sd=2)
        >>> design = bd.cheapest(problem, standard_errors={"treated": 1})
        >>> design.cost, design.counts.tolist(), design.status
        (16.0, [8, 8], 'optimal')
    """
    options = Options.checked(gap_or_default(gap, integer=integer), time_limit, seed, effort=effort)
    if (value is None) == (standard_errors is None):
        raise InputError("give either the value that the criterion must reach, or standard_errors.")
    spending = open_limit(problem, cost)
    if standard_errors is not None:
        limits = per_term(standard_errors, problem, "standard_errors")
        rows = np.diag(1 / positive(limits, "standard_errors"))[~np.isnan(limits)]
        criterion = (VarianceRatio if len(rows) == 1 else LargestVarianceRatio)(rows)
        spending, value = replace(spending, problem=replace(spending.problem, criterion=criterion)), 1.0
    target, scope = spending.problem.resolved.loss(value), Design.scope
    region = problem.candidates if isinstance(problem.candidates, Region) else None
    if region:
        spending, scope = _listed(spending, target, options, integer=integer)
    search = CostSearch(spending, target, options, integer=integer)
    design = search.run()
    spent = spending.cost(design.counts)
    bound = min(search.bound, spent)
    if problem.floors:  # an efficiency is harder to meet at a larger budget, so only the other constraints prove a cost
        others = [rule for rule in spending.problem.constraints if not isinstance(rule, MinEfficiency)]
        looser = replace(spending, problem=replace(spending.problem, constraints=others))
        (search := CostSearch(looser, target, options, integer=integer)).run()
        bound = 0.0 if looser.problem.floors else min(search.bound, spent)
    status: Any = "optimal" if bound >= spent * (1 - options.stop.gap) else "feasible"
    found = design.problem, design.counts, design.value, design.efficiency_bound
    return CheapestDesign(*found, status, design.usage, scope=scope, cost=spent, cost_bound=bound, region=region)


def _listed(spending: Spending, target: float, options: Options, *, integer: bool) -> tuple[Spending, str]:
    """A region as a list that holds its best points for about the right budget."""
    start = replace(spending, problem=relisted(spending.problem, spending.problem.table))
    if spending.problem.candidates.is_listed:
        return start, "all designs in the region"
    rough = CostSearch(start, target, options.nested(gap=0.02, effort=options.stop.effort / 4), integer=integer)
    rough.run()
    limit = options.stop.remaining and max(options.stop.remaining / 2, 0.01)
    passed_on: dict[str, Any] = {"integer": integer, "time_limit": limit, "seed": options.seed}
    design = solve(spending.within(rough.cost), effort=options.stop.effort / 2, **passed_on)
    return replace(spending, problem=replace(design.problem, constraints=design.problem.constraints[1:])), design.scope
