"""A sweep to be planned, and the ordinary `Problem` that it amounts to."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.criteria.trace import LOptimal
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, whole
from budgetdoe.posterior import Prior
from budgetdoe.problem.constraints import Constraint, MaxLevels, MaxRepeats, RunCount
from budgetdoe.problem.declaration import Problem
from budgetdoe.scaling import layouts, tables
from budgetdoe.scaling.anticipation import Anticipation, Guesses, LawWithMisfit
from budgetdoe.scaling.candidates import FEWEST_RUNS, RunLimits, already_made, crossed, tuned_values
from budgetdoe.scaling.costs import Cost, Pricing, gpu_hours
from budgetdoe.scaling.forecast import Fit
from budgetdoe.scaling.inference import MISFIT_FEATURES
from budgetdoe.scaling.laws import Law
from budgetdoe.scaling.mixture import Mixture
from budgetdoe.scaling.options import USUAL_GAP, Options
from budgetdoe.scaling.shapes import Transformer
from budgetdoe.scaling.start import Start
from budgetdoe.scaling.targets import Aim, as_aim, decided

FEATURES = 40  # of the misfit, in the problem; the error that is reported uses as many as it needs
ENOUGH_RUNS = 6  # to check one another
USUAL_RUNS = 16  # where the sweep makes its own candidates, it keeps to what a team can launch and watch
RUNS_FOR_EACH_RECIPE, RUNS_FOR_EACH_TUNED = 8, 24  # more than that
UNDERSPENT = 0.8  # of the budget; below this, some other limit binds


@dataclass(frozen=True, eq=False)
class Sweep:
    """What should be forecast, what may be run, and at what cost. It solves nothing until asked.

    Args:
        budget: What all the runs may cost.
        target: As for `plan`.
        candidates: A table with any two of `params`, `tokens` and `flops`, or with the columns of your own law. By
            default, a grid.
        completed: Runs already made. They cost nothing, and their losses replace the first guesses of the law and the
            noise.
        constraints: Any constraints of the package.
        law: As for `fit`.
        x: As for `fit`.
        columns: As for `fit`.
        by: The column that holds the recipes.
        recipes: Those whose gaps at the target are to be found.
        gap: The gap that you expect between them.
        tune: The range of each column whose best value is to be found, as in {"lr": (1e-4, 1e-2)}.
        sizes: Your model sizes, for the grid. By default, the seven largest round sizes that fit, from 6M up.
        shapes: True or a `Transformer`, to turn each size into a real decoder with a batch and steps.
        cost: A column, a formula of columns, or a function of the table.
        throughput: The FLOPs a second that one GPU sustains, which makes every cost GPU-hours.
        overhead: It is added to the cost of every run.
        cooldown: The share of each run that is its own. The rest is a trunk, which is paid for once.
        max_runs: By default 16 on the grid, with 8 more for each further recipe and 24 for each tuned column.
        max_sizes: The most distinct sizes.
        max_repeats: The most seeds of one run.
        max_run_cost: Of the largest run. On the grid it is by default half the budget and half the target's compute.
        max_tokens: The data that is available.
        params_range: Limits on the size.
        ratio_range: Limits on the tokens a parameter. The default grid has 5 to 160, or up to the target's, and at
            least 10 for its dearest runs.

    Examples:
        >>> sweep = bd.scaling.Sweep(1e21, (7e9, 2e12))
        >>> isinstance(sweep.problem, bd.Problem)
        True
        >>> mine = {"params": [1e8, 2e8, 4e8, 8e8], "tokens": [2e9, 4e9, 8e9, 1.6e10]}
        >>> print("{runs} runs for {cost:.3g} FLOPs, with an error of {error:.0%}".format(**sweep.score(mine)))
        4 runs for 1.02e+20 FLOPs, with an error of 4%
    """

    budget: float
    target: Any
    candidates: Any = None
    completed: Any = None
    constraints: Sequence[Constraint] = ()
    _: KW_ONLY
    law: str | Law | None = None
    x: str | None = None
    columns: Mapping[str, str] | None = None
    by: str | None = None
    recipes: Sequence[Any] | None = None
    gap: float = USUAL_GAP
    tune: str | Sequence[str] | Mapping[str, tuple[float, float] | None] = ()
    sizes: ArrayLike | None = None
    shapes: Transformer | bool = False
    cost: Cost = "flops"
    throughput: float | None = None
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
        number(self.gap, "the gap", above=0)
        if self.candidates is not None and (self.sizes is not None or self.shapes):
            raise InputError("sizes and shapes make the candidates. Give either those or candidates, not both.")
        if self.throughput is not None and self.cost != "flops":
            raise InputError("a throughput makes the cost. Give either that or a cost, not both.")

    @cached_property
    def problem(self) -> Problem:
        """Least summed variance of the target's rows, over the law's parameters and the misfit's."""
        table, available = self.table, self._available
        fewest = self._fewest_runs()
        rules: list[Constraint] = [self.pricing.budget(table, self.budget), MaxRepeats(available), *self.constraints]
        if self.max_sizes is not None:
            rules.append(MaxLevels("params", whole(self.max_sizes, "max_sizes", at_least=1), name="sizes"))
        most = self._most_runs()
        # Our wish for several runs yields to the user's own rules, which might not allow them.
        least = 1 if self.constraints or self.max_sizes else min(fewest, most or fewest)
        rules.append(RunCount(at_least=least, at_most=most, name="run count"))
        response = self._response(table[available > 0], FEATURES)
        criterion = LOptimal(response.targets())
        return Problem(
            table, response, criterion=criterion, constraints=rules, prior=Prior(sd=1.0), completed=self.done
        )

    def score(self, runs: Any) -> dict[str, float]:
        """Score anyone's plan as `plan` scores its own.

        Args:
            runs: A table of runs. A `count` column repeats a row.

        Returns:
            A dictionary with the number of `runs`, their `cost` and the `error` to expect.
        """
        table = tables.as_table(runs, "runs", self.start.compute)
        if "count" in table:
            counts = [whole(count, "a run's count") for count in tables.numbers(table, "count")]
            if not 0 < sum(counts) <= tables.MAX_ROWS:
                raise InputError(f"the counts add up to {sum(counts):,}. Give between 1 and {tables.MAX_ROWS:,} runs.")
            table = table.iloc[np.repeat(np.arange(len(table)), counts)]
        table = self.pricing.with_trunks(table)
        variance = self._response(table, MISFIT_FEATURES).variance([table] if self.done is None else [table, self.done])
        error = variance if self.aim.is_regret else math.sqrt(variance)
        return {"runs": len(table), "cost": self.pricing.total(table), "error": error}

    @cached_property
    def start(self) -> Start:
        by = self.by or (None if self.recipes is None else "recipe")
        asked = Options.of(self.law, x=self.x, by=by, tune=self.tune)
        return Start.read(asked, self.target, self.candidates, self.completed, self.columns, self.cost)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The candidates, for each recipe and each value of a tuned column unless they give their own."""
        options, made = self.start.options, self.start.made
        table = self._own_candidates() if self.start.listed is None else self.start.listed
        if not len(table):
            raise self._limits.too_small(0, FEWEST_RUNS, "smaller sizes")
        for name in options.tune:
            ends = self.tune[name] if isinstance(self.tune, Mapping) else None
            table = table if name in table else crossed(table, name, tuned_values(name, ends, made))
        if options.by and options.by not in table:
            labels = self.recipes if self.recipes is not None or made is None else made.get(options.by)
            if labels is None:
                raise InputError(f"no table has a column {options.by!r}. Add it, or list the recipes (--recipes).")
            table = crossed(table, options.by, list(dict.fromkeys(np.ravel(labels).tolist())))
        if self._limits.transformer is not None:
            table = self._limits.transformer.schedule(table, by_size=self.cooldown is not None)
        return self.pricing.with_trunks(table)

    @cached_property
    def pricing(self) -> Pricing:
        """Without FLOPs, a single amount is its own cost."""
        options, listed, cost = self.start.options, self.start.listed, self.cost
        if self.throughput is not None:
            cost = gpu_hours(self.throughput)
        elif options.x is not None and cost == "flops" and (listed is None or "flops" not in listed):
            cost = options.x
        return Pricing(cost, self.overhead, self.cooldown, (*options.tune, *filter(None, [options.by])))

    @cached_property
    def anticipations(self) -> tuple[Anticipation, ...]:
        """One for each guess of where the best tuned values lie; without tuned columns, just one."""
        if self._fitted is not None:
            assert isinstance(self._fitted.posterior, Mixture)
            return Anticipation.after(self._fitted.posterior)
        allowed = self.table[self._limits.allow(self.table)]
        runs = pd.concat([allowed if len(allowed) else self.table, self.done])
        return Anticipation.before_any_run(self.start.options.law_for(runs, gap=self.gap))

    @property
    def fitted_law(self) -> Law:
        """The law that the plan's runs are to be fitted with."""
        return self.anticipations[0].law

    @property
    def aim(self) -> Aim:
        return self._aims[0]

    @cached_property
    def done(self) -> pd.DataFrame | None:
        """The completed runs that count."""
        return self.start.counted(self._fitted)

    def usual(self, budget: float) -> dict[str, pd.DataFrame]:
        """The conventional sweeps for this budget that the law's columns allow, by name."""
        options, compute = self.start.options, self.start.compute
        if options.tune:
            return {"grid": layouts.whole_grids(self._allowed, self.fitted_law.columns, self.pricing, budget)}
        if options.x is not None:
            return {"ladder": self.laid_out(partial(layouts.rungs, options.x), budget)}
        if not set(self.fitted_law.columns) <= set(tables.SYMBOLS.values()):
            return {}
        named = {"ladder": layouts.ladder, "isoFLOP grid": layouts.isoflop}
        return {name: self.laid_out(partial(layout, compute), budget) for name, layout in named.items()}

    def laid_out(self, layout: layouts.Layout, budget: float) -> pd.DataFrame:
        """A layout for each recipe, kept to the candidates if anything but the budget limits them."""
        x, by = self.start.options.x, self.start.options.by
        limited = self.candidates is not None or self._limits.given or budget < UNDERSPENT * self.budget
        within = partial(layouts.within, layout, x or "flops", pricing=self.pricing, listed=limited or bool(x or by))
        groups = [self._allowed] if by is None else [runs for _, runs in self._allowed.groupby(by)]
        return pd.concat([within(runs, budget=budget / len(groups)) for runs in groups])

    @cached_property
    def _limits(self) -> RunLimits:
        return RunLimits(**{each.name: getattr(self, each.name) for each in fields(RunLimits)})

    @cached_property
    def _fitted(self) -> Fit | None:
        return self.start.fitted(self.table)

    def _own_candidates(self) -> pd.DataFrame:
        law, x, compute = self.start.options.law, self.start.options.x, self.start.compute
        if law is None:
            assert x is not None
            return self._limits.amounts(x, tables.as_points(self.target, x, compute, "the target"))
        return self._limits.grid(compute, as_aim(self.target, law, law.prior()[0], compute).points)

    @cached_property
    def _aims(self) -> list[Aim]:
        return [decided(self.target, each.law, each.estimate, self.start.compute) for each in self.anticipations]

    def _response(self, runs: pd.DataFrame, features: int) -> Guesses:
        made = (runs,) if self.done is None else (runs, self.done)
        return Guesses(
            [LawWithMisfit(*each, made, features) for each in zip(self.anticipations, self._aims, strict=True)]
        )

    @cached_property
    def _available(self) -> Array:
        """How many more times each candidate may be run."""
        repeats, law = whole(self.max_repeats, "max_repeats", at_least=1), self.fitted_law
        left = np.full(len(self.table), repeats)
        if self.done is not None:
            left -= already_made(law.settings(self.table), law.settings(self.done), repeats)
        if self._fitted is not None:
            left *= self._fitted.questions.should_train(self.table)
        return left * self._limits.allow(self.table)

    @property
    def _allowed(self) -> pd.DataFrame:
        return self.table.reset_index(drop=True)[self._available > 0]

    def _most_runs(self) -> int | None:
        if self.max_runs is not None:
            return whole(self.max_runs, "max_runs", at_least=1)
        if self.candidates is not None or any(isinstance(rule, RunCount) for rule in self.constraints):
            return None
        law = self.fitted_law
        more_recipes = len(law.recipes.labels) - 1 if law.recipes else 0
        return USUAL_RUNS + RUNS_FOR_EACH_RECIPE * more_recipes + RUNS_FOR_EACH_TUNED * len(law.tuned)

    def _fewest_runs(self) -> int:
        """A run for each of the law's parameters up to `ENOUGH_RUNS`, if the budget stretches to it."""
        done, free = 0 if self.done is None else len(self.done), self.anticipations[0].root.shape[1]
        wanted, needed = max(1, min(free, ENOUGH_RUNS) - done), max(1, min(free, FEWEST_RUNS) - done)
        order = self.pricing.alone(self.table).argsort()
        order = np.repeat(order, np.minimum(self._available[order], wanted))[:wanted]
        affordable = sum(self.pricing.total(self.table.iloc[order[: i + 1]]) <= self.budget for i in range(len(order)))
        if affordable < needed:
            raise self._limits.too_small(
                affordable, needed, "smaller sizes" if self.candidates is None else "more or cheaper candidates"
            )
        return affordable
