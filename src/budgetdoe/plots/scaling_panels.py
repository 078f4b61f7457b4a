"""The panels of a fit's figure. Each function draws one, on the axes that it is given."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from budgetdoe.plots.base import COLOURS, label
from budgetdoe.scaling import tables
from budgetdoe.scaling.contrasts import Rivals
from budgetdoe.scaling.display import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from budgetdoe.scaling.forecast import Fit
    from budgetdoe.scaling.laws import Law
    from budgetdoe.scaling.outcomes import Outcomes

BLUE, ORANGE, GREEN = COLOURS[:3]
SERIES = (BLUE, *COLOURS[2:])  # orange is kept for answers
TITLES = {"params": "parameters", "tokens": "tokens", "flops": "compute (FLOPs)"}
AHEAD = 30.0  # times the largest run, up to which a curve is drawn if nothing further is asked
POINTS = 40
MOST_CURVES = 6


def axes_for(panel: Axes, table: pd.DataFrame, *names: str) -> None:
    """Name the x and then the y axis after these columns, each on a log scale if it is positive."""
    from matplotlib.ticker import LogLocator, NullFormatter

    for letter, axis, name in zip("xy", (panel.xaxis, panel.yaxis), names, strict=False):
        panel.set(**{f"{letter}label": label(TITLES.get(name, name))})
        if (table[name].dropna() > 0).all():
            panel.set(**{f"{letter}scale": "log"})
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=_steps(high / low), numticks=6))
            axis.set_minor_formatter(NullFormatter())
            axis.set_major_formatter(lambda value, _: short(value))


def _steps(span: float) -> tuple[int, ...]:
    """The multiples of each power of ten to label on an axis that spans this factor."""
    return (1, 2, 5) if span < 30 else (1, 3) if span < 300 else (1,)


def legend(panel: Axes) -> None:
    """Below the panel, where it hides nothing."""
    panel.legend(frameon=False, fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3)


def line(law: Law, runs: pd.DataFrame, asked: list[pd.DataFrame]) -> pd.DataFrame:
    """Rows from the least run to past all that is asked. Other columns take the runs' commonest values."""
    x = law.across
    known = tables.numbers(runs, x)
    least, most = np.nanmin(known), np.nanmax(known)
    wanted = [table[x].max() for table in asked if x in table]
    if least > 0 and (most > 1 or law.amount):  # a share stays within the runs' range
        rows = pd.DataFrame({x: np.geomspace(least, max([AHEAD * most, *(2 * each for each in wanted)]), POINTS)})
    else:
        rows = pd.DataFrame({x: np.linspace(least, max([most, *wanted]), POINTS)})
    others = [] if law.amount or law.has_sizes else list(law.columns[1:])
    if others:
        rows = rows.merge(runs.value_counts(others).head(MOST_CURVES).index.to_frame(index=False), how="cross")
    return rows


def band(panel: Axes, x: Any, rows: pd.DataFrame, colour: str, name: str | None, y: str = "loss") -> None:
    prefix = "" if "lower" in rows else f"{y}_"
    panel.plot(x, rows[y], color=colour, label=name and label(name))
    panel.fill_between(x, rows[f"{prefix}lower"], rows[f"{prefix}upper"], color=colour, alpha=0.15, linewidth=0)


def bands(panel: Axes, law: Law, rows: pd.DataFrame, name: str, y: str = "loss") -> None:
    """A curve for each recipe, and for each value of a custom law's other columns."""
    keys = [] if law.amount or law.has_sizes else list(law.columns[1:])
    keys += [law.recipes.column] if law.recipes else []
    for index, (values, part) in enumerate(rows.groupby(keys, sort=False) if keys else [((), rows)]):
        named = ", ".join(f"{key} = {value}" for key, value in zip(keys[:2], values, strict=False)) or name
        band(panel, part[law.across], part, SERIES[index % len(SERIES)], named if index < MOST_CURVES else None, y)


def answers(panel: Axes, x: str, rows: pd.DataFrame, y: str = "loss") -> None:
    prefix = "" if "lower" in rows else f"{y}_"
    reach = abs(rows[[f"{prefix}lower", f"{prefix}upper"]].to_numpy().T - rows[y].to_numpy())
    panel.errorbar(rows[x], rows[y], reach, fmt="*", color=ORANGE, markersize=9, label="forecast", zorder=4)


