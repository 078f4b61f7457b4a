"""Solve a sweep, set the answer beside the usual layouts, and ask what other budgets would buy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import Infeasible
from budgetdoe.inputs import cases_of, number, positive, unknown
from budgetdoe.problem.constraints import Constraint
from budgetdoe.problem.design import Design
from budgetdoe.scaling import display, layouts, tables
from budgetdoe.scaling.repeats import repeat
from budgetdoe.scaling.sweep import UNDERSPENT, Sweep
from budgetdoe.solving.routes import solve

EFFORT = 0.1  # the search settles early, and the rest would go on a bound that stays loose
GAP = 0.002  # in variance, so a thousandth of the error


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Design):
    """The `Design` for a `Sweep`. `counts` has one entry for each row of the candidates."""

    sweep: Sweep = field(kw_only=True)

    @classmethod
    def of(cls, sweep: Sweep, **solving: Any) -> Plan:
        """Solve the sweep's problem. `solving` goes to `solve`."""
        design = solve(sweep.problem, **{"gap": GAP, "effort": EFFORT, **solving})
        return cls(**{each.name: getattr(design, each.name) for each in fields(design)}, sweep=sweep)

    @cached_property
    def sheet(self) -> pd.DataFrame:
        """One row for each run to launch, with a blank `loss`. Filled in, it is the input of `fit`."""
        runs = self.problem.table.iloc[np.repeat(np.arange(len(self.counts)), self.counts)]
        runs = runs.sort_values(list(runs.filter(tables.SETTINGS)), kind="stable").reset_index(drop=True)
        if self.sweep.cooldown is not None and "tokens" in runs:
            runs["branch_at"] = (runs["tokens"] * (1 - self.sweep.cooldown)).round()
        if (self.sweep.cost != "flops" or self.sweep.overhead) and "cost" not in runs:
            runs["cost"] = self.sweep.pricing.alone(runs)
        return runs.assign(loss=np.nan)

    @property
    def cost(self) -> float:
        return self.sweep.pricing.total(self.sheet)

    @cached_property
    def error(self) -> float:
        """The root mean square error to expect: a share of a loss or a size, or an exponent's own units."""
        return self.sweep.outlook.error(self.sheet)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The runs, cost and error of this plan, and of the usual layouts at no more than its cost."""
        rows = {"this plan": {"runs": len(self.sheet), "cost": self.cost, "error": self.error}}
        if set(self.sweep.outlook.law.columns) <= {*tables.SETTINGS, "unique_tokens"}:
            for name, layout in (("ladder", layouts.ladder), ("isoFLOP grid", layouts.isoflop)):
                rows[name] = self.sweep.score(self.sweep.laid_out(layout, self.cost))
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def notes(self) -> tuple[str, ...]:
        notes, done = [], self.sweep.outlook.done
        if done is not None:
            left_out = len(tables.as_table(self.sweep.completed, "completed")) - len(done)
            reason = f"; {left_out} unfinished, diverged or outlying ones do not count" if left_out else ""
            notes.append(f"It builds on {len(done)} completed runs{reason}.")
        if self.cost < UNDERSPENT * self.sweep.budget:
            notes.append(
                f"It spends {self.cost / self.sweep.budget:.0%} of the budget. To use more, allow more runs, larger "
                "runs or repeats."
            )
        if self.sweep.outlook.aim.relative and self.error > 0.05 and self.sweep.outlook.aim.weights is None:
            notes.append("These runs are far below the target, so the forecast will lean heavily on the prior.")
        return tuple(notes)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "target": self.sweep.outlook.aim.meaning,
            "budget": self.sweep.budget,
            "cost": self.cost,
            "error": self.error,
            "comparison": self.comparison.rename_axis("design").reset_index().to_dict("records"),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        aim, runs = self.sweep.outlook.aim, self.sheet.drop(columns="loss")
        if "params" in runs and "tokens" in runs:
            runs = runs.assign(ratio=runs["tokens"] / runs["params"]).rename(columns={"ratio": "tokens/param"})
        if self.sweep.cooldown is None:
            runs = runs.assign(share=self.sweep.pricing.alone(self.sheet) / self.sweep.budget)
        comparison = self.comparison if aim.relative else self.comparison.rename(columns={"error": "sd"})
        one, wide = (format(self.error * times, ".2%" if aim.relative else ".2g") for times in (1, 1.645))
        return "\n\n".join(
            [
                f"{len(runs)} runs for the {aim.meaning}, costing {display.short(self.cost)} of "
                f"{display.short(self.sweep.budget)}",
                display.text(runs),
                f"Expected error: ±{one} (one standard deviation; a 90% interval is about ±{wide})",
                display.text(comparison, index=True),
                *self.notes,
            ]
        )

    __repr__ = __str__


def plan(
    budget: float,
    target: Any,
    candidates: Any = None,
    completed: Any = None,
    constraints: Sequence[Constraint] = (),
    *,
    seed: int = 0,
    time_limit: float | None = None,
    **options: Any,
) -> Plan:
    """The runs that best forecast `target` within `budget`. `options` are the further fields of `Sweep`."""
    known = [each.name for each in fields(Sweep)]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    sweep = Sweep(budget, target, candidates, completed, constraints, **options)
    return Plan.of(sweep, seed=seed, time_limit=time_limit)


def _point(sweep: Sweep, budget: float, seed: int) -> dict[str, float]:
    try:
        found = Plan.of(replace(sweep, budget=budget), seed=seed)
    except Infeasible:
        return {"budget": budget, "cost": np.nan, "runs": 0, "error": np.nan}
    others = found.comparison["error"].iloc[1:].set_axis(["ladder_error", "isoflop_error"][: len(found.comparison) - 1])
    return {"budget": budget, "cost": found.cost, "runs": len(found.sheet), "error": found.error, **others}


def budget_curve(
    sweep: Sweep, budgets: ArrayLike | None = None, *, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> pd.DataFrame:
    """The error to expect at each budget (by default from 1/30 to 30 times the sweep's); blank where none is useful."""
    budgets = sweep.budget * 10 ** np.linspace(-1.5, 1.5, 7) if budgets is None else budgets
    each = positive(cases_of(budgets, "budgets"), "budgets")
    return pd.DataFrame(repeat(_point, [(sweep, budget, seed) for budget in each], progress))


def plan_for_error(sweep: Sweep, error: float, *, seed: int = 0) -> Plan:
    """The plan with the smallest budget, to within a fifth, whose error is at most `error`.

    The search starts from the sweep's budget.
    """
    error = number(error, "the error", above=0)
    low, high, budget, best, closest = 0.0, np.inf, sweep.budget, None, None
    for _ in range(40):
        try:
            found = Plan.of(replace(sweep, budget=budget), seed=seed)
        except Infeasible:
            if budget > 1e9 * sweep.budget:
                raise
            found = None
        if found is not None and found.error <= error:
            best, high = found, min(budget, found.cost)
        elif (
            best is None
            and found is not None
            and closest is not None
            and found.cost <= 1.01 * closest.cost < budget / 10
        ):
            raise Infeasible(
                f"no budget reaches an error of {error:.3g}: with these candidates and limits it stops at "
                f"{min(found.error, closest.error):.3g}. Ask for less, or allow more and larger runs."
            )
        else:
            low, closest = budget, found
        if high <= 1.2 * low or high == 0:
            break
        budget = 10 * low if best is None else np.sqrt(low * high) if low else high / 10
    if best is None:
        raise Infeasible(f"no budget up to {low:.3g} reaches an error of {error:.3g}. Ask for less.")
    return best
