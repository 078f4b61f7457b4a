"""The picture of a design's runs, in a layout that leaves no factor out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.plots.base import COLOURS, heat_map, label, panels
from budgetdoe.plots.canvas import Canvas
from budgetdoe.plots.factors import is_numeric, lattice, mixture, region_of
from budgetdoe.problem.design import Design
from budgetdoe.problem.sets import Sets

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 10
FEW_LEVELS = 3
NEGLIGIBLE = 1e-4  # of a run: what an interior-point solver leaves at a candidate that it does not want
RUNS_A_PANEL = 3  # on average, below which a panel for each setting shows no pattern
NUMBERED = 60  # points of a panel up to which each shows its count
TOUCHING = 0.02  # the distance, as a share of the panel, within which two points cannot be told apart
SHADING_STEPS = 100  # along each range of a region: enough for the points to merge into a shade
SHADING_RUNS = 30  # whose other settings a region is shaded at
MANY_POINTS = 2000  # beyond which a vector file holds them as one image


class View(NamedTuple):
    """One panel: the factors on its axes, and the values at which any others are held."""

    names: Sequence[str]
    held: dict[str, object]


def draw(design: Design, names: Sequence[str]) -> Figure:
    """A panel for each setting of the further factors; else one for each pair; else a map of the runs."""
    is_run = design.counts > NEGLIGIBLE * min(1, design.counts.max())
    runs = design.problem.table[is_run]
    counts = design.counts[is_run]
    if not len(runs):
        raise InputError("the design has no runs to draw. Give it at least one.")
    views = _views(design, runs, names)
    if not views:
        figure = _map(design.problem.table[list(names)], runs, counts)
    else:
        columns = 2 if len(views) == 4 else min(len(views), 3)
        size = (5.2, 3.9) if len(views) == 1 else (3.2, 2.9)
        figure, axes = panels(columns, math.ceil(len(views) / columns), size)
        for panel, view in zip(axes, views, strict=False):
            canvas = Canvas(panel, design.problem.table, view.names, is_region=bool(region_of(design)))
            inside = _agree(runs, view.held)
            _candidates(canvas, design, view, runs[inside])
            _runs(canvas, runs[inside], counts[inside], counts.max())
            settings = ", ".join(f"{name} = {_text(value)}" for name, value in view.held.items())
            panel.set_title(label(settings), fontsize="small")
        for panel in axes[len(views) :]:
            panel.remove()
    figure.suptitle(f"{counts.sum():,.6g} run{'' if math.isclose(counts.sum(), 1) else 's'}")
    return figure


def _views(design: Design, runs: pd.DataFrame, names: Sequence[str]) -> list[View]:
    """The panels, or none if a map would say more."""
    table = design.problem.table
    parts = mixture(table, names)
    finest = sorted(names, key=lambda name: (not is_numeric(table[name]), -runs[name].nunique()))[:2]
    shown = parts if len(parts) == 3 else [name for name in names if name in finest]
    others = [name for name in names if name not in shown]
    if not others:
        return [View(shown, {})]
    settings = runs[others].drop_duplicates().sort_values(others)
    if len(settings) <= min(MAX_PANELS, len(runs) / RUNS_A_PANEL) and len(parts) <= 3:
        return [View(shown, held) for held in settings.to_dict("records")]
    # Pairs say little about shares of a whole or members of a set, and look all alike when the levels are few.
    are_free = not parts and not isinstance(region_of(design), Sets)
    if are_free and math.comb(len(names), 2) <= MAX_PANELS and runs[list(names)].nunique().max() > FEW_LEVELS:
        return [View(pair, {}) for pair in itertools.combinations(names, 2)]
    return []


def _agree(table: pd.DataFrame, held: dict[str, object]) -> np.ndarray:
    agreements = [table[name].isin([value]) for name, value in held.items()]
    return np.all([np.ones(len(table), bool), *agreements], axis=0)


def _candidates(canvas: Canvas, design: Design, view: View, runs: pd.DataFrame) -> None:
    """A dot for each listed candidate, or a shade over a region."""
    table, region = design.problem.table, region_of(design)
    if region and set(view.names) <= set(region.names):
        table = lattice(region, view.names[:2], runs.head(SHADING_RUNS), SHADING_STEPS)
        style = {"marker": "o", "color": "0.92", "markersize": 4}
    else:
        table = table[_agree(table, view.held)] if not region else runs
        style = {"marker": "." if len(view.names) > 1 else "|", "color": "0.7", "markersize": 4}
    places = canvas.places(table).drop_duplicates()
    heights = places.get("y", np.zeros(len(places)))
    canvas.panel.plot(places.x, heights, linestyle="", rasterized=len(places) > MANY_POINTS, **style)  # type: ignore[arg-type]


def _runs(canvas: Canvas, runs: pd.DataFrame, counts: np.ndarray, largest: float) -> None:
    """A stem or a disc for each setting, with the number of its runs."""
    panel, places = canvas.panel, canvas.places(runs)
    chosen = places.assign(count=counts).groupby(list(places.columns), as_index=False)["count"].sum()
    if 1 < len(chosen) <= NUMBERED:
        chosen = _merged(chosen, panel)
    if "y" in chosen:
        areas = 40 + 260 * chosen["count"] / max(largest, chosen["count"].max())
        crowding = min(1, NUMBERED / 3 / max(1, len(chosen) - NUMBERED))
        panel.scatter(chosen.x, chosen.y, areas * crowding, COLOURS[5], alpha=0.8, linewidths=0, zorder=3)
        panel.margins(0.12)
    else:
        panel.vlines(chosen.x, 0, chosen["count"], color=COLOURS[0])
        panel.plot(chosen.x, chosen["count"], "o", color=COLOURS[0])
        panel.set_ylabel("runs")
        panel.locator_params("y", integer=True)
        panel.margins(y=0.12)
    for row in chosen.to_dict("records") if len(chosen) <= NUMBERED else ():
        text = f"{row['count']:.0f}" if row["count"] >= 100 else f"{row['count']:.3g}"
        place = (row["x"], row.get("y", row["count"]))
        offset = (0, 0 if "y" in chosen else 10)
        panel.annotate(text, place, offset, textcoords="offset points", ha="center", va="center", fontsize="small")


def _merged(chosen: pd.DataFrame, panel: Axes) -> pd.DataFrame:
    """Settings so close that their numbers would be drawn over each other, as one."""
    from scipy.cluster.hierarchy import fclusterdata

    panel.autoscale_view()
    places = (panel.transScale + panel.transLimits).transform(chosen.reindex(columns=["x", "y"], fill_value=0))
    clusters = fclusterdata(places, TOUCHING, "distance", method="complete")
    return chosen.groupby(clusters).agg(dict.fromkeys(chosen, "mean") | {"count": "sum"})


def _map(table: pd.DataFrame, runs: pd.DataFrame, counts: np.ndarray) -> Figure:
    """A row for each setting that is run and a column for each factor, shaded from its lowest level to its highest."""
    shades = pd.DataFrame(index=[f"{count:.3g} ×" for count in counts])
    for name, values in table.items():
        if is_numeric(values):
            shades[name] = (runs[name].to_numpy(float) - values.min()) / (values.max() - values.min() or 1)
        else:
            levels = pd.Index(values.drop_duplicates())
            shades[name] = levels.get_indexer(runs[name]) / max(1, len(levels) - 1)
    figure = heat_map(shades, runs[table.columns].map(_text), "low to high")
    figure.axes[0].set_ylabel("runs")
    return figure


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
