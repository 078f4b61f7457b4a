"""What other budgets would buy, and the least budget that reaches an error or detects a gap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.analysis.cost_search import BudgetSearch
from budgetdoe.analysis.curve import along_budgets
from budgetdoe.errors import Infeasible, InputError
from budgetdoe.inputs import cases_of, number
from budgetdoe.scaling.planning import DETECTION, Plan
from budgetdoe.scaling.sweep import Sweep

BUDGET_GAP = 1 / 6  # of the budget for an error
SATURATED = 0.01  # a plan that spends less of its budget than this has bought all that it can use
FARTHEST = 1e15  # times the first budget, beyond which none is tried


def _within(sweep: Sweep, seed: int, budget: float) -> Plan:
    return Plan.of(replace(sweep, budget=budget), seed=seed)


def budget_curve(
    sweep: Sweep, budgets: ArrayLike | None = None, *, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> pd.DataFrame:
    """Plan a sweep at several budgets.

    Args:
        sweep: The request.
        budgets: By default, from 1/30 to 30 times the sweep's.
        seed: As for `plan`.
        progress: A function that hears how many budgets are done, and of how many.

    Returns:
        A table of the error to expect at each budget, which never rises. It is blank where no plan is useful.

    Examples:
        >>> curve = bd.scaling.budget_curve(bd.scaling.Sweep(1e21, 1e23), [1e20, 1e22])
        >>> curve["error"].round(2).tolist()
        [0.04, 0.01]
    """
    budgets = sweep.budget * 10 ** np.linspace(-1.5, 1.5, 7) if budgets is None else budgets
    rows = {}
    for budget, _, best in along_budgets(partial(_within, sweep, seed), budgets, attrgetter("error"), progress):
        rows[budget] = {"budget": budget, "cost": np.nan, "runs": 0, "error": np.nan}
        if best is not None:
            rows[budget] |= {"cost": best.cost, "runs": len(best.sheet), "error": best.error}
            usual = best.comparison["error"].iloc[1:]
            rows[budget] |= {f"{name.split()[0].lower()}_error": error for name, error in usual.items()}
    return pd.DataFrame([rows[budget] for budget in cases_of(budgets, "budgets")])


class _ErrorSearch(BudgetSearch):
    """Each budget has its own problem, since the default candidates grow with it. So nothing proves a bound."""

    def __init__(self, sweep: Sweep, error: float, seed: int) -> None:
        super().__init__(BUDGET_GAP)
        self.within = partial(_within, sweep, seed)
        self.error = error
        self.best: Plan | None = None

    def reaches(self, limit: float) -> bool:
        try:
            found = self.within(limit)
        except Infeasible as error:
            self.failure = error
            return False
        if found.error <= self.error:
            self.best, self.cost = found, found.cost
            return True
        self.failure = Infeasible(
            f"no budget reaches an error of {self.error:.3g}: with these candidates and limits it stops at "
            f"{found.error:.3g}. Ask for less, or allow more and larger runs."
        )
        if self.best is None and found.cost < SATURATED * limit:
            raise self.failure
        return False


def plan_for_error(sweep: Sweep, error: float, *, seed: int = 0) -> Plan:
    """The plan with the smallest budget, to within a fifth, whose error is at most `error`.

    Args:
        sweep: The request, whose budget the search starts from.
        error: The root mean square error to reach, as in 0.01 for 1%.
        seed: As for `plan`.

    Returns:
        A `Plan`.

    Examples:
        >>> bd.scaling.plan_for_error(bd.scaling.Sweep(1e21, 1e23), 0.02).error <= 0.02
        True
    """
    search = _ErrorSearch(sweep, number(error, "the error", above=0), seed)
    search.narrow(sweep.budget, 9 * sweep.budget, FARTHEST * sweep.budget)
    assert search.best is not None
    return search.best


def plan_for_gap(sweep: Sweep, gap: float, *, seed: int = 0) -> Plan:
    """The plan with the smallest budget, to within a fifth, that should detect this `gap` between the recipes.

    Args:
        sweep: The request, with its recipes.
        gap: The difference in log loss, as in 0.01 for 1%.
        seed: As for `plan`.

    Returns:
        A `Plan`.

    Examples:
        >>> sweep = bd.scaling.Sweep(1e20, (7e9, 1.4e11), recipes=["A", "B"], sizes=[1e8, 3e8, 1e9])
        >>> bd.scaling.plan_for_gap(sweep, 0.04).detectable_gap <= 0.04
        True
    """
    if sweep.start.options.by is None:
        raise InputError(
            "a gap lies between recipes. List them with recipes (--recipes), or name their column with by."
        )
    try:
        return plan_for_error(replace(sweep, gap=gap), number(gap, "the gap", above=0) / DETECTION, seed=seed)
    except Infeasible as error:
        raise Infeasible(f"a gap of {gap:.2%} needs an error {DETECTION:.1f} times smaller, but {error}") from None
