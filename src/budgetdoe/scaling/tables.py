"""Tables of runs: their settings (params, tokens, flops) and their losses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, column, finite, positive

SETTINGS = ("params", "tokens", "flops")
FLOPS_PER_PARAMETER_AND_TOKEN = 6
USUAL_RATIO = 20  # tokens a parameter, assumed where only compute is known
MAX_ROWS = 200_000

Columns = Mapping[str, Array]


def as_table(rows: Any, name: str) -> pd.DataFrame:
    """A new table of `rows`, in which any two of params, tokens and flops give the third."""
    if isinstance(rows, Mapping) and all(np.ndim(value) == 0 for value in rows.values()):
        rows = [rows]
    try:
        table = pd.DataFrame(rows).copy()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table with named columns, such as a DataFrame ({error}).") from None
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"{name} has {len(table):,} rows. Give between 1 and {MAX_ROWS:,}.")
    if not table.columns.is_unique:
        raise InputError(f"{name} has two columns named {table.columns[table.columns.duplicated()][0]!r}. Drop one.")
    given = [setting for setting in SETTINGS if setting in table]
    if len(given) >= 2:
        size, data, compute = (numbers(table, each) if each in given else np.nan for each in SETTINGS)
        with np.errstate(all="ignore"):
            product = compute / FLOPS_PER_PARAMETER_AND_TOKEN
            implied = np.divide(product, data), np.divide(product, size), FLOPS_PER_PARAMETER_AND_TOKEN * size * data
        for setting, known, other in zip(SETTINGS, (size, data, compute), implied, strict=True):
            table[setting] = np.where(np.isnan(known), other, known)
    return table


def numbers(table: pd.DataFrame, name: str) -> Array:
    """A column as floats, with NaN for blanks."""
    cells = column(table, name)
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.replace(r"^\s*$", None, regex=True)
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    text = np.isnan(values) & cells.notna().to_numpy()
    if text.any():
        row = int(text.argmax())
        raise InputError(f"{name} must hold numbers, but row {row} has {cells.iloc[row]!r}. Correct it or blank it.")
    return values


def read(table: pd.DataFrame, names: Iterable[str], rows: Array | None = None) -> dict[str, Array]:
    """The named columns, checked, at `rows` (a mask). Without unique_tokens, no token is taken to be repeated."""
    result = {}
    for name in names:
        if name == "unique_tokens":
            tokens = numbers(table, "tokens")
            values = np.fmin(numbers(table, name), tokens) if name in table else tokens
        else:
            values = numbers(table, name)
        values = finite(values if rows is None else np.where(rows, values, 1.0), name)
        if name in (*SETTINGS, "unique_tokens"):
            positive(values, name)
        result[name] = values if rows is None else values[rows]
    return result


def finished(table: pd.DataFrame) -> Array:
    """Which runs have a loss. Blank, 0 and infinite are how logs mark those that have none."""
    loss = numbers(table, "loss")
    positive(np.nan_to_num(loss), "loss", or_zero=True)
    return np.isfinite(loss) & (loss > 0)


def results(table: pd.DataFrame, names: Iterable[str]) -> tuple[dict[str, Array], Array]:
    """The named columns and the log loss, at the finished runs."""
    done = finished(table)
    return read(table, names, done), np.log(numbers(table, "loss")[done])


def limits(pair: object, name: str) -> tuple[float, float]:
    values = positive(finite(pair, name, ndim=1), name)
    if len(values) != 2 or values[0] > values[1]:
        raise InputError(f"{name} must be a lower and an upper limit, in that order, not {pair}.")
    return float(values[0]), float(values[1])


def split(flops: Array, ratio: float | Array = USUAL_RATIO) -> dict[str, Array]:
    """The runs that spend `flops` at `ratio` tokens a parameter."""
    params = np.sqrt(flops / (FLOPS_PER_PARAMETER_AND_TOKEN * ratio))
    return {"params": params, "tokens": params * ratio, "flops": flops * np.ones_like(params)}
