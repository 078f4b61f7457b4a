"""Replay a finished sweep: hide its largest runs, and see how well the smaller ones would have forecast them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import Infeasible, InputError, NotEstimable
from budgetdoe.inputs import cases_of
from budgetdoe.scaling import display, layouts, tables
from budgetdoe.scaling.fitting import default_law, fit
from budgetdoe.scaling.laws import Law, as_law
from budgetdoe.scaling.planning import Plan
from budgetdoe.scaling.repeats import repeat
from budgetdoe.scaling.sweep import FEWEST_RUNS, Sweep

REACHES = (3.0, 10.0, 30.0, 100.0, 300.0)
BUDGETS = (1.0, 3.0, 10.0)  # of a replayed plan, in multiples of the most that one of its candidates may cost
LADDER = partial(layouts.isoflop, ratios=(20, 5, 80))  # its rungs differ in ratio, as a fit without priors needs
USUAL_RATIOS = (5, 700)  # tokens a parameter of runs that anyone would want forecast


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """`forecasts` has a row for each hidden run and each reach, which is the largest run's compute over the cut-off.

    `plans` has a row for each replayed budget, with the mean error of our plan and fit, of the ladder with our fit, and
    of the ladder with the published fit. Errors are absolute differences of log loss.
    """

    forecasts: pd.DataFrame
    plans: pd.DataFrame
    level: float

    @property
    def by_reach(self) -> pd.DataFrame:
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
    reaches: ArrayLike = REACHES,
    level: float = 0.9,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Backtest:
    """Hide the runs within a factor of two of the largest, and forecast them from each of `reaches` below it."""
    reaches = np.unique(cases_of(reaches, "reaches"))
    if not len(reaches) or reaches[0] < 2.01:
        raise InputError("each reach must be above 2, so that hidden runs stay hidden. Try 10.")
    table = tables.as_table(runs, "runs")
    law = default_law(table) if law is None else as_law(law)
    status = fit(table, law).table["status"].to_numpy()
    flops = tables.read(table, ["flops"], tables.finished(table))["flops"]
    table, status = table[tables.finished(table)], status[tables.finished(table)]
    table = table.assign(flops=flops, loss=tables.numbers(table, "loss"))
    wanted = status != "diverged"
    if "params" in table and (usual := (table["tokens"] / table["params"]).between(*USUAL_RATIOS) & wanted).any():
        wanted = usual.to_numpy()
    top = flops[wanted].max()
    hidden = table[wanted & (flops >= top / 2)]
    pools = {reach: pool for reach in reaches if len(pool := table[flops <= 1.001 * top / reach]) >= FEWEST_RUNS}
    if not pools:
        raise InputError(
            f"fewer than {FEWEST_RUNS} runs are {reaches[0]:g} times cheaper than the largest. Add smaller runs."
        )
    cases = [
        (law, pool, hidden, reach, level, budget, seed)
        for reach, pool in pools.items()
        for budget in (None, *(times * top / reach for times in BUDGETS))
        if budget is None or leaves_a_choice(pool["flops"], budget)
    ]
    results = list(zip(cases, repeat(replay, cases, progress), strict=True))
    forecasts, plans = ([rows for case, rows in results if (case[5] is None) == whole] for whole in (True, False))
    return Backtest(
        pd.concat(forecasts, ignore_index=True), pd.concat([pd.DataFrame(), *plans], ignore_index=True), level
    )


def leaves_a_choice(costs: pd.Series, budget: float) -> bool:
    """The budget buys eight runs or more, but far from all."""
    return bool(len(costs) >= 8 and costs.nsmallest(8).sum() <= budget <= 0.7 * costs.sum())


def replay(
    law: Law, pool: pd.DataFrame, hidden: pd.DataFrame, reach: float, level: float, budget: float | None, seed: int
) -> pd.DataFrame:
    """Forecasts from the whole pool; or, given a budget, one row of errors (none if it buys no plan)."""
    targets = hidden.filter(list(dict.fromkeys([*tables.SETTINGS, *law.columns, "trunk"])))
    if budget is None:
        return fit(pool, law).predict(targets, level).assign(actual=hidden["loss"], reach=reach, runs=len(pool))

    def scores(bought: pd.DataFrame, law: Law | None, method: str = "bayes") -> pd.Series:
        try:
            forecast = fit(bought, law, method=method, resamples=2).predict(targets, level)
        except NotEstimable:
            return pd.Series({"error": np.nan})
        return _scores(forecast.assign(actual=hidden["loss"])).mean()

    pool = pool.reset_index(drop=True)
    sweep = Sweep(budget, targets, pool.drop(columns="loss"), law=law)
    try:
        ours = pool[Plan.of(sweep, seed=seed).counts > 0]
    except Infeasible:
        return pd.DataFrame()
    rungs = pool.loc[sweep.laid_out(LADDER, budget).index]
    row = {"reach": reach, "budget": budget, "runs": len(ours), **scores(ours, law).drop("bias").add_prefix("plan_")}
    row["ladder_error"] = scores(rungs, law)["error"]
    row["ladder_huber_error"] = scores(rungs, None if law.name == "coupled" else law, "huber")["error"]
    return pd.DataFrame([row])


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
