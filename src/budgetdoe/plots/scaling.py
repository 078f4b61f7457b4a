"""Figures of a plan, a fit and a backtest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.plots.base import COLOURS, label, panels
from budgetdoe.scaling.display import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from budgetdoe.scaling.backtesting import Backtest
    from budgetdoe.scaling.forecast import Fit
    from budgetdoe.scaling.planning import Plan

BLUE, ORANGE, GREEN = COLOURS[:3]
TITLES = {"params": "parameters", "tokens": "tokens", "flops": "compute (FLOPs)"}


def plan(planned: Plan, curve: pd.DataFrame | None = None) -> Figure:
    """The runs in the plane of size and data; and, given a `budget_curve`, the error against the budget."""
    figure, axes = panels(1 if curve is None else 2)
    outlook, panel = planned.sweep.outlook, axes[0]
    x, y = (*outlook.law.columns, *outlook.law.columns)[:2]
    if "params" in planned.sheet and "tokens" in planned.sheet and x in TITLES:
        x, y = "params", "tokens"
    cost = planned.sweep.pricing.alone(planned.sheet)
    layers = (
        ("candidates", planned.problem.table, {"s": 8, "color": "0.75"}),
        ("completed", outlook.done, {"s": 25, "color": GREEN, "marker": "s"}),
        (
            "planned (area: cost)",
            planned.sheet,
            {"s": 20 + 300 * cost / (cost.max() or 1), "color": BLUE, "alpha": 0.75},
        ),
        ("target", outlook.aim.points, {"s": 110, "color": ORANGE, "marker": "*"}),
    )
    for name, runs, style in layers:
        if runs is not None and x in runs and y in runs:
            panel.scatter(runs[x], runs[y], label=name, linewidths=0, **style)
    _axes(panel, planned.problem.table, x, y)
    panel.set_title(label(f"{len(planned.sheet)} runs for the {outlook.aim.meaning}"), fontsize="medium")
    panel.legend(frameon=False, fontsize="small", loc="upper left", labelspacing=0.9)
    if curve is not None:
        unit = 100 if outlook.aim.relative else 1
        for column, name in (("error", "plan"), ("ladder_error", "ladder"), ("isoflop_error", "isoFLOP grid")):
            if column in curve:
                axes[1].plot(curve["budget"], unit * curve[column], "o-", markersize=4, label=name)
        axes[1].axvline(planned.sweep.budget, color="0.5", linestyle=":")
        axes[1].set(xscale="log", xlabel="budget", ylabel="expected error" + " (%)" * outlook.aim.relative, ylim=0)
        axes[1].legend(frameon=False)
    return figure


def fit(fitted: Fit, forecasts: pd.DataFrame | None = None, level: float = 0.9) -> Figure:
    """The runs with the band of the best loss at each compute, any `forecasts` from `predict`, and the residuals."""
    figure, (panel, lower) = panels(2)
    runs = fitted.runs
    banded = fitted.law.splits_compute or fitted.law.columns == ("flops",)
    x = "flops" if banded else fitted.law.columns[0]
    kept, diverged = runs[runs["status"].isin(["used", "outlier"])], runs[runs["status"] == "diverged"]
    colours = {"c": kept["tokens"] / kept["params"], "norm": "log"} if fitted.law.splits_compute else {}
    dots = panel.scatter(kept[x], kept["loss"], s=16, label="runs", zorder=3, **colours)
    lower.scatter(kept[x], 100 * kept["residual"], s=16, **colours)
    if colours:
        ticks = 20 * 4.0 ** np.arange(-6, 8)
        figure.colorbar(dots, ax=lower, label="tokens a parameter", ticks=ticks, format="%g").minorticks_off()
    if banded:
        end = max(30 * kept[x].max(), 0 if forecasts is None else 2 * forecasts[x].max())
        band = fitted.predict({"flops": np.geomspace(kept[x].min(), end, 40)}, level)
        panel.plot(band["flops"], band["loss"], color=BLUE, label="at the best size" if colours else "fit")
        panel.fill_between(
            band["flops"], band["lower"], band["upper"], color=BLUE, alpha=0.2, label=f"{level:.0%} band"
        )
    if forecasts is not None:
        reach = abs(forecasts[["lower", "upper"]].to_numpy().T - forecasts["loss"].to_numpy())
        panel.errorbar(forecasts[x], forecasts["loss"], reach, fmt="*", color=ORANGE, label="forecast", zorder=4)
    if len(diverged):  # at the top edge, so that they do not flatten the rest
        edge = panel.get_xaxis_transform()
        panel.scatter(
            diverged[x], np.full(len(diverged), 0.98), marker="^", color="k", label="diverged", transform=edge
        )
    _axes(panel, kept, x)
    _axes(lower, kept, x)
    panel.set_ylabel("loss")
    panel.set_title(label(f"{fitted.law.name} law"), fontsize="medium")
    panel.legend(frameon=False, fontsize="small")
    lower.axhline(0, color="0.5", linewidth=1)
    lower.set_ylabel("residual (%)")
    return figure


def backtest(result: Backtest) -> Figure:
    """Each hidden run's error, beside the mean interval, against the reach; and the replayed plans."""
    figure, axes = panels(2 if len(result.plans) else 1)
    rows, means = result.forecasts, result.by_reach
    width = 100 * means["half_width"]
    axes[0].fill_between(means["reach"], -width, width, alpha=0.2, label=f"{result.level:.0%} interval")
    axes[0].scatter(rows["reach"], 100 * np.log(rows["actual"] / rows["loss"]), s=16, color=ORANGE, label="hidden runs")
    axes[0].set(xscale="log", xlabel="reach (times the compute of the runs used)", ylabel="actual above forecast (%)")
    if len(result.plans):
        names = {"plan_error": "our plan", "ladder_error": "ladder", "ladder_huber_error": "ladder, Huber fit"}
        places = np.arange(len(result.plans))
        for shift, (column, name) in enumerate(names.items(), -1):
            axes[1].bar(places + 0.28 * shift, 100 * result.plans[column], 0.28, label=name)
        cases = [f"{row.reach:g}×\n{row.budget:.0e}" for row in result.plans.itertuples()]
        axes[1].set_xticks(places, cases, fontsize="x-small")
        axes[1].set(xlabel="reach and budget", ylabel="mean error (%)")
    for panel in axes:
        panel.legend(frameon=False)
    return figure


def _axes(panel: Axes, table: pd.DataFrame, *names: str) -> None:
    for letter, axis, name in zip("xy", (panel.xaxis, panel.yaxis), names, strict=False):
        panel.set(**{f"{letter}label": label(TITLES.get(name, name))})
        if (table[name] > 0).all():
            panel.set(**{f"{letter}scale": "log"})
        if name in ("params", "tokens"):
            axis.set_major_formatter(lambda value, _: short(value))
