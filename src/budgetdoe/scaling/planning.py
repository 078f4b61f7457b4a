"""Solve a sweep, and set the answer beside the usual layouts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown
from budgetdoe.problem.constraints import Constraint
from budgetdoe.problem.design import Design
from budgetdoe.scaling import display, tables
from budgetdoe.scaling.sweep import UNDERSPENT, Sweep
from budgetdoe.scaling.targets import Exponent, OptimalSize
from budgetdoe.solving.routes import solve

EFFORT = 0.1  # the search settles early, and the rest would go on a bound that stays loose
GAP = 0.002  # in variance, so a thousandth of the error
DETECTION = 1.645 + 0.842  # standard deviations: the half-width of a 90% interval, and the 80% point


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Design):
    """The training runs that `plan` chose. It is a `Design`, whose `counts` has an entry for each candidate.

    Attributes:
        sweep: The request that it answers.

    Examples:
        >>> plan = bd.scaling.plan(1e21, (7e9, 1.4e11), recipes=["A", "B"])
        >>> list(plan.sheet.columns), plan.cost <= 1e21
        (['params', 'tokens', 'flops', 'recipe', 'loss'], True)
        >>> round(plan.error, 2), round(plan.detectable_gap, 2)
        (0.01, 0.02)
        >>> plan.comparison["error"].idxmin(), plan.notes
        ('this plan', ())
        >>> plan.summary()["target"]
        'gap between the recipes in the loss of 7B parameters on 140B tokens'
    """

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
        order = [name for name in self.sweep.fitted_law.runs(runs) if name not in tables.names(runs)]
        runs = runs.sort_values(order, kind="stable").reset_index(drop=True)
        if self.sweep.cooldown is not None and "tokens" in runs:
            runs["branch_at"] = (runs["tokens"] * (1 - self.sweep.cooldown)).round()
        if (self.sweep.cost != "flops" or self.sweep.overhead or self.sweep.throughput) and "cost" not in runs:
            runs["cost"] = self.sweep.pricing.alone(runs)
        return runs.assign(loss=np.nan)

    @property
    def cost(self) -> float:
        """What the runs cost in all, in the budget's unit."""
        return self.sweep.pricing.total(self.sheet)

    @cached_property
    def error(self) -> float:
        """The root mean square error to expect: a share of a loss or a size, or an exponent's own units.

        For tuned columns, it is the share of loss that their recommended values are expected to give up.
        """
        return self.sweep.score(self.sheet)["error"]

    @property
    def detectable_gap(self) -> float | None:
        """The gap between two recipes whose sign a 90% interval would show four times in five. None without recipes."""
        return DETECTION * self.error if self.sweep.fitted_law.recipes else None

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The runs, cost and error of this plan, and of the usual layouts at no more than its cost."""
        rows = {"this plan": {"runs": len(self.sheet), "cost": self.cost, "error": self.error}}
        rows |= {name: self.sweep.score(runs) for name, runs in self.sweep.usual(self.cost).items()}
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def expectation(self) -> str:
        """The error to expect, in words."""
        aim = self.sweep.aim
        one, wide = (format(self.error * times, ".2%" if aim.relative else ".2g") for times in (1, 1.645))
        expected = f"Expected error: ±{one} (one standard deviation; a 90% interval is about ±{wide})"
        if aim.is_regret:
            expected = f"Expected loss given up by the recommended values: {self.error:.3%}"
        elif self.detectable_gap is not None:
            expected += f"\nIt should detect a gap of {self.detectable_gap:.2%}."
        return expected

    @property
    def notes(self) -> tuple[str, ...]:
        """Anything to know before launching the runs."""
        notes, made, done = [], self.sweep.start.made, self.sweep.done
        if made is not None:
            counted, running = 0 if done is None else len(done), int(tables.running(made).sum())
            note = f"It builds on {counted - running} finished runs"
            note += f" and {running} still running" if running else ""
            note += f"; {len(made) - counted} that failed, diverged or are outliers do not count" * (
                counted < len(made)
            )
            notes.append(f"{note}.")
        if self.cost < UNDERSPENT * self.sweep.budget:
            notes.append(
                f"It spends {self.cost / self.sweep.budget:.0%} of the budget. The rest would buy next to nothing, "
                "unless you allow more runs, larger runs or repeats."
            )
        aim = self.sweep.aim
        if aim.relative and aim.weights is None and self.sweep.start.options.x is None and self.error > 0.05:
            notes.append("These runs are far below the target, so the forecast will lean heavily on the prior.")
        if (direct := self._cost_of_targets) < self.cost:
            notes.append(
                f"Training the target itself once with each recipe would cost {display.short(direct)}, which is less "
                "than this plan. Those runs would show the gap directly, up to the noise between seeds."
            )
        return tuple(notes)

    @property
    def _cost_of_targets(self) -> float:
        """Of one run of each target with each recipe. Infinite if there are no such runs, or they have no price."""
        sweep, law = self.sweep, self.sweep.fitted_law
        if law.recipes is None or isinstance(sweep.target, OptimalSize | Exponent):
            return np.inf
        amount = (law.base or law).amount or "flops"
        targets = tables.as_points(sweep.target, amount, sweep.start.compute, "the target")
        each = [targets.assign(**{law.recipes.column: label}) for label in law.recipes.labels]
        try:
            return float(sweep.pricing.alone(pd.concat(each, ignore_index=True)).sum())
        except InputError:  # the cost is a column that only the candidates have
            return np.inf

    def summary(self) -> dict[str, Any]:
        """The plan as plain data.

        Returns:
            A dictionary that JSON can hold.
        """
        return super().summary() | {
            "target": self.sweep.aim.meaning,
            "budget": self.sweep.budget,
            "cost": self.cost,
            "error": self.error,
            "detectable_gap": self.detectable_gap,
            "comparison": self.comparison.rename_axis("design").reset_index().to_dict("records"),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        aim, runs = self.sweep.aim, self.sheet.drop(columns="loss")
        if "params" in runs and "tokens" in runs:
            runs = runs.assign(ratio=runs["tokens"] / runs["params"]).rename(columns={"ratio": "tokens/param"})
        if self.sweep.cooldown is None:
            runs = runs.assign(share=self.sweep.pricing.alone(self.sheet) / self.sweep.budget)
        comparison = self.comparison if aim.relative else self.comparison.rename(columns={"error": "sd"})
        return "\n\n".join(
            [
                f"{len(runs)} runs for the {aim.meaning}, costing {display.short(self.cost)} of "
                f"{display.short(self.sweep.budget)}{' GPU-hours' * bool(self.sweep.throughput)}",
                display.text(runs),
                self.expectation,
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
    """Choose the training runs that best forecast a target within a budget.

    Args:
        budget: What all the runs may cost, in FLOPs unless `cost` or `throughput` says otherwise.
        target: An amount of compute, a pair (params, tokens), a list or table of runs, an `OptimalSize` or an
            `Exponent`.
        candidates: A table of the possible runs. By default, a grid of sizes and tokens.
        completed: Runs already made, with or without their losses.
        constraints: Any further constraints of the package.
        seed: As for `solve`.
        time_limit: As for `solve`. By default the search is short and fixed.
        **options: The further fields of `Sweep`.

    Returns:
        A `Plan`, whose `sheet` lists the runs to launch and whose `error` is the error to expect.

    Examples:
        >>> plan = bd.scaling.plan(budget=1e21, target=(7e9, 2e12))
        >>> list(plan.sheet.columns), round(plan.error, 2)
        (['params', 'tokens', 'flops', 'loss'], 0.02)
    """
    known = [each.name for each in fields(Sweep)]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    sweep = Sweep(budget, target, candidates, completed, constraints, **options)
    return Plan.of(sweep, seed=seed, time_limit=time_limit)
