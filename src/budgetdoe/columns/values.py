"""A column's values as numbers."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from budgetdoe.columns.names import is_perplexity
from budgetdoe.columns.quantities import parse, unit_doubt
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, column

MISSING = ["", "-", "–", "—", "*", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none"]
WORDS = dict.fromkeys(MISSING, math.nan)
WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
SAMPLE = 1000  # this many cells show how a column is written


def cell_number(text: str, mark: str = ".") -> float | None:
    """The number in a cell, NaN for the usual ways to write "missing", or None."""
    text = text.removeprefix("'")  # which exporters put before -5, lest a spreadsheet take it for a formula
    return WORDS.get(text.strip().lower()) if (value := parse(text, mark)) is None else value


def numbers(table: pd.DataFrame, name: str, *, is_count: bool = False) -> Array:
    """A column as floats, NaN where it is blank, or an error that shows the first cell that is not a number.

    Args:
        table: A DataFrame.
        name: The column.
        is_count: Whether a suffix such as K multiplies. Otherwise one that may be a physical unit is an error.

    Returns:
        An array.

    Examples:
        >>> import pandas as pd
        >>> bd.files.numbers(pd.DataFrame({"tokens": ["800K", "n/a", "1.3B"]}), "tokens").tolist()
        [800000.0, nan, 1300000000.0]
    """
    values = column(table, name)
    if values.dtype.kind in "iuf":
        return values.to_numpy(float, na_value=np.nan)
    cells = values.astype(object).map(str, na_action="ignore").fillna("")
    mark = min(".,", key=lambda mark: sum(cell_number(cell, mark) is None for cell in cells.iloc[:SAMPLE]))
    result = [cell_number(cell, mark) for cell in cells]
    if None in result:
        row = result.index(None)
        raise InputError(
            f"column {name!r} holds {cells.iloc[row]!r:.60} in row {row + 1} under the header, which is not a "
            "number like the rest. Correct that cell, or remove the row."
        )
    if not is_count and (doubt := unit_doubt(name, cells)):
        raise doubt
    return np.array(result, dtype=float)


def has_numbers(values: pd.Series) -> bool:
    """False for a column of blanks or of remarks. One that mixes numbers and words is a mistake, to be reported."""
    if values.dtype.kind in "iuf":
        return bool(values.notna().any())
    return any(parse(str(cell), mark) is not None for cell in values.dropna().unique()[:SAMPLE] for mark in ".,")


def as_loss(values: Array, name: str) -> Array:
    """The logarithm of a column that is named as a perplexity, with zero as not logged; any other as it is."""
    if not is_perplexity(name):
        return values
    values = np.where(values == 0, np.nan, values)
    if (values < 1).any():
        raise InputError(f"column {name!r} has {np.nanmin(values):g}, but a perplexity is at least 1. Correct it.")
    return np.log(values)
