"""One limit of a problem, left open: its budget or its run count."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from budgetdoe.compiled.polytope import make_polytope
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet, compile_constraints
from budgetdoe.problem.constraints import Budget, Constraint, RunCount
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.linear import Runs, Values

MAX_RUNS = 1e9  # no search for a precision goes past the cost of so many


@dataclass(frozen=True, eq=False)
class Spending:
    """`problem` has every constraint but `budget`, whose limit is the variable."""

    problem: Problem
    budget: Budget

    def within(self, limit: float) -> Problem:
        return replace(self.problem, constraints=[replace(self.budget, limit=limit), *self.problem.constraints])

    @cached_property
    def _row(self) -> ConstraintSet:
        return compile_constraints([self.budget], Runs(self.problem.candidate_count, lambda: self.problem.table))

    @property
    def name(self) -> str:
        return self._row.names[0]

    def cost(self, counts: Array) -> float:
        return float(self._row.totals(counts)[0][0])

    @cached_property
    def prices(self) -> Array:
        """The distinct costs of runs and set-ups that are not free."""
        prices = np.union1d(self._row.matrix, self._row.indicator_matrix)
        if not prices.any():
            raise InputError(f"{self.name} is zero for every candidate. Give costs, or leave `cost` out to count runs.")
        return prices[prices > 0]

    @cached_property
    def grain(self) -> float:
        """A number of which the cost of any whole runs is a multiple, or zero if the prices show none."""
        unit = 10.0 ** (math.floor(math.log10(self.prices[-1])) - 8)
        multiples = np.rint(self.prices / unit)
        if not np.allclose(multiples * unit, self.prices, rtol=1e-14, atol=0):
            return 0.0
        return float(f"{np.gcd.reduce(multiples.astype(np.int64)) * unit:.12g}")

    @cached_property
    def shrinks(self) -> bool:
        """Whether any fraction of a design is allowed too. It keeps at least that fraction of the precision."""
        rules = self.problem.constraint_set
        plain = not (rules.indicator_count or self._row.indicator_count or rules.efficiencies)
        return plain and not rules.broken(np.zeros(rules.size))

    @property
    def proportional(self) -> bool:
        """Whether the precision of the best relaxed design is in proportion to the budget."""
        return self.shrinks and not (self.problem.constraints or self.problem.known.any())

    @cached_property
    def ceiling(self) -> float:
        """A cost past which the other constraints allow nothing more, or else that of `MAX_RUNS`."""
        most = make_polytope(self.problem.constraint_set, integer=False).most.clip(max=MAX_RUNS)
        return min(self.cost(most), MAX_RUNS * float(self.prices[-1]))


def open_limit(problem: Problem, cost: Values | Budget | None) -> Spending:
    """`cost` is a Budget, the name of one, a column or a vector. By default: the only Budget, or else the runs."""
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, not a {type(problem).__name__}. For a design, pass its `.problem`.")
    rules: list[Constraint] = list(problem.constraints)
    budgets = [rule for rule in rules if isinstance(rule, Budget)]
    if cost is None and len(budgets) > 1:
        names = ", ".join(Spending(problem, budget).name for budget in budgets)
        raise InputError(f"the problem has several budgets: {names}. Say which is to vary with `cost=`.")
    if cost is None:
        cost = budgets[0] if budgets else "runs"
    for budget in budgets:
        if budget is cost or np.array_equal(budget.cost, cost) or (isinstance(cost, str) and budget.name == cost):  # type: ignore[arg-type]
            return Spending(replace(problem, constraints=[rule for rule in rules if rule is not budget]), budget)
    if isinstance(cost, str) and cost == "runs" and cost not in problem.table.columns:
        kept = [rule for rule in rules if not isinstance(rule, RunCount)]
        fewest = [rule.at_least for rule in rules if isinstance(rule, RunCount) and rule.at_least]
        kept += [RunCount(at_least=count, name="fewest runs") for count in fewest]
        return Spending(replace(problem, constraints=kept), Budget(1, 0, name="runs"))
    return Spending(problem, cost if isinstance(cost, Budget) else Budget(cost, 0))