def _dots(fitted: Fit, runs: pd.DataFrame) -> dict[str, Any]:
    """Runs are coloured by recipe, or else by their tokens a parameter."""
    if recipes := fitted.law.recipes:
        return {"s": 14, "c": [SERIES[int(code) % len(SERIES)] for code in recipes.codes(runs[recipes.column])]}
    return {"s": 14, "c": runs["tokens"] / runs["params"], "norm": "log"} if fitted.law.has_sizes else {"s": 14}


def losses(panel: Axes, fitted: Fit, asked: list[pd.DataFrame], level: float) -> None:
    law, runs, x = fitted.law, fitted.questions.runs, fitted.law.across
    panel.scatter(runs[x], runs["loss"], label="runs", zorder=3, **_dots(fitted, runs))
    bands(panel, law, fitted.predict(line(law, runs, asked), level), "at the best size" if law.has_sizes else "fit")
    if asked:
        answers(panel, x, pd.concat(asked))
    if len(
        diverged := fitted.table[fitted.table["status"] == "diverged"]
    ):  # at the top edge, so as not to flatten the rest
        edge = panel.get_xaxis_transform()
        panel.scatter(diverged[x], np.full(len(diverged), 0.98), marker="^", c="k", label="diverged", transform=edge)
    axes_for(panel, runs, x)
    panel.set(ylabel="loss", yscale="log" if runs["loss"].max() > 5 * runs["loss"].min() else "linear")
    panel.set_title(label(f"{law.name} law, with its {level:.0%} band"), fontsize="medium")
    legend(panel)


def residuals(panel: Axes, fitted: Fit) -> None:
    runs, x = fitted.runs[fitted.table["weight"] > 0], fitted.law.across
    style = _dots(fitted, runs)
    dots = panel.scatter(runs[x], 100 * runs["residual"], **style)
    if "norm" in style:
        ticks = 20 * 4.0 ** np.arange(-6, 8)
        panel.figure.colorbar(dots, ax=panel, label="tokens a parameter", ticks=ticks, format="%g").minorticks_off()
    panel.axhline(0, color="0.5", linewidth=1)
    axes_for(panel, runs, x)
    panel.set_ylabel("residual (%)")


def gaps(panel: Axes, fitted: Fit, asked: list[pd.DataFrame], level: float) -> None:
    """Each recipe's log loss less the first's: as a curve at the best size, and at the runs that were asked about."""
    law = fitted.law
    assert law.recipes is not None
    old, *others = law.recipes.labels
    rows = line(law, fitted.questions.runs, asked).drop_duplicates(law.across)
    wanted = pd.concat([rows[:0], *asked]).filter([*tables.SETTINGS, *law.columns]).drop_duplicates()
    for index, new in enumerate(others, 1):
        name = f"{new} − {old}{' at the best size' * law.has_sizes}" if index <= MOST_CURVES else None
        band(panel, rows[law.across], _gap(fitted, rows, new, old, level), SERIES[index % len(SERIES)], name, "gap")
    if len(wanted):
        answers(panel, law.across, pd.concat(_gap(fitted, wanted, new, old, level) for new in others), "gap")
    panel.axhline(0, color="0.5", linewidth=1)
    axes_for(panel, rows, law.across)
    panel.set_ylabel("gap in loss (%)")
    panel.set_title(label(f"below 0, it beats {old}"), fontsize="medium")
    legend(panel)


def _gap(fitted: Fit, rows: pd.DataFrame, new: str, old: str, level: float) -> pd.DataFrame:
    """The rows with the gap between two recipes, in percent."""
    gap, lower, upper = 100 * Rivals.of(fitted.questions, rows, new, old).gap(level)
    return rows.assign(gap=gap, lower=lower, upper=upper)


def outcome(panel: Axes, fitted: Outcomes, name: str, curve: pd.DataFrame, forecasts: pd.DataFrame | None) -> None:
    """One score or loss against scale, from rows that `predict` gave."""
    x, own = fitted.law.across, [] if list(fitted.scores) == [name] else ["lower", "upper"]
    runs = fitted.table
    if (of_loss := fitted.fits.get(name, fitted.loss)) is not None:  # a diverged run would flatten the rest
        runs = runs[(of_loss.table["status"] != "diverged").to_numpy()]
    panel.scatter(runs[x], tables.numbers(runs, name), s=14, color="0.4", label="runs", zorder=3)
    bands(panel, fitted.law, curve.drop(columns=own, errors="ignore"), "fit", name)
    if forecasts is not None:
        answers(panel, x, forecasts.drop(columns=own, errors="ignore"), name)
    if name in fitted.scores:
        panel.axhline(fitted.scores[name].chance, color="0.5", linestyle=":", label="chance")
    axes_for(panel, fitted.table, x)
    panel.set_ylabel(label(name))
    legend(panel)
