"""The line in log compute with nothing assumed about the design: each run may have any cost.

The problem is not convex in the costs, so it takes a global solver. On a grid of costs it is an ordinary design.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.core as pyo
from numpy.typing import ArrayLike

from budgetdoe.builders.pyomo_parts import PyomoPart, define_part
from budgetdoe.builders.solving import solve_model
from budgetdoe.builders.two_level import checked_budget
from budgetdoe.criteria.trace import COptimal
from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.formulations.lines import define_free_costs
from budgetdoe.inputs import Array, finite, whole
from budgetdoe.posterior import Posterior
from budgetdoe.problem.constraints import Budget, Constraint, RunCount
from budgetdoe.problem.declaration import Problem

GAP = 1e-6
MAX_VARIABLES = 10_000
ONE_COST = "the budget buys runs at only one cost on the grid. Raise it, or add cheaper costs."


@dataclass(frozen=True, eq=False)
class FreeCostDesign:
    """Each run's cost, in order. No design the model allows has a precision above `precision / efficiency_bound`."""

    costs: Array
    precision: float
    efficiency_bound: float


def free_cost_part(
    budget: float, runs: int, *, smallest: float = 1.0, target: float | None = None, grid: ArrayLike | None = None
) -> Any:
    """The choice of every run's cost for a line in log compute, as a block for a Pyomo model of your own.

    Args:
        budget: The most that the runs may cost.
        runs: How many there are.
        smallest: The cost of the smallest run, in the budget's unit.
        target: The cost at which to predict. Without one, the aim is the slope.
        grid: The costs to choose from. Without one they are continuous, and solving needs SCIP.

    Returns:
        A block with the `variance` over that of one run, and `spent`. It has `log_costs` in order, each over the
        smallest cost, or with a grid the `counts` at its distinct costs, in rising order.

    Examples:
        >>> import pyomo.environ as pyo
        >>> model = pyo.ConcreteModel()
        >>> model.line = bd.builders.free_cost_part(100, runs=4, grid=[1, 10, 40])
        >>> model.enough = pyo.Constraint(expr=model.line.variance <= 0.2)
        >>> model.cost = pyo.Objective(expr=model.line.spent)
        >>> round(bd.builders.solve_model(model).objective)
        22
    """
    block = pyo.Block(concrete=True) if grid is None else PyomoPart(concrete=True)
    FreeCostModel(block, budget, runs, smallest, target, grid)
    return block


def free_cost_model(
    budget: float, runs: int, *, smallest: float = 1.0, target: float | None = None, grid: ArrayLike | None = None
) -> FreeCostModel:
    """The same as `free_cost_part`, as a whole unsolved model that minimises the variance.

    Args:
        budget: What all the runs may cost.
        runs: Their number.
        smallest: The cost of the smallest run.
        target: The cost of the run to forecast. Without one, the aim is the slope.
        grid: The costs to choose from, which HiGHS can solve. Without it costs are continuous, which needs SCIP.

    Returns:
        The model, whose `solve()` gives the `costs`, their `precision` and an `efficiency_bound`.

    Examples:
        >>> best = bd.builders.free_cost_model(24, runs=6, grid=[1, 2, 5, 10, 19]).solve()
        >>> best.costs.tolist()
        [1.0, 1.0, 1.0, 1.0, 1.0, 19.0]
    """
    built = FreeCostModel(pyo.ConcreteModel("free_costs"), budget, runs, smallest, target, grid)
    built.model.objective = pyo.Objective(expr=built.model.variance)
    return built


class FreeCostModel:
    """A Pyomo `model`. Its variables are `log_costs`, or with a `grid` the `counts` at each of its costs."""

    def __init__(
        self, model: Any, budget: float, runs: int, smallest: float, target: float | None, grid: ArrayLike | None
    ) -> None:
        runs = whole(runs, "runs", at_least=2)
        self._budget, _, self._smallest, target = checked_budget(budget, runs, smallest, target)
        self._aim = [0.0, 1.0] if target is None else [1.0, math.log(target / self._smallest)]
        self.model = model
        self.grid = None if grid is None else np.unique(finite(grid, "grid", ndim=1))
        if (size := runs if self.grid is None else len(self.grid)) > MAX_VARIABLES:
            raise InputError(
                f"the model would have {size} variables, and the limit is {MAX_VARIABLES}. Use fewer runs or costs."
            )
        if self.grid is None:
            define_free_costs(model, self._budget / self._smallest, runs, self._smallest, target and self._aim[1])
            self.log_costs = model.log_costs
        else:
            self._define_grid(self.grid, runs)
            self.counts = model.counts

    def _define_grid(self, grid: Array, runs: int) -> None:
        if len(grid) < 2 or grid[0] < self._smallest:
            need = f"two or more costs of at least smallest, {self._smallest:g}"
            raise InputError(f"grid must hold {need}. Correct one of them.")
        limits: list[Constraint] = [RunCount(runs), Budget(grid, self._budget)]
        try:
            define_part(
                self.model, Problem(self._rows(grid), criterion=COptimal(self._aim), constraints=limits), integer=True
            )
        except NotEstimable:
            raise Infeasible(ONE_COST) from None
        self.model.spent = pyo.Expression(expr=grid @ list(self.model.counts.values()))

    def solve(self, *, time_limit: float = 60.0) -> FreeCostDesign:
        """Solve with HiGHS on a grid, and otherwise globally with SCIP."""
        try:
            result = solve_model(self.model.model(), GAP, time_limit)
        except NotEstimable:
            raise Infeasible(ONE_COST) from None
        if self.grid is None:
            extra = self._smallest * np.expm1(np.maximum([c.value for c in self.log_costs.values()], 0))
            spare = (self._budget - len(extra) * self._smallest) * (1 - 1e-14)
            costs = self._smallest + extra * (spare / max(spare, extra.sum()))  # give back what the tolerance overspent
        else:
            costs = np.repeat(self.grid, [count.value for count in self.counts.values()])
        precision = float(Posterior(self._rows(costs)).predict(self._aim).sd[0] ** -2)
        return FreeCostDesign(np.sort(costs), precision, min(max(precision * result.bound, 0.0), 1.0))

    def _rows(self, costs: Array) -> Array:
        return np.column_stack([np.ones(len(costs)), np.log(costs / self._smallest)])
