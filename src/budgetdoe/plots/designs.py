"""Figures of a design: its runs, how well it predicts, and what could bias it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.analysis import profiles
from budgetdoe.analysis.aliases import alias_matrix
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, column
from budgetdoe.plots import runs
from budgetdoe.plots.base import COLOURS, MAX_LABELLED, heat_map, label, panels
from budgetdoe.plots.canvas import Canvas
from budgetdoe.plots.factors import factors as all_factors
from budgetdoe.plots.factors import lattice, mixture, region_of
from budgetdoe.problem.design import Design, as_design
from budgetdoe.problem.relisting import relisted

if TYPE_CHECKING:
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

    from budgetdoe.analysis.curve import PrecisionCurve

# Along each range of a region, for a line and for a map. Runs that err together cost a parameter for each point.
STEPS = {1: 200, 2: 40}
TIED_STEPS = {1: 120, 2: 14}
HELD_RUNS = 12  # whose settings of the other factors a region's profile is the largest over


def design(design: Design, *factors: str) -> Figure:
    """Draw the runs among the candidates, with every factor visible.

    Three parts of a mixture make a triangle. Further factors get a panel for each of their settings, or else each pair
    of factors gets one. Where that would show little, the figure is a map with a row for each setting that is run.

    Args:
        design: From `solve` or `evaluate`.
        *factors: The columns to show, summed over the others. By default all, except those such as a cost.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> design = bd.solve(bd.Problem(bd.grid(x=[-1, 0, 1]), "x", constraints=[bd.RunCount(4)]))
        >>> bd.plots.designs.design(design)
        <Figure ...>
    """
    return runs.draw(design, _named(design, factors))


def sensitivity(design: Design, *factors: str) -> Figure:
    """Draw where more runs would help: above 1, spending there gains more than it does on the design's own runs.

    Args:
        design: From `solve` or `evaluate`.
        *factors: One or two columns, or three parts of a mixture; by default the first. The figure shows the largest
            value over the others, which in a continuous region are set as in up to 12 of the design's runs.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> design = bd.evaluate(bd.Problem(bd.grid(x=[-1, 0, 1]), "x"), [2, 2, 2])
        >>> bd.plots.designs.sensitivity(design)
        <Figure ...>
    """
    return _profile(design, factors, profiles.sensitivity, "sensitivity", level=1)


def prediction_variance(design: Design, *factors: str) -> Figure:
    """Draw the variance of the predicted mean at each candidate.

    Args:
        design: From `solve` or `evaluate`.
        *factors: As for `sensitivity`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> design = bd.evaluate(bd.Problem(bd.grid(x=[-1, 0, 1]), "x"), [2, 2, 2])
        >>> bd.plots.designs.prediction_variance(design)
        <Figure ...>
    """
    return _profile(design, factors, profiles.prediction_variance, "prediction variance")


def fraction_of_space(designs: Design | Mapping[str, Design]) -> Figure:
    """Draw the share of the candidates, or of a region's volume, that is predicted within each variance.

    Args:
        designs: One design, or several by name. A lower and flatter curve is better.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> problem = bd.Problem(bd.grid(x=[-1, 0, 1]), "x")
        >>> designs = {"ends": bd.evaluate(problem, [3, 0, 3]), "even": bd.evaluate(problem, [2, 2, 2])}
        >>> bd.plots.designs.fraction_of_space(designs)
        <Figure ...>
    """
    figure, (panel,) = panels()
    for name, each in designs.items() if isinstance(designs, Mapping) else [("", designs)]:
        if region := region_of(as_design(each)):
            points, weights = region.spread()
            variances = profiles.prediction_variance(each, region.table(points))
        else:
            variances = profiles.prediction_variance(each)
            weights = np.ones(len(variances))
        order = np.argsort(variances)
        shares = np.append(0, np.cumsum(weights[order]) / weights.sum())
        panel.plot(shares, variances[[order[0], *order]], drawstyle="steps-pre", label=label(name))
    panel.set(xlabel="fraction of the design space", ylabel="prediction variance, at most", xlim=(0, 1))
    panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    if isinstance(designs, Mapping):
        panel.legend(frameon=False)
    return figure


def aliases(design: Design, terms: str | None = None) -> Figure:
    """Draw how far each term that the model leaves out would bias each estimate, in coded units.

    Args:
        design: From `solve` or `evaluate`, for one response with a formula.
        terms: A formula of the terms that may be missing. By default they are the response's potential terms, or else
            the interactions of two of its factors.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> design = bd.evaluate(bd.Problem(bd.grid(a=[-1, 1], b=[-1, 1]), "a + b"), [1, 1, 1, 0])
        >>> bd.plots.designs.aliases(design)
        <Figure ...>
    """
    bias = alias_matrix(as_design(design), terms)
    if not bias.size:
        raise InputError('the model leaves out none of these terms. Name some that it does, as in terms="a:b:c".')
    meaning = "term left out"
    if bias.shape[1] > MAX_LABELLED:  # more could not be named
        meaning = f"the {MAX_LABELLED} strongest of {bias.shape[1]:,} terms left out"
        bias = bias[bias.abs().max().nlargest(MAX_LABELLED).index]
    texts = bias.round(2).map(lambda value: f"{value:.2g}" if value else "")
    figure = heat_map(bias.abs(), texts, "size of the bias")
    figure.axes[0].set(xlabel=meaning, ylabel="estimate")
    return figure


def precision_curve(curve: PrecisionCurve) -> Figure:
    """Draw the criterion against the budget.

    Args:
        curve: From `budgetdoe.precision_curve`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> curve = bd.precision_curve(bd.Problem(bd.grid(x=[-1, 1]), "x", criterion="A"), [4, 8, 16])
        >>> bd.plots.designs.precision_curve(curve)
        <Figure ...>
    """
    figure, (panel,) = panels()
    table = curve.table.dropna()
    panel.plot(table["budget"], table["value"], marker="o")
    panel.set(xlabel=label(curve.cost_name), ylabel=label(curve.meaning))
    for scale, values in ((panel.set_xscale, table["budget"]), (panel.set_yscale, table["value"])):
        if 0 < 30 * values.min() < values.max():
            scale("log")
    return figure


def _named(design: Design, factors: Sequence[str]) -> list[str]:
    table = as_design(design).problem.table
    for name in factors:
        column(table, name)
    return list(dict.fromkeys(factors)) or all_factors(design)


def _profile(
    design: Design, factors: Sequence[str], measure: Callable[[Design], Array], name: str, level: float | None = None
) -> Figure:
    """A line or a map of the largest value over the other factors, with the design's runs marked."""
    names = _named(design, factors)
    parts = mixture(design.problem.table, names)
    shown = parts if len(parts) == 3 else names[:2]
    if len(factors) > len(shown):
        raise InputError(f"this figure shows one or two factors, not {len(factors)}. Draw one for each pair.")
    figure, (panel,) = panels()
    canvas = Canvas(panel, design.problem.table, shown, is_region=bool(region_of(design)))
    listed, is_drawn = _on_lattice(design, shown)
    values = measure(listed)
    points = canvas.places(listed.problem.table).assign(value=np.where(np.isfinite(values), values, np.nan))
    place = list(points.columns.drop("value"))
    largest = points[is_drawn].groupby(place, as_index=False).max()
    chosen = points.groupby(place, as_index=False).max().merge(points.loc[listed.counts > 0, place].drop_duplicates())
    name = name if len(largest) == is_drawn.sum() else f"largest {name}"
    if "y" in place:
        figure.colorbar(_shade(canvas, largest), label=name)
        panel.plot(chosen.x, chosen.y, "o", color=COLOURS[1], markeredgecolor="white", label="runs", clip_on=False)
    else:
        panel.plot(largest.x, largest["value"], "." if canvas.levels else ".-" if len(largest) < 30 else "-")
        panel.plot(chosen.x, chosen["value"], "o", color=COLOURS[1], fillstyle="none", label="runs")
        if level:
            panel.axhline(level, color="0.3", linestyle=":")
        panel.set_ylabel(name)
    figure.legend(loc="outside upper right", frameon=False)
    return figure


