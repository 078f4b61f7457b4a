"""The answers to a fit's questions, as text."""

from __future__ import annotations

import math
from collections.abc import Mapping

import pandas as pd

from budgetdoe.scaling.choosing import WITHIN
from budgetdoe.scaling.display import short, text

TITLES = {
    "best": "Best settings",
    "forecasts": "Forecasts",
    "contrasts": "Contrasts",
    "optimal": "Best size",
    "compute": "Compute needed",
}


def texts(found: Mapping[str, pd.DataFrame], level: float, within: float | None) -> tuple[str, ...]:
    """A paragraph for each table that has rows, by its key in `TITLES`."""
    paragraphs = []
    for key, title in TITLES.items():
        if len(table := found[key]) and not (key == "forecasts" and _is_shown(table, found["best"])):
            if key == "contrasts":
                body = "\n".join(contrast_text(row) for _, row in table.iterrows())
            else:
                body = _choices(table, within or WITHIN)
            paragraphs.append(f"{title} ({level:.0%} intervals)\n{body}")
    return tuple(paragraphs)


def _is_shown(forecasts: pd.DataFrame, best: pd.DataFrame) -> bool:
    return set(forecasts) <= set(best)


def _choices(table: pd.DataFrame, within: float) -> str:
    """The table, with the ranges of whatever was chosen as sentences below it."""
    chosen = [name for name in table if f"{name}_from" in table]
    lines = [text(table.drop(columns=[f"{name}_{end}" for name in chosen for end in ("lower", "upper", "from", "to")]))]
    for number, (_, row) in enumerate(table.iterrows(), 1):
        lines += [f"Row {number}:"] if chosen and len(table) > 1 else []
        for name in chosen:
            lines.append(
                f"  The best value of {name} lies in {_range(row, f'{name}_lower', f'{name}_upper')}. "
                f"{_range(row, f'{name}_from', f'{name}_to')} is within {100 * within:g}% of the best loss."
            )
    return "\n".join(lines)


def contrast_text(row: pd.Series) -> str:
    """A row of `Fit.contrast`, with the recipes' names under `new` and `old`."""
    new, old = row["new"], row["old"]
    where = ", ".join(
        f"{name} {short(value)}"
        for name, value in row[: row.index.get_loc("difference")].dropna().items()
        if isinstance(value, float | int)
    )
    lines = [
        f"{new} against {old} at {where}:",
        f"  log loss {row['difference']:+.2%} ({row['lower']:+.2%} to {row['upper']:+.2%}); "
        f"the chance that {new} is better is {row['chance']:.0%}",
    ]
    if "multiplier" in row:
        ends = _range(row, "multiplier_lower", "multiplier_upper")
        lines.append(f"  {old} needs {short(row['multiplier'])} times the compute ({ends}) to match {new}")
        lines.append(f"  {_crossing(row)}")
    return "\n".join(lines)


def _crossing(row: pd.Series) -> str:
    ever = f"the chance that they meet, from the smallest run to far past this one, is {row['crossover_chance']:.0%}"
    if math.isnan(row["crossover"]):
        return f"their expected curves do not cross; {ever}"
    ends = _range(row, "crossover_lower", "crossover_upper")
    ahead = row["new"] if row["difference"] < 0 else row["old"]
    return f"they cross at {short(row['crossover'])} ({ends}), and {ahead} is ahead on this run's side of that; {ever}"


def _range(row: pd.Series, low: str, high: str) -> str:
    return f"{short(row[low])} to {short(row[high])}"
