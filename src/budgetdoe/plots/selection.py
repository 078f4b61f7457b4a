"""Figures for model selection."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from budgetdoe.plots.base import COLOURS, label, panels
from budgetdoe.selection.comparison import MEASURES
from budgetdoe.selection.curves import Curves

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from budgetdoe.selection import Comparison, Ranking

NAMED = 6  # runs drawn in colour


def scores(panel: Axes, table: pd.DataFrame, setting: str) -> None:
    """Each column's score against the setting in the index, as the distance below its own best, which is ringed.

    Args:
        panel: The Matplotlib axes to draw on.
        table: A column for each score.
        setting: The label of its index.

    Examples:
        >>> import pandas as pd
        >>> from matplotlib.figure import Figure
        >>> panel = Figure().subplots()
        >>> bd.plots.selection.scores(panel, pd.DataFrame({"evidence": [-9, -4, -6]}, index=[1, 2, 3]), "degree")
        >>> panel.get_xlabel()
        'degree'
    """
    for place, (name, score) in enumerate(table.items()):
        (line,) = panel.plot(score - score.max(), marker=".", label=label(name))
        panel.plot(score.idxmax(), 0, "o", color=line.get_color(), fillstyle="none", markersize=6 + 2 * place)
    _below_best(panel)
    panel.set(xlabel=label(setting), ylabel="log score less its best")
    panel.legend(frameon=False, fontsize="small")


def comparison(result: Comparison) -> Figure:
    """Each model's log Bayes factor against the best, as the prior widens.

    Args:
        result: From `compare` or `compare_laws`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> table = {"x": [1, 2, 3, 4, 5, 6], "y": [1.1, 3.9, 9.2, 15.8, 25.1, 36.0]}
        >>> bd.plots.selection.comparison(bd.selection.compare(table, "y", ["x", "x + x**2"]))
        <Figure ...>
    """
    figure, axes = panels(len(result.measures))
    for panel, measure in zip(axes, result.measures, strict=True):
        factors = result.by_prior(measure)
        for name, values in factors.iterrows():
            panel.plot(factors.columns, values, marker="o", label=label(name))
        _below_best(panel)
        panel.set(xscale="log", xlabel="width of the prior", ylabel="log Bayes factor against the best")
        panel.set_title(MEASURES[measure].capitalize())
        panel.set_xticks(factors.columns, [f"×{scale:.2g}" for scale in factors.columns])
        panel.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def ranking(result: Ranking, curves: pd.DataFrame) -> Figure:
    """The learning curves, with the best in colour and a line at the step where they were ranked.

    Args:
        result: From `rank_runs`.
        curves: The table that was ranked.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import pandas as pd
        >>> curves = pd.DataFrame({"run": list("aaabbb"), "step": [1, 2, 3] * 2, "val_loss": [4, 3, 2.4, 4, 3, 2.1]})
        >>> bd.plots.selection.ranking(bd.selection.rank_runs(curves), curves)
        <Figure ...>
    """
    parsed = Curves.of(curves)
    kinds = {"training loss": parsed.train, "validation loss": parsed.validation}
    kinds = {title: kind for title, kind in kinds.items() if any(len(series.steps) for series in kind)}
    best = parsed.runs.get_indexer(result.table.dropna(subset="rank")["run"][:NAMED])
    figure, axes = panels(len(kinds))
    for panel, (title, kind) in zip(axes, kinds.items(), strict=True):
        ends = np.full((2, 1), np.nan)  # all the runs as one broken line, which draws far faster than many
        panel.plot(*np.hstack([part for series in kind for part in (series, ends)]), color="0.8", linewidth=0.6)
        for run, colour in zip(best, COLOURS, strict=False):
            panel.plot(*kind[run], color=colour, label=label(parsed.runs[run]))
        panel.axvline(result.step, color="0.3", linestyle=":")
        panel.set(xlabel="step", ylabel=title)
        # The leaders set the scale, or one run that blew up would flatten the rest.
        if np.ptp(shown := np.concatenate([kind[run].losses for run in best]) if len(kind[best[0]].steps) else [0]):
            low, high = np.quantile(shown, [0, 0.99])
            panel.set_ylim(low - 0.05 * (high - low), high + 0.3 * (high - low))
    figure.legend(*axes[0].get_legend_handles_labels(), title="best runs", loc="outside right upper", frameon=False)
    return figure


def _below_best(panel: Axes) -> None:
    panel.set_yscale("symlog", linthresh=1)
    panel.yaxis.set_major_formatter("{x:g}")
    panel.set_ylim(top=0.5)
