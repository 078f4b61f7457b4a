"""A sweep to be planned, and the ordinary `Problem` that it amounts to."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.criteria.trace import LOptimal
from budgetdoe.errors import Infeasible, InputError
from budgetdoe.inputs import Array, finite, number, positive, whole
from budgetdoe.posterior import Prior
from budgetdoe.problem.constraints import Constraint, MaxLevels, MaxRepeats, RunCount
from budgetdoe.problem.declaration import Problem
from budgetdoe.scaling import layouts, tables
from budgetdoe.scaling.costs import Cost, Pricing
from budgetdoe.scaling.fitting import default_law
from budgetdoe.scaling.laws import Law, as_law
from budgetdoe.scaling.outlook import Outlook

FEWEST_RUNS = 4  # with fewer, a forecast is the prior moved up or down
FEATURES = 40  # of the misfit, in the problem; the error that is reported uses as many as it needs
# Where the sweep makes its own candidates, it keeps to what a team can launch and babysit.
USUAL_RUNS, USUAL_SIZES = 16, 7
UNDERSPENT = 0.8  # of the budget; below this, some other limit binds
LARGEST_SHARE = 0.5  # of the budget, so that one failure does not sink the sweep; and of the target's compute


@dataclass(frozen=True, eq=False)
class Sweep:
    """What should be forecast, what may be run, and at what cost. docs/scaling-plan.md describes each field."""

    budget: float
    target: Any
    candidates: Any = None
    completed: Any = None
    constraints: Sequence[Constraint] = ()
    _: KW_ONLY
    law: str | Law | None = None
    sizes: ArrayLike | None = None
    cost: Cost = "flops"
    overhead: float = 0.0
    cooldown: float | None = None
    max_runs: int | None = None
    max_sizes: int | None = None
    max_repeats: int = 1
    max_run_cost: float | None = None
    max_tokens: float | None = None
    params_range: tuple[float, float] | None = None
    ratio_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        given = self.constraints if isinstance(self.constraints, Iterable) else [self.constraints]
        self.__dict__.update(budget=number(self.budget, "the budget", above=0), constraints=tuple(given))
        if self.candidates is not None and self.sizes is not None:
            raise InputError("give either candidates or sizes, not both.")

    @cached_property
    def pricing(self) -> Pricing:
        return Pricing(self.cost, self.overhead, self.cooldown)

    @cached_property
    def outlook(self) -> Outlook:
        done = None
        if self.completed is not None and (not hasattr(self.completed, "__len__") or len(self.completed)):
            done = tables.as_table(self.completed, "completed")
        if self.law is not None:
            return Outlook.of(as_law(self.law), self.target, done)
        laws = [default_law(table) for table in (self._listed, done) if table is not None]
        law = next((law for law in laws if law.name != "coupled"), None)
        return Outlook.of(law, self.target, done)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The candidates."""
        return self.pricing.with_trunks(self._grid() if self._listed is None else self._listed)

    @cached_property
    def problem(self) -> Problem:
        """Least summed variance of the target's rows, over the law's parameters and the misfit's."""
        table, allowed = self.table, self._allowed(self.table)
        repeats = whole(self.max_repeats, "max_repeats", at_least=1)
        fewest = self._fewest_runs(table[allowed], repeats)
        rules: list[Constraint] = [
            self.pricing.budget(table, self.budget),
            MaxRepeats(repeats * allowed),
            *self.constraints,
        ]
        if self.max_sizes is not None:
            rules.append(MaxLevels("params", whole(self.max_sizes, "max_sizes", at_least=1), name="sizes"))
        most = None
        if self.max_runs is not None:
            most = whole(self.max_runs, "max_runs", at_least=1)
        elif self.candidates is None and not any(isinstance(rule, RunCount) for rule in self.constraints):
            most = USUAL_RUNS
        # Our wish for several runs yields to the user's own rules, which might not allow them.
        least = 1 if self.constraints or self.max_sizes else min(fewest, most or fewest)
        rules.append(RunCount(at_least=least, at_most=most, name="run count"))
        response = self.outlook.response(table[allowed], FEATURES, 0.3)
        criterion, done = LOptimal(response.targets()[0]), self.outlook.done
        return Problem(table, response, criterion=criterion, constraints=rules, prior=Prior(sd=1.0), completed=done)

    def score(self, runs: Any) -> dict[str, float]:
        """The number of `runs`, their `cost` and the `error` to expect, for anyone's plan. `count` repeats a row."""
        table = tables.as_table(runs, "runs")
        if "count" in table:
            counts = [whole(count, "a run's count") for count in tables.numbers(table, "count")]
            if not 0 < sum(counts) <= tables.MAX_ROWS:
                raise InputError(f"the counts add up to {sum(counts):,}. Give between 1 and {tables.MAX_ROWS:,} runs.")
            table = table.iloc[np.repeat(np.arange(len(table)), counts)]
        table = self.pricing.with_trunks(table)
        return {"runs": len(table), "cost": self.pricing.total(table), "error": self.outlook.error(table)}

    def laid_out(self, layout: layouts.Layout, budget: float) -> pd.DataFrame:
        """A conventional sweep for this budget, kept to the candidates if anything but the budget limits them."""
        allowed = self.table[self._allowed(self.table)]
        limits = (self.candidates, self.sizes, self.max_run_cost, self.max_tokens, self.params_range, self.ratio_range)
        listed = any(limit is not None for limit in limits) or budget < UNDERSPENT * self.budget
        return layouts.within(layout, allowed, self.pricing, budget, listed=listed)

    @cached_property
    def _listed(self) -> pd.DataFrame | None:
        return None if self.candidates is None else tables.as_table(self.candidates, "candidates")

    def _allowed(self, table: pd.DataFrame) -> Array:
        """Which runs keep to the limits on a single run."""

        def values(name: str) -> Array:
            return tables.read(table, [name])[name]

        cost = self.pricing.alone(table)
        allowed = cost <= self.budget
        if self.max_run_cost is not None:
            allowed &= cost <= number(self.max_run_cost, "max_run_cost", above=0)
        if self.max_tokens is not None:
            allowed &= values("tokens") <= number(self.max_tokens, "max_tokens", above=0)
        if self.params_range is not None:
            allowed &= _between(values("params"), tables.limits(self.params_range, "params_range"))
        if self.ratio_range is not None:
            allowed &= _between(values("tokens") / values("params"), tables.limits(self.ratio_range, "ratio_range"))
        return allowed

    def _grid(self) -> pd.DataFrame:
        """The user's sizes, or the largest round ones that fit, at round numbers of tokens a parameter."""
        points, (low, high), ceiling = self.outlook.aim.points, layouts.RATIOS, math.inf
        if points is not None and "params" in points and "tokens" in points:
            target = tables.read(points, tables.SETTINGS)
            ceiling = LARGEST_SHARE * target["flops"].max()
            overtrained = np.ceil(np.log2((target["tokens"] / target["params"]).max() / high))
            high *= 2 ** np.clip(overtrained, 0, 6)
        if self.ratio_range is not None:
            low, high = tables.limits(self.ratio_range, "ratio_range")
        sizes = layouts.SIZES
        if self.sizes is not None:
            sizes = np.unique(positive(np.ravel(finite(self.sizes, "sizes")), "sizes"))
        elif self.params_range is not None:
            smallest, largest = tables.limits(self.params_range, "params_range")
            if smallest < sizes[0] or _between(sizes, (smallest, largest)).sum() < FEWEST_RUNS:
                sizes = np.unique(np.geomspace(smallest, largest, USUAL_SIZES).round())
        table = layouts.grid(sizes, layouts.round_ratios(low, high, 20, 30))
        doubling = np.isclose(
            (table["tokens"] / table["params"]).to_numpy()[:, None], layouts.round_ratios(low, high, 20)
        )
        allowed = self._allowed(table)
        if self.max_run_cost is None:
            allowed &= self.pricing.alone(table) <= LARGEST_SHARE * self.budget
            if not (table["flops"] <= ceiling).any():
                raise InputError(
                    f"the target, at {ceiling / LARGEST_SHARE:.3g} FLOPs, is too small for sizes from {sizes[0]:.3g}. "
                    "Give it as FLOPs or as a (params, tokens) pair, or give smaller sizes."
                )
            allowed &= (table["flops"] <= ceiling).to_numpy()
        # The steps in between are there to use up a budget, so only the dear runs need them.
        dear = table["flops"] >= table["flops"][allowed].max() / 4
        starved = table["tokens"] < 2 * low * table["params"]  # nobody stakes much on a run that has barely begun
        if self.ratio_range is None and self.sizes is None:
            allowed &= ~(dear & starved).to_numpy()
        table = table[allowed & (doubling.any(axis=1) | dear)]
        if self.sizes is None and self.params_range is None:
            table = table[table["params"].isin(np.unique(table["params"])[-USUAL_SIZES:])]
        return table.reset_index(drop=True)

    def _fewest_runs(self, allowed: pd.DataFrame, repeats: int) -> int:
        """A run for each of the law's parameters, if the budget stretches to it: fewer cannot check one another."""
        done, free = 0 if self.outlook.done is None else len(self.outlook.done), self.outlook.law.prior()[1].shape[1]
        wanted, needed = max(1, free - done), max(1, min(free, FEWEST_RUNS) - done)
        order = np.repeat(self.pricing.alone(allowed).argsort()[:wanted], min(repeats, wanted))[:wanted]
        affordable = sum(self.pricing.total(allowed.iloc[order[: i + 1]]) <= self.budget for i in range(len(order)))
        if affordable < needed:
            smaller = "smaller sizes" if self.candidates is None else "more or cheaper candidates"
            unit = " FLOPs" if self.cost == "flops" else ""
            raise Infeasible(
                f"a budget of {self.budget:.3g}{unit} is too small for a useful plan: within the limits it buys "
                f"{affordable} of the {needed} runs needed. Raise the budget, ease the limits or give {smaller}."
            )
        return affordable


def _between(values: Array, limits: tuple[float, float]) -> Array:
    return (values >= limits[0] * (1 - 1e-9)) & (values <= limits[1] * (1 + 1e-9))
