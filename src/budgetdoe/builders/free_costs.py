"""The line in log compute with nothing assumed about the design: each run may have any cost.

With c a run's log cost over the smallest's, the precision is the least of Σ(p + q·c)² over lines p + q·c that have
slope 1, or height 1 at the target. The problem is not concave in c, so it takes a global solver. On a grid of costs
it is concave in the counts, each line gives a cut, and HiGHS is enough.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyomo.core as pyo
from numpy.typing import ArrayLike

from budgetdoe.builders.plumbing.milp import Milp
from budgetdoe.builders.plumbing.solver_calls import run_pyomo
from budgetdoe.builders.two_level import checked_budget
from budgetdoe.errors import Infeasible, InputError, SolverFailed
from budgetdoe.inputs import Array, finite, number, whole

GAP = 1e-6
MAX_VARIABLES = 10_000


@dataclass(frozen=True, eq=False)
class FreeCostDesign:
    """Each run's cost, in order. No design the model allows has a precision above `precision / efficiency_bound`."""

    costs: Array
    precision: float
    efficiency_bound: float


def free_cost_model(
    budget: float, runs: int, *, smallest: float = 1.0, target: float | None = None, grid: ArrayLike | None = None
) -> FreeCostModel | GridCostModel:
    """The unsolved model in which each run's cost is a variable (for SCIP) or is chosen from `grid` (for HiGHS)."""
    runs = whole(runs, "runs", at_least=2)
    budget, _, smallest, target = checked_budget(budget, runs, smallest, target)
    costs = None if grid is None else np.unique(finite(grid, "grid", ndim=1))
    if (size := runs if costs is None else len(costs)) > MAX_VARIABLES:
        raise InputError(
            f"the model would have {size} variables, and the limit is {MAX_VARIABLES}. Use fewer runs or costs."
        )
    aim = None if target is None else math.log(target / smallest)
    if costs is None:
        return FreeCostModel(budget, runs, smallest, aim)
    if len(costs) < 2 or costs[0] < smallest:
        raise InputError(f"grid must hold two or more costs of at least smallest, {smallest:g}. Correct one of them.")
    return GridCostModel(budget, runs, smallest, aim, costs)


class FreeCostModel:
    """A nonlinear Pyomo `model` whose variables `log_costs` are in order, which removes the symmetry among runs."""

    def __init__(self, budget: float, runs: int, smallest: float, target: float | None) -> None:
        self._budget, self._smallest, self._target = budget, smallest, target
        total = math.log(budget / smallest)
        self.model = model = pyo.ConcreteModel("free_costs")
        self.log_costs = c = model.log_costs = pyo.Var(range(runs), bounds=(0, total))
        model.ordered = pyo.Constraint(range(runs - 1), rule=lambda _, i: c[i] <= c[i + 1])
        model.budget = pyo.Constraint(expr=sum(pyo.exp(c[i] - total) for i in c) <= 1)
        model.mean = pyo.Var(bounds=(0, total))
        model.averaging = pyo.Constraint(expr=runs * model.mean == sum(c.values()))
        spread = sum(c[i] ** 2 for i in c) - runs * model.mean**2
        model.precision = pyo.Var(bounds=(0, runs * total**2 if target is None else runs))
        # At a target, 1/precision = 1/n + (T − mean)²/spread.
        weight = 1 if target is None else sum((c[i] - target) ** 2 for i in c) / runs
        model.attained = pyo.Constraint(expr=model.precision * weight <= spread)
        model.objective = pyo.Objective(expr=-model.precision)

    def solve(self, *, time_limit: float = 60.0) -> FreeCostDesign:
        """Solve globally with SCIP, from the `scip` extra."""
        answer = run_pyomo("scip_direct", self.model, GAP, number(time_limit, "time_limit", above=0))
        _check(answer.values is not None, answer.infeasible, answer.interrupted)
        extra = self._smallest * np.expm1(np.maximum([c.value for c in self.log_costs.values()], 0))
        spare = (self._budget - len(extra) * self._smallest) * (1 - 1e-14)
        costs = self._smallest + extra * (spare / max(spare, extra.sum()))  # give back what the tolerance overspent
        return _design(costs, self._smallest, self._target, -answer.bound)


