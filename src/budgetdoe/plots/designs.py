"""Figures of a design. Each takes the names of one or two factors, by default the first that vary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.analysis import profiles
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, column
from budgetdoe.plots.base import COLOURS, label, panels
from budgetdoe.problem.design import Design, as_design

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection
    from matplotlib.figure import Figure

    from budgetdoe.analysis.curve import PrecisionCurve

NUMBERED = 60  # points up to which each shows its count


def design(design: Design, *factors: str) -> Figure:
    """The runs among the candidates, summed over the other factors."""
    figure, panel, points = _canvas(design, factors)
    counts = points.assign(count=design.counts).groupby(list(points.columns))["count"].sum()
    chosen = counts[counts > 0].reset_index()
    if "y" in points:
        places = counts.index.to_frame().to_numpy().T
        panel.plot(*places, ".", color="0.75", markersize=3, rasterized=len(counts) > 5000)
        panel.scatter(chosen.x, chosen.y, 20 + 380 * chosen["count"] / counts.max(), alpha=0.45, linewidths=0, zorder=3)
        panel.margins(0.09)
    else:
        panel.plot(counts.index, np.zeros(len(counts)), "|", color="0.75", rasterized=len(counts) > 5000)
        panel.vlines(chosen.x, 0, chosen["count"], color=COLOURS[0])
        panel.plot(chosen.x, chosen["count"], "o")
        panel.set_ylabel("runs")
        panel.margins(y=0.12)
    for row in chosen.to_dict("records") if len(chosen) <= NUMBERED else ():
        text = f"{row['count']:.0f}" if row["count"] >= 100 else f"{row['count']:.3g}"
        place, offset = (row["x"], row.get("y", row["count"])), (0, 0 if "y" in points else 10)
        panel.annotate(text, place, offset, textcoords="offset points", ha="center", va="center", fontsize="small")
    panel.set_title(f"{design.counts.sum():,.6g} runs")
    return figure


def sensitivity(design: Design, *factors: str) -> Figure:
    """Where more runs would help: above 1, spending there gains more than it does on the design's own runs."""
    return _profile(design, factors, profiles.sensitivity(design), "sensitivity", level=1)


def prediction_variance(design: Design, *factors: str) -> Figure:
    """The variance of the predicted mean at each candidate."""
    return _profile(design, factors, profiles.prediction_variance(design), "prediction variance")


def precision_curve(curve: PrecisionCurve) -> Figure:
    """The criterion against the budget."""
    figure, (panel,) = panels()
    table = curve.table.dropna()
    panel.plot(table["budget"], table["value"], marker="o")
    panel.set(xlabel=label(curve.cost_name), ylabel=label(curve.meaning))
    for scale, values in ((panel.set_xscale, table["budget"]), (panel.set_yscale, table["value"])):
        if 0 < 30 * values.min() < values.max():
            scale("log")
    return figure


def _profile(design: Design, factors: Sequence[str], values: Array, name: str, level: float | None = None) -> Figure:
    """A line or a map of the largest value over the other factors, with the design's points ringed."""
    figure, panel, points = _canvas(design, factors)
    shown = points.assign(value=values, count=design.counts).groupby(list(points.columns)).max().reset_index()
    shown["value"] = shown["value"].where(np.isfinite(shown["value"]))
    chosen = shown[shown["count"] > 0]
    name = name if len(shown) == len(points) else f"largest {name}"
    if "y" not in points:
        panel.plot(shown.x, shown["value"], "." if points.attrs["categorical"] else ".-" if len(shown) < 30 else "-")
        panel.plot(chosen.x, chosen["value"], "o", color=COLOURS[1], fillstyle="none", label="runs")
        if level:
            panel.axhline(level, color="0.3", linestyle=":")
        panel.set_ylabel(name)
    else:
        if shown.x.nunique() * shown.y.nunique() <= 3 * len(shown) and min(shown.x.nunique(), shown.y.nunique()) > 1:
            cells = shown.pivot(index="y", columns="x", values="value")
            edges = _edges(cells.columns, panel.get_xscale()), _edges(cells.index, panel.get_yscale())
            colours: Collection = panel.pcolormesh(*edges, cells, cmap="Blues", rasterized=True)
        else:
            colours = panel.scatter(shown.x, shown.y, 30, shown["value"], cmap="Blues", rasterized=True)
        panel.plot(chosen.x, chosen.y, "o", color=COLOURS[1], markeredgecolor="white", label="runs", clip_on=False)
        figure.colorbar(colours, label=name)
    figure.legend(loc="outside upper right", frameon=False)
    return figure


def _edges(centres: pd.Index, scale: str) -> Array:
    """Of the cells round these values, halfway between them as the axis shows them."""
    values = np.log(centres.to_numpy()) if scale == "log" else centres.to_numpy()
    padded = np.pad(values, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if scale == "log" else edges


def _canvas(design: Design, factors: Sequence[str]) -> tuple[Figure, Axes, pd.DataFrame]:
    """Labelled axes, and each candidate's place on them as the columns x and, with two factors, y."""
    table = as_design(design).problem.table
    if len(factors) > 2:
        raise InputError(f"a figure shows one or two factors, not {len(factors)}. Draw one for each pair.")
    figure, (panel,) = panels()
    points = pd.DataFrame()
    points.attrs["categorical"] = False
    for name, key, axis in zip(factors or _leading(table), "xy", (panel.xaxis, panel.yaxis), strict=False):
        values = column(table, name)
        axis.set_label_text(label(name))
        if values.dtype.kind in "iuf":
            points[key] = values.to_numpy(float)
            if values.min() > 0 and values.max() > 30 * values.min() and np.median(values.unique()) < values.max() / 4:
                panel.set(**{f"{key}scale": "log"})
        else:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            points[key], points.attrs["categorical"] = codes.astype(float), True
            axis.set_ticks(range(len(levels)), [label(level) for level in levels])
    return figure, panel, points


def _leading(table: pd.DataFrame) -> list[str]:
    """The first column that varies, and the next that does not simply follow from it, as a cost would."""
    first = next((name for name in table if table[name].nunique() > 1), table.columns[0])
    for name in table.columns.drop(first):
        levels = table.groupby(first, observed=True)[name]
        if levels.nunique().max() > 1:
            return [first, name]
        # Scattered points never share a value, but there the second column jumps about as the first rises.
        if table[name].dtype.kind == "f" and levels.first().diff().abs().sum() > 4 * np.ptp(table[name]):
            return [first, name]
    return [first]
