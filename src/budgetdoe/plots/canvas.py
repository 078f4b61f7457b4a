"""Axes for one factor, two factors or the three parts of a mixture, and where a run stands on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from budgetdoe.inputs import column
from budgetdoe.plots.base import label
from budgetdoe.plots.factors import is_numeric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])  # of the triangle: where a mixture is all one part
MAX_TICKED = 6  # a numeric factor with up to this many levels has a tick at each
MAX_NAMED = 30  # levels of a categorical factor whose names fit along an axis
WIDE_RANGE = 30  # the ratio of a factor's ends beyond which its axis may be logarithmic


class Canvas:
    """`panel`, labelled for the columns `names`. `table` holds the values that they can take."""

    def __init__(self, panel: Axes, table: pd.DataFrame, names: Sequence[str], *, is_region: bool = False) -> None:
        self.panel = panel
        self.names = list(names)
        self.levels: dict[str, pd.Index] = {}  # of the categorical factors
        if len(names) == 3:
            self._draw_triangle(float(table[self.names].iloc[0].sum()))
            return
        for name, letter, axis in zip(names, "xy", (panel.xaxis, panel.yaxis), strict=False):
            values = column(table, name).drop_duplicates()
            axis.set_label_text(label(name))
            if not is_numeric(values):
                self.levels[name] = pd.Index(values)
                panel.set(**{f"{letter}lim": (-0.5, len(values) - 0.5)})
                if len(values) <= MAX_NAMED:
                    axis.set_ticks(range(len(values)), list(map(label, values)))
            elif not is_region and _is_geometric(values):
                panel.set(**{f"{letter}scale": "log"})
                axis.set_major_formatter("{x:g}")
            elif len(values) <= MAX_TICKED:
                axis.set_ticks(values.dropna(), [f"{value:.4g}" for value in values.dropna()])

    def places(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Each run's place, as the columns x and, with more than one factor, y."""
        columns = [
            self.levels[name].get_indexer(runs[name]) if name in self.levels else runs[name].to_numpy(float)
            for name in self.names
        ]
        values = np.column_stack(columns).astype(float)
        if len(self.names) == 3:
            values = values / values.sum(axis=1, keepdims=True) @ CORNERS
        return pd.DataFrame(values, columns=["x", "y"][: values.shape[1]])

    def _draw_triangle(self, total: float) -> None:
        panel = self.panel
        panel.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.16, 1.02))
        panel.set_axis_off()
        for part, name in enumerate(self.names):
            own, following, other = np.roll(CORNERS, -part, axis=0)
            panel.plot(*np.transpose([own, following]), color="0.3", linewidth=0.8, zorder=2.5)
            outwards = own - CORNERS.mean(axis=0)
            side = (own + following) / 2 - CORNERS.mean(axis=0)
            for share in (0.2, 0.4, 0.6, 0.8):
                ends = share * own + (1 - share) * np.array([following, other])
                panel.plot(*ends.T, color="0.8", linewidth=0.5, zorder=2.5)
                x, y = ends[0] + 0.2 * side
                panel.text(x, y, f"{share * total:g}", ha="center", va="center", fontsize="x-small", color="0.4")
            panel.text(own[0], own[1] + 0.11 * np.sign(outwards[1]), label(name), ha="center", va="center")


def _is_geometric(values: pd.Series) -> bool:
    """Whether these levels span a wide range and crowd its lower end, as doses and model sizes do."""
    return bool(0 < WIDE_RANGE * values.min() < values.max() and values.median() < values.max() / 4)
