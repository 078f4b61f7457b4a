"""The (n, k) problem in Pyomo: of n runs, n − k are as small as allowed, and k share the rest of the budget."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.core as pyo

from budgetdoe.accelerators.pair_bounds import PairVariance
from budgetdoe.accelerators.pairs import PairSearch
from budgetdoe.backends.mixed_integer import chosen_solver
from budgetdoe.backends.pyomo_logic import read_with_logic
from budgetdoe.errors import Infeasible, InputError
from budgetdoe.formulations.lines import define_two_levels
from budgetdoe.inputs import Array, number, whole

MAX_RUNS = 10**12


@dataclass(frozen=True)
class TwoLevelDesign:
    """A design for a line in log compute, with runs of two sizes.

    Attributes:
        runs: The number of runs, n.
        big_runs: How many of them are big, k.
        small_cost: The cost of each of the others.
        big_cost: The cost of each big run.
        precision: The noise variance over the variance of the slope, or of the line at the target.
        efficiency_bound: No pair (n, k) that meets the constraints has a precision above `precision` over this.
        scope: What the bound covers. A design with other costs can be better, as `classical.best_under_sum` finds for
            some targets.

    Examples:
        >>> design = bd.two_level_design(24, runs=6)
        >>> design.big_runs, design.costs.round(2).tolist()
        (1, [1.0, 1.0, 1.0, 1.0, 1.0, 19.0])
    """

    runs: int
    big_runs: int
    small_cost: float
    big_cost: float
    precision: float
    efficiency_bound: float
    scope: str = "designs with equal big runs and the rest at the smallest cost"

    @property
    def costs(self) -> Array:
        """The cost of each run."""
        return np.repeat([self.small_cost, self.big_cost], [self.runs - self.big_runs, self.big_runs])


def two_level_part(
    budget: float, runs: int | None = None, *, smallest: float = 1.0, target: float | None = None
) -> Any:
    """The (n, k) design for a line in log compute, as a block for a Pyomo model of your own. Solving it needs SCIP.

    Args:
        budget: The most that the runs may cost.
        runs: n, if it is fixed.
        smallest: The cost of the smallest run, in the budget's unit.
        target: The cost at which to predict. Without one, the aim is the slope.

    Returns:
        A block with the integers `n` and `k`, the `variance` over that of one run, `big_cost` and `spent`.

    Examples:
        >>> import pyomo.environ as pyo
        >>> model = pyo.ConcreteModel()
        >>> model.line = bd.builders.two_level_part(48, runs=10)
        >>> model.goal = pyo.Objective(expr=model.line.variance)
        >>> result = bd.builders.solve_model(model)
        >>> round(model.line.k.value)
        3
    """
    block = pyo.Block(concrete=True)
    _define(block, *checked_budget(budget, runs, smallest, target))
    return block


def two_level_model(
    budget: float,
    runs: int | None = None,
    *,
    smallest: float = 1.0,
    target: float | None = None,
    solver: str | None = None,
) -> TwoLevelModel:
    """The unsolved (n, k) model for a line in log compute, with n fixed at `runs` or free.

    Args:
        budget: What all the runs may cost.
        runs: n, which by default is free.
        smallest: The cost of the smallest run.
        target: The cost of the run to forecast. Without one, the aim is the slope.
        solver: The name of a Pyomo solver, in place of HiGHS.

    Returns:
        A `TwoLevelModel`.

    Examples:
        >>> bd.builders.two_level_model(48, runs=10).solve().big_runs
        3
    """
    return TwoLevelModel(*checked_budget(budget, runs, smallest, target), solver)


def _define(block: Any, budget: float, runs: int | None, smallest: float, target: float | None) -> tuple[int, int]:
    """Returns the range of n."""
    most = runs or math.ceil(budget / smallest) - 1
    if most > MAX_RUNS:
        raise InputError(
            f"the design could have {most:.3g} runs, and the limit is {MAX_RUNS:.0e}. "
            "Give `smallest`, the cost of the smallest run in the budget's unit, or fewer `runs`."
        )
    define_two_levels(block, budget / smallest, (runs or 2, most), smallest, target and math.log(target / smallest))
    return runs or 2, most


def checked_budget(
    budget: float, runs: int | None, smallest: float, target: float | None
) -> tuple[float, int | None, float, float | None]:
    """The arguments of a problem about a line in log compute, if they leave room for one."""
    smallest, budget = number(smallest, "smallest", above=0), number(budget, "budget", above=0)
    runs = None if runs is None else whole(runs, "runs", at_least=2)
    target = None if target is None else number(target, "target (a cost, like the smallest run's)", above=smallest)
    fewest = runs or 2
    if number(budget / smallest, "budget / smallest") <= fewest:
        raise Infeasible(
            f"{fewest} runs of the smallest size cost {fewest * smallest:g}, so a budget of {budget:g} leaves nothing "
            "for a bigger one. Raise the budget, or ask for fewer or smaller runs."
        )
    return budget, runs, smallest, target


class TwoLevelModel:
    """The (n, k) model, from `two_level_model`. Add linear constraints and variables to it, then `solve`.

    Attributes:
        model: A Pyomo `ConcreteModel`.
        n: Its integer variable for the number of runs.
        k: That for the number of big runs.

    Examples:
        >>> import pyomo.environ as pyo
        >>> built = bd.builders.two_level_model(100)
        >>> built.model.few = pyo.Constraint(expr=built.k <= 2)
        >>> design = built.solve()
        >>> design.runs, design.big_runs
        (19, 2)
    """

    def __init__(
        self, budget: float, runs: int | None, smallest: float, target: float | None, solver: str | None
    ) -> None:
        self.model = model = pyo.ConcreteModel("two_level")
        self._runs = _define(model, budget, runs, smallest, target)
        model.objective = pyo.Objective(expr=model.variance)
        self.n = model.n
        self.k = model.k
        self._budget = budget
        self._smallest = smallest
        self._solver = solver
        self._variance = PairVariance(budget / smallest, target and math.log(target / smallest), int(target is None))

    def solve(self) -> TwoLevelDesign:
        """Find the best pair (n, k) that meets every constraint on `model`. The variables keep their values for it.

        Returns:
            A `TwoLevelDesign`.
        """
        model = self.model
        reading = read_with_logic(model.model(), [model.criterion])
        form, inner = reading.form, reading.columns([model.variance, model.share])
        if form.curves:
            raise InputError(f"{form.curves[0].name} is not linear. Make it so, or pass the model to solve_model.")
        untouched = not form.matrix[:, inner].nnz and (form.least[inner] == 0).all()
        if not untouched or [*form.most[inner]] != [math.inf, 1] or reading.objective is not model.objective:
            raise InputError(
                "`solve` takes linear constraints on n, k and your own variables, under the model's own objective. "
                "For anything else, pass the model to builders.solve_model."
            )
        search = PairSearch(form, reading.columns([self.n, self.k]), self._variance, chosen_solver(form, self._solver))
        pair, floor = search.best(self._runs)
        reading.load(search.x)

        n, k, variance = int(pair[0]), int(pair[1]), self._variance.at(*pair)
        big = float(self._smallest * np.exp(self._variance.log_cost(*pair)))
        while (n - k) * self._smallest + k * big > self._budget:
            big -= 2 * math.ulp(self._budget) / k
        model.variance.set_value(float(variance))
        model.share.set_value(((n - k) * self._smallest + k * big) / self._budget)
        model.criterion.c.set_value(math.log(big / self._smallest), skip_validation=True)
        return TwoLevelDesign(n, k, self._smallest, big, float(1 / variance), min(1.0, float(floor / variance)))
