"""The panels of a fit's figure that show a choice: the best size, or the best value of another column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.plots.base import label
from budgetdoe.plots.scaling_panels import MOST_CURVES, ORANGE, POINTS, SERIES, axes_for, band, legend
from budgetdoe.scaling import tables
from budgetdoe.scaling.allocation import Allocation, Limits
from budgetdoe.scaling.display import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from budgetdoe.scaling.forecast import Fit

SIZE_REACH = 12.0  # an isoFLOP curve spans this factor either side of the best size
SIZE_POINTS = 161  # an odd number, so that the best size is among them


def _decision(panel: Axes, row: pd.Series, name: str, *, first: bool) -> None:
    """The chosen value, the range that is nearly as good, and the interval for the best, cut to what is drawn."""
    view = panel.get_xlim()
    near, likely = (
        np.clip([row[f"{name}_{a}"], row[f"{name}_{b}"]], *view) for a, b in [("from", "to"), ("lower", "upper")]
    )
    names = ["nearly as good", "interval for the best", "chosen"] if first else [None] * 3
    panel.plot(near, [row["loss"]] * 2, color=ORANGE, linewidth=7, alpha=0.3, solid_capstyle="butt", label=names[0])
    panel.plot(likely, [row["loss"]] * 2, "|-", color=ORANGE, linewidth=1, label=names[1])
    panel.plot(row[name], row["loss"], "*", color=ORANGE, markersize=11, label=names[2])
    panel.set_xlim(view)


def isoflops(panel: Axes, fitted: Fit, optimal: pd.DataFrame, level: float) -> None:
    """Loss against size for one budget: that of each decision, and in grey two amounts of compute among the runs."""
    held = [name for name in fitted.law.inputs if name in optimal and name not in tables.SETTINGS]
    among = fitted.predict({"flops": fitted.questions.runs["flops"].max() / np.array([30, 1]), **optimal[held].iloc[0]})
    decisions = optimal.head(MOST_CURVES).astype(object)  # which keeps whole numbers whole in a row
    for index, (_, row) in enumerate(pd.concat([among, decisions]).iterrows(), -len(among)):
        allocation = _allocation(fitted, row)
        budget = row["budget"] if index >= 0 and "budget" in row else row["flops"]
        sizes = row["params"] * np.geomspace(1 / SIZE_REACH, SIZE_REACH, SIZE_POINTS)
        runs = pd.DataFrame(allocation.runs(budget, sizes, np.empty((len(sizes), 0))))[list(tables.SETTINGS)]
        runs = runs[runs["tokens"] > row["tokens"] / SIZE_REACH**2]  # serving leaves nothing to train the largest
        curve = fitted.predict({**runs, **row[held]}, level)
        if index < 0:
            band(panel, runs["params"], curve, "0.6", "among the runs" if index == -1 else None)
            continue
        recipe = f", {row[fitted.law.recipes.column]}" if fitted.law.recipes else ""
        band(panel, runs["params"], curve, SERIES[index], f"{_spent(budget, allocation.limits)}{recipe}")
        _limits(panel, allocation, runs, SERIES[index], first=index == 0)
    axes_for(panel, optimal, "params")
    for index, (_, row) in enumerate(decisions.iterrows()):
        _decision(panel, row, "params", first=index == 0)
    panel.set_ylabel("loss")
    panel.set_title("curves of equal cost" if "cost" in optimal else "isoFLOP curves", fontsize="medium")
    legend(panel)


def _allocation(fitted: Fit, row: pd.Series) -> Allocation:
    """With the row's limits, and every column but the sizes held at the row's value."""
    (given,) = fitted.questions.given(pd.DataFrame([row.dropna()]))
    return fitted.questions.allocation(given, Limits.beside(row))


def _spent(budget: float, limits: Limits) -> str:
    spent = f"{budget:.2g} FLOPs" if limits.cost == "flops" else f"a cost of {short(budget)}"
    return f"{spent} with serving" if limits.served_tokens else spent


def _limits(panel: Axes, allocation: Allocation, runs: pd.DataFrame, colour: str, *, first: bool) -> None:
    """A line at each size where these runs meet one of the limits, if that is in view."""
    largest, most = allocation.limits.max_params, allocation.most_tokens
    if first and largest is not None and largest <= runs["params"].max():
        panel.axvline(largest, color="k", linestyle="--", label=f"at most {short(largest)} parameters")
    if (held_back := runs["params"][runs["tokens"] >= 0.999 * most]).size:
        name = f"at most {short(most)} tokens" if first else None
        panel.axvline(held_back.max(), color=colour, linestyle=":", label=name)


def setting(panel: Axes, fitted: Fit, best: pd.DataFrame, name: str, level: float) -> None:
    """Loss against one chosen column, with the others at their best, for each recipe's first row of `best`."""
    recipes = fitted.law.recipes
    rows = best.head(1) if recipes is None else best.drop_duplicates(recipes.column).head(MOST_CURVES)
    held = [each for each in fitted.law.inputs if each in best]
    for colour, (_, row) in zip(SERIES, rows.astype(object).iterrows(), strict=False):
        if name in fitted.law.tuned:
            values = row[name] * np.geomspace(1 / 4, 4, POINTS)
        else:
            known = np.append(fitted.questions.columns[name], row[name])
            values = (np.geomspace if known.min() > 0 else np.linspace)(known.min(), known.max(), POINTS)
        curve = fitted.predict({**row[held], name: values}, level)
        band(panel, values, curve, colour, None if recipes is None else f"{row[recipes.column]}: {short(row[name])}")
    axes_for(panel, pd.DataFrame({name: values}), name)
    for index, (_, row) in enumerate(rows.iterrows()):
        _decision(panel, row, name, first=index == 0)
    panel.set_ylabel("loss")
    panel.set_title(label(f"best {name}" if recipes else f"best {name}: {short(row[name])}"), fontsize="medium")
    legend(panel)
