"""Figures of a plan, a fit and a backtest."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.errors import NotEstimable
from budgetdoe.plots import scaling_panels as draw
from budgetdoe.plots.base import label, panels
from budgetdoe.plots.decision_panels import isoflops, setting
from budgetdoe.plots.scaling_panels import BLUE, GREEN, ORANGE
from budgetdoe.scaling.outcomes import Outcomes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from budgetdoe.scaling.backtesting import Backtest
    from budgetdoe.scaling.forecast import Fit
    from budgetdoe.scaling.planning import Plan

SIZE = (4.8, 4.2)  # of a panel with its legend below, in inches
MOST_COLUMNS, MOST_PANELS = 3, 12


def plan(planned: Plan, curve: pd.DataFrame | None = None) -> Figure:
    """The runs in the plane of size and data, and in that of any tuned columns.

    Args:
        planned: From `scaling.plan`.
        curve: From `budget_curve`, for a further panel with the error against the budget.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> figure = bd.plots.scaling.plan(bd.scaling.plan(1e21, 1e23))
        >>> figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()
        ('parameters', 'tokens')
    """
    law = planned.sweep.fitted_law
    sized = "params" in planned.sheet and "tokens" in planned.sheet and law.columns[0] in draw.TITLES
    x, y = ("params", "tokens") if sized else (*law.columns, *law.columns)[:2]
    drawers = [partial(_runs, planned=planned, x=x, y=y)]
    if law.tuned:
        drawers.append(partial(_runs, planned=planned, x=(x, *law.tuned)[-2], y=law.tuned[-1]))
    if curve is not None:
        drawers.append(partial(_budgets, planned=planned, curve=curve))
    figure = _figure(drawers)
    figure.suptitle(
        label(f"{len(planned.sheet)} runs for the {planned.sweep.aim.meaning}"), fontsize="medium", wrap=True
    )
    return figure


def fit(
    fitted: Fit | Outcomes,
    forecasts: pd.DataFrame | None = None,
    level: float = 0.9,
    *,
    optimal: pd.DataFrame | None = None,
    best: pd.DataFrame | None = None,
) -> Figure:
    """The runs with the fitted curve and its band, the isoFLOP curves, any gaps between recipes, and the residuals.

    Args:
        fitted: From `scaling.fit`. `Outcomes` get a panel for each score and each loss.
        forecasts: From `predict`, to be marked.
        level: The probability of the bands.
        optimal: From `optimal`, to be marked.
        best: From `best`, to be marked.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> figure = bd.plots.scaling.fit(bd.scaling.fit(runs))
        >>> figure.axes[1].get_title()
        'isoFLOP curves'
    """
    asked = [table for table in (forecasts, optimal, best) if table is not None and len(table)]
    if isinstance(fitted, Outcomes):
        curve = fitted.predict(draw.line(fitted.law, fitted.table, asked), level)
        each = partial(draw.outcome, fitted=fitted, curve=curve, forecasts=forecasts)
        decisions = [] if fitted.loss is None else _decisions(fitted.loss, asked, level, optimal, best)
        outcomes = [partial(each, name=name) for name in (*fitted.scores, *fitted.fits)]
        return _figure([*outcomes[: max(MOST_PANELS - len(decisions), 1)], *decisions])
    if optimal is None and best is None and fitted.law.splits_compute and not fitted.law.recipes:
        with contextlib.suppress(NotEstimable):
            optimal = fitted.optimal(max(table["flops"].max() for table in (fitted.questions.runs, *asked)), level)
    drawers = [partial(draw.losses, fitted=fitted, asked=asked, level=level)]
    drawers += _decisions(fitted, asked, level, optimal, best)
    return _figure([*drawers[: MOST_PANELS - 1], partial(draw.residuals, fitted=fitted)])


def _decisions(
    fitted: Fit, asked: list[pd.DataFrame], level: float, optimal: pd.DataFrame | None, best: pd.DataFrame | None
) -> list[partial[None]]:
    """A panel for the gaps between any recipes, and one for each choice that was made."""
    drawers = [partial(draw.gaps, fitted=fitted, asked=asked, level=level)] if fitted.law.recipes else []
    if optimal is not None:
        drawers.append(partial(isoflops, fitted=fitted, optimal=optimal, level=level))
    if best is not None:
        chosen = [name for name in fitted.law.inputs if f"{name}_from" in best]
        drawers += [partial(setting, fitted=fitted, best=best, name=name, level=level) for name in chosen]
    return drawers


def backtest(result: Backtest) -> Figure:
    """Each hidden run's error, beside the mean interval, against the reach; and the replayed plans.

    Args:
        result: From `scaling.backtest`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> runs = bd.files.read_runs("models/scaling/simulated_sweep.csv")
        >>> result = bd.scaling.backtest(runs, reaches=[100])
        >>> bd.plots.scaling.backtest(result).axes[0].get_ylabel()
        'actual above forecast (%)'
    """
    figure, axes = panels(2 if len(result.plans) else 1, size=SIZE)
    rows, means = result.forecasts, result.by_reach
    width = 100 * means["half_width"]
    axes[0].fill_between(means["reach"], -width, width, alpha=0.2, label=f"{result.level:.0%} interval")
    axes[0].scatter(rows["reach"], 100 * np.log(rows["actual"] / rows["loss"]), s=16, color=ORANGE, label="hidden runs")
    draw.axes_for(axes[0], rows, "reach")
    axes[0].set(xlabel="reach (times the largest run used)", ylabel="actual above forecast (%)")
    if len(result.plans):
        names = {"plan_error": "our plan", "ladder_error": "ladder", "ladder_huber_error": "ladder, Huber fit"}
        places = np.arange(len(result.plans))
        for shift, (column, name) in enumerate(names.items(), -1):
            axes[1].barh(places + 0.28 * shift, 100 * result.plans[column], 0.28, label=name)
        cases = [f"{row.reach:g}×, {row.budget:.1e}" for row in result.plans.itertuples()]
        axes[1].set_yticks(places, cases, fontsize="x-small")
        axes[1].set(ylabel="reach and budget", xlabel="mean error (%)")
    for panel in axes:
        draw.legend(panel)
    return figure


def _figure(drawers: Sequence[Callable[[Axes], None]]) -> Figure:
    drawers = drawers[:MOST_PANELS]
    columns = 2 if len(drawers) == 4 else min(len(drawers), MOST_COLUMNS)
    figure, axes = panels(columns, -(-len(drawers) // columns), SIZE)
    for drawer, panel in zip(drawers, axes, strict=False):
        drawer(panel)
    for panel in axes[len(drawers) :]:
        panel.remove()
    return figure


def _runs(panel: Axes, planned: Plan, x: str, y: str) -> None:
    sweep, cost = planned.sweep, planned.sweep.pricing.alone(planned.sheet)
    layers = (
        ("candidates", planned.problem.table, {"s": 8, "color": "0.75"}),
        ("completed", sweep.done, {"s": 25, "color": GREEN, "marker": "s"}),
        (
            "planned (area: cost)",
            planned.sheet,
            {"s": 20 + 300 * cost / (cost.max() or 1), "color": BLUE, "alpha": 0.6},
        ),
        (
            "target",
            None if y in sweep.fitted_law.tuned else sweep.aim.points,
            {"s": 110, "color": ORANGE, "marker": "*"},
        ),
    )
    for name, runs, style in layers:
        if runs is not None and x in runs and y in runs:
            panel.scatter(runs[x], runs[y], label=name, linewidths=0, **style)
    draw.axes_for(panel, planned.problem.table, x, y)
    draw.legend(panel)


def _budgets(panel: Axes, planned: Plan, curve: pd.DataFrame) -> None:
    relative = planned.sweep.aim.relative
    for column, name in zip(curve.filter(like="error"), planned.comparison.index, strict=False):
        panel.plot(curve["budget"], (100 if relative else 1) * curve[column], "o-", markersize=4, label=name)
    panel.axvline(planned.sweep.budget, color="0.5", linestyle=":")
    draw.axes_for(panel, curve, "budget")
    panel.set(ylabel="expected error" + " (%)" * relative, ylim=0)
    draw.legend(panel)