def _on_lattice(design: Design, names: Sequence[str]) -> tuple[Design, Array]:
    """The design among regular points of its region, if it has one, and which candidates are to be drawn."""
    region, problem = region_of(design), design.problem
    if not region or not set(names) <= set(region.names):
        return design, np.ones(problem.candidate_count, bool)
    chosen = problem.table.iloc[np.flatnonzero(design.counts)]
    steps = (TIED_STEPS if problem.ties_runs else STEPS)[len(names[:2])]
    held = chosen.drop_duplicates([name for name in region.names if name not in names] or None)
    points = lattice(region, names[:2], held.sample(frac=1, random_state=0).head(HELD_RUNS), steps)
    listed = relisted(problem, pd.concat([chosen, points], ignore_index=True), problem.untied_constraints)
    counts = np.pad(design.counts[design.counts > 0], (0, len(points)))
    return replace(design, problem=listed, counts=counts), counts == 0


def _shade(canvas: Canvas, points: pd.DataFrame) -> ScalarMappable:
    """Cells if the points fill enough of a grid, and otherwise a disc for each."""
    panel, widths = canvas.panel, (points.x.nunique(), points.y.nunique())
    if len(canvas.names) == 2 and min(widths) > 1 and widths[0] * widths[1] <= 3 * len(points):
        cells = points.pivot(index="y", columns="x", values="value")
        edges = _edges(cells.columns, panel.get_xscale()), _edges(cells.index, panel.get_yscale())
        return panel.pcolormesh(*edges, cells, cmap="Blues", rasterized=True)
    return panel.scatter(points.x, points.y, 40, points["value"], cmap="Blues", linewidths=0, rasterized=True)


def _edges(centres: pd.Index, scale: str) -> Array:
    """Of the cells round these values, halfway between them as the axis shows them."""
    values = np.log(centres.to_numpy()) if scale == "log" else centres.to_numpy()
    padded = np.pad(values, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if scale == "log" else edges
