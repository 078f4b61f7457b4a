"""Numbers as people who train models write them."""

from __future__ import annotations

import math
from collections.abc import Callable

import pandas as pd

from budgetdoe.problem.design import SHOWN_ROWS

SUFFIXES = ("", "K", "M", "B", "T")
PLAIN: Callable[[float], str] = "{:.4g}".format


def short(value: float) -> str:
    """350M, 1.3B or 2T; and 1.2e+21 from a thousand trillion on."""
    rounded = float(f"{value:.3g}")
    if not 1e6 <= rounded < 1e15:
        return f"{value:,.0f}" if 1e2 <= rounded < 1e6 else f"{value:.3g}"
    thousands = int(math.log10(rounded)) // 3
    return f"{rounded / 1e3**thousands:.3g}{SUFFIXES[thousands]}"


def text(table: pd.DataFrame, *, index: bool = False) -> str:
    """A table with counts shortened and shares as percentages."""
    return table.to_string(index=index, formatters=_formats(table), float_format=PLAIN, max_rows=SHOWN_ROWS, na_rep="")


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """The same, with each number as a cell of text."""
    formats = dict.fromkeys(table.select_dtypes("float"), PLAIN) | _formats(table)
    return table.assign(**{name: table[name].map(shown, na_action="ignore") for name, shown in formats.items()})


def _formats(table: pd.DataFrame) -> dict[str, Callable[[float], str]]:
    shares = ("error", "bias", "half_width", "share", "coverage")
    formats = {
        name: "{:.2%}".format if name.endswith(shares) else short
        for name in map(str, table.columns)
        if name.endswith(shares) or name.startswith(("params", "tokens", "flops", "cost", "budget", "branch_at"))
    }
    counts = table.select_dtypes("number").loc[:, lambda columns: columns.min() >= 100]
    formats = dict.fromkeys(map(str, counts), short) | formats
    return {name: shown for name, shown in formats.items() if pd.api.types.is_numeric_dtype(table[name])}