class GridCostModel:
    """A mixed-integer Pyomo `model` with `counts`, the number of runs at each of the costs in `grid`."""

    def __init__(self, budget: float, runs: int, smallest: float, target: float | None, grid: Array) -> None:
        self.grid, self._smallest, self._target = grid, smallest, target
        self.model = model = pyo.ConcreteModel("grid_costs")
        self.counts = model.counts = pyo.Var(range(len(grid)), domain=pyo.NonNegativeIntegers, bounds=(0, runs))
        model.runs = pyo.Constraint(expr=sum(self.counts.values()) == runs)
        model.budget = pyo.Constraint(expr=grid @ list(self.counts.values()) <= budget)
        model.precision = pyo.Var(bounds=(0, None if target is None else runs))
        model.objective = pyo.Objective(expr=model.precision, sense=pyo.maximize)
        model.cuts = pyo.ConstraintList()
        for big in range(1, runs, max(1, runs // 16)):
            self._cut(np.array([smallest, (budget - (runs - big) * smallest) / big]).repeat([runs - big, big]))

    def solve(self, *, time_limit: float = 60.0) -> FreeCostDesign:
        """Solve with HiGHS, adding the cut that is exact at each answer until the bound meets the best of them."""
        deadline = time.monotonic() + number(time_limit, "time_limit", above=0)
        milp, bound = Milp(self.model), math.inf
        designs: list[Array] = []
        while True:
            outcome = milp.solve(gap=GAP / 10, time_limit=deadline - time.monotonic())
            _check(outcome.found or bool(designs), outcome.infeasible, outcome.interrupted)
            bound = min(bound, math.inf if outcome.bound is None else outcome.bound)
            designs.append(np.repeat(self.grid, [count.value for count in self.counts.values()]))
            scored = (_design(costs, self._smallest, self._target, bound) for costs in designs)
            best = max(scored, key=lambda design: design.precision)
            repeated = any((costs == designs[-1]).all() for costs in designs[:-1])
            if best.efficiency_bound >= 1 - GAP or repeated:
                break
            self._cut(designs[-1])
        if best.precision < 1e-24:  # zero, but for rounding
            raise Infeasible("the budget buys runs at only one cost on the grid. Raise it, or add cheaper costs.")
        return best

    def _cut(self, costs: Array) -> None:
        heights = _flattest(np.log(costs / self._smallest), self._target)(np.log(self.grid / self._smallest))
        self.model.cuts.add(self.model.precision <= heights**2 @ list(self.counts.values()))


def _flattest(c: Array, target: float | None) -> Callable[[Array], Array]:
    """The line of slope 1, or of height 1 at the target, with the least sum of squares at `c`."""
    if target is None:
        return lambda at: at - c.mean()
    slope = np.linalg.lstsq((c - target)[:, None], -np.ones(len(c)))[0] if abs(c - target).max() > 1e-9 else 0
    return lambda at: 1 + slope * (at - target)


def _design(costs: Array, smallest: float, target: float | None, bound: float) -> FreeCostDesign:
    c = np.log(costs / smallest)
    precision = float((_flattest(c, target)(c) ** 2).sum())
    return FreeCostDesign(np.sort(costs), precision, min(1.0, precision / bound) if bound > 0 else 1.0)


def _check(found: bool, infeasible: bool, interrupted: bool) -> None:
    if interrupted:
        raise KeyboardInterrupt
    if infeasible:
        raise Infeasible("no costs meet the budget and the constraints on the model. Loosen one of them.")
    if not found:
        raise SolverFailed("the solver found no design in the time allowed. Raise time_limit.")
