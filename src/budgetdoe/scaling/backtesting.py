"""Replay a finished sweep: hide its largest runs, and see how well the smaller ones would have forecast them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.inputs import cases_of
from budgetdoe.parallel import in_parallel
from budgetdoe.scaling import display, layouts, tables
from budgetdoe.scaling.candidates import FEWEST_RUNS
from budgetdoe.scaling.fitting import fit_table
from budgetdoe.scaling.laws import DEFAULT, LAWS, Law
from budgetdoe.scaling.options import Options
from budgetdoe.scaling.planning import Plan
from budgetdoe.scaling.sweep import Sweep

REACHES = (3.0, 10.0, 30.0, 100.0, 300.0)
BUDGETS = (1.0, 3.0, 10.0)  # of a replayed plan, in multiples of the most that one of its candidates may cost
RUNGS = (20, 5, 80)  # tokens a parameter of the ladder: they differ, as a fit without priors needs
USUAL_RATIOS = (5, 700)  # tokens a parameter of runs that anyone would want forecast


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The result of `scaling.backtest`. Errors are absolute differences of log loss.

    Attributes:
        forecasts: A row for each hidden run and each reach, which is the largest run's compute over the cut-off.
        plans: A row for each replayed budget, with the mean error of our plan and fit, of the ladder with our fit, and
            of the ladder with the published fit.
        level: The probability of the intervals.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> result = bd.scaling.backtest(runs, reaches=[100])
        >>> list(result.by_reach.columns)
        ['reach', 'runs', 'error', 'bias', 'half_width', 'coverage']
    """

    forecasts: pd.DataFrame
    plans: pd.DataFrame
    level: float

    @property
    def by_reach(self) -> pd.DataFrame:
        """For each reach, the mean error, bias, half-width and coverage of the forecasts."""
        return _scores(self.forecasts).groupby([self.forecasts["reach"], self.forecasts["runs"]]).mean().reset_index()

    def __str__(self) -> str:
        hidden = len(self.forecasts) // len(self.by_reach)
        heading = f"Hidden runs: {hidden}. Forecast from all runs `reach` times cheaper ({self.level:.0%} intervals)"
        parts = [heading, display.text(self.by_reach)]
        if len(self.plans):
            parts += ["The same, from what a budget buys among those runs", display.text(self.plans)]
        return "\n\n".join(parts)

    __repr__ = __str__


def backtest(
    runs: Any,
    law: str | Law | None = None,
    *,
    x: str | None = None,
    columns: Mapping[str, str] | None = None,
    reaches: ArrayLike = REACHES,
    level: float = 0.9,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Backtest:
    """Hide the runs within a factor of two of the largest, and forecast them from each of `reaches` below it.

    Args:
        runs: As for `fit`.
        law: As for `fit`.
        x: As for `fit`.
        columns: As for `fit`.
        reaches: How many times cheaper than the largest run the runs behind a forecast are.
        level: The probability of the intervals.
        seed: It fixes the replayed plans.
        progress: A function that hears how many replays are done, and of how many.

    Returns:
        A `Backtest`.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> result = bd.scaling.backtest(runs, reaches=[100])
        >>> result.by_reach[["reach", "coverage"]].to_dict("records")
        [{'reach': 100.0, 'coverage': 1.0}]
    """
    reaches = np.unique(cases_of(reaches, "reaches"))
    if not len(reaches) or reaches[0] < 2.01:
        raise InputError("each reach must be above 2, so that hidden runs stay hidden. Try 10.")
    table, _, options = Options.of(law, x=x, seed=seed).read(runs, columns)
    amount, done = options.x or "flops", tables.finished(table)
    healthy = (fit_table(table, options).table["status"] != "diverged").to_numpy()[done]
    amounts = tables.read(table, [amount], done)[amount]
    table = table[done].assign(**{amount: amounts, "loss": tables.numbers(table, "loss")[done]})
    if options.x is None and "params" in table and "tokens" in table:
        usual = healthy & (table["tokens"] / table["params"]).between(*USUAL_RATIOS).to_numpy()
        healthy = usual if usual.any() else healthy
    top = amounts[healthy].max()
    hidden = table[healthy & (amounts >= top / 2)]
    pools = {reach: pool for reach in reaches if len(pool := table[amounts <= 1.001 * top / reach]) >= FEWEST_RUNS}
    if not pools:
        raise InputError(
            f"fewer than {FEWEST_RUNS} runs are {reaches[0]:g} times cheaper than the largest. Add smaller runs."
        )
    cases = [
        (options, pool, hidden, reach, level, budget)
        for reach, pool in pools.items()
        for budget in (None, *(times * top / reach for times in BUDGETS))
        if budget is None or leaves_a_choice(pool[amount], budget)
    ]
    results = list(zip(cases, in_parallel(replay, cases, progress), strict=True))
    forecasts, plans = ([rows for case, rows in results if (case[5] is None) == whole] for whole in (True, False))
    return Backtest(
        pd.concat(forecasts, ignore_index=True), pd.concat([pd.DataFrame(), *plans], ignore_index=True), level
    )


def leaves_a_choice(costs: pd.Series, budget: float) -> bool:
    """The budget buys eight runs or more, but far from all."""
    return bool(len(costs) >= 8 and costs.nsmallest(8).sum() <= budget <= 0.7 * costs.sum())


def replay(
    options: Options, pool: pd.DataFrame, hidden: pd.DataFrame, reach: float, level: float, budget: float | None
) -> pd.DataFrame:
    """Forecasts from the whole pool; or, given a budget, one row of errors (none if it buys no plan)."""
    targets = hidden.filter(list(dict.fromkeys([*tables.SETTINGS, *options.columns, tables.TRUNK])))

    def forecasts(bought: pd.DataFrame, options: Options) -> pd.DataFrame:
        return fit_table(bought, options).predict(targets, level).assign(actual=hidden["loss"])

    def error(bought: pd.DataFrame, options: Options) -> float:
        try:
            return _scores(forecasts(bought, options))["error"].mean()
        except NotEstimable:
            return np.nan

    if budget is None:
        return forecasts(pool, options).assign(reach=reach, runs=len(pool))
    pool = pool.reset_index(drop=True)
    sweep = Sweep(budget, targets, pool.drop(columns="loss"), law=options.law, x=options.x, cost=options.x or "flops")
    try:
        planned = Plan.of(sweep, seed=options.seed)
    except Infeasible:
        return pd.DataFrame()
    ours = pool[planned.counts > 0]
    ladder = (
        partial(layouts.rungs, options.x) if options.x else partial(layouts.isoflop, sweep.start.compute, ratios=RUNGS)
    )
    rungs = pool.loc[sweep.laid_out(ladder, budget).index]
    published = replace(options, method="huber", resamples=2)
    if options.law is not None and options.law.name == DEFAULT:
        published = replace(published, law=LAWS["chinchilla"])
    row = {"reach": reach, "budget": budget, "runs": len(ours), "promised_error": planned.error}
    row |= _scores(forecasts(ours, options)).mean().drop("bias").add_prefix("plan_").to_dict()
    return pd.DataFrame([row | {"ladder_error": error(rungs, options), "ladder_huber_error": error(rungs, published)}])


def _scores(forecasts: pd.DataFrame) -> pd.DataFrame:
    loss, lower, upper, actual = (np.log(forecasts[name]) for name in ("loss", "lower", "upper", "actual"))
    return pd.DataFrame(
        {
            "error": abs(loss - actual),
            "bias": loss - actual,
            "half_width": (upper - lower) / 2,
            "coverage": actual.between(lower, upper),
        }
    )
