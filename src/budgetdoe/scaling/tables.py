"""Tables of runs: their settings (params, tokens, flops) and their losses."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns import values as cells
from budgetdoe.columns.checks import FLOPS_PER_PARAMETER_AND_TOKEN
from budgetdoe.columns.checks import USUAL_RATIO as USUAL_RATIO  # assumed where only compute is known
from budgetdoe.columns.names import spelling
from budgetdoe.columns.roles import SIZES
from budgetdoe.columns.runs import as_frame
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, positive

SETTINGS = SIZES
SYMBOLS = {"N": "params", "D": "tokens", "C": "flops", "U": "unique_tokens"}
TRUNK = "trunk"
NAMES = ("name", "run")  # columns that tell people which run is which
LEAST_FLOPS = 1e10  # no sweep of language models stays below this, so such a `flops` column is just an amount
LARGEST_MODEL = 1e14  # of two numbers, the first is read as a model's size if it is below this, else as compute
MAX_ROWS = 200_000
ROUNDING = 0.01  # flops this close to 6 × params × tokens are that, rounded

Columns = Mapping[str, Array]


@dataclass(frozen=True)
class Compute:
    """A team's own count of FLOPs: the multiple of params × tokens, as a polynomial in log size within `sizes`."""

    coefficients: tuple[float, ...] = (FLOPS_PER_PARAMETER_AND_TOKEN,)
    sizes: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def of(cls, *tables: pd.DataFrame | None) -> Compute:
        """The count that these tables use. Past their sizes it stays as at the nearest."""
        given = [table[list(SETTINGS)] for table in tables if table is not None and set(SETTINGS) <= set(table)]
        runs = np.vstack([np.empty((0, 3)), *given]).astype(float)
        params, tokens, flops = runs[(np.isfinite(runs) & (runs > 0)).all(axis=1)].T
        multiple = flops / (params * tokens)
        if np.allclose(multiple, FLOPS_PER_PARAMETER_AND_TOKEN, rtol=ROUNDING):
            return cls()
        place = np.log(params / params.min())
        degree = min(2, len(np.unique(place.round(1))) - 1)
        return cls(tuple(np.polyfit(place, multiple, degree)), (params.min(), params.max()))

    def per_token(self, params: Array) -> Array:
        return params * np.polyval(self.coefficients, np.log(np.clip(params, *self.sizes) / self.sizes[0]))

    def size(self, flops: Array, tokens: Callable[[Array], Array], power: float) -> Array:
        """The size at which `tokens(size)` cost `flops`, given that compute grows about as this `power` of size."""
        params = np.ones_like(flops, dtype=float)
        for _ in range(1 if len(self.coefficients) == 1 else 20):
            params = params * (flops / (self.per_token(params) * tokens(params))) ** (1 / power)
        return params

    def split(self, flops: Array, ratio: float | Array = USUAL_RATIO) -> dict[str, Array]:
        """The runs that spend `flops` at `ratio` tokens a parameter."""
        params = self.size(flops, lambda params: params * ratio, 2)
        return {"params": params, "tokens": params * ratio, "flops": flops * np.ones_like(params)}


USUAL_COMPUTE = Compute()


def names(table: pd.DataFrame) -> list[str]:
    """The columns that tell people which run is which, as the table spells them."""
    header = [str(column) for column in table.columns]
    return [found for name in NAMES if (found := spelling(header, name))]


def as_table(rows: Any, name: str, compute: Compute = USUAL_COMPUTE) -> pd.DataFrame:
    """A new table of `rows`, in which any two of params, tokens and flops give the third."""
    if len(table := as_frame(rows, name)) > MAX_ROWS:
        raise InputError(f"{name} has {len(table):,} rows. Give between 1 and {MAX_ROWS:,}.")
    given = [setting for setting in SETTINGS if setting in table]
    if len(given) >= 2:
        size, data, flops = (
            numbers(table, each) if each in given else np.full(len(table), np.nan) for each in SETTINGS
        )
        with np.errstate(all="ignore"):
            per_token = compute.per_token(size)
            implied = compute.size(flops, lambda _: data, 1), flops / per_token, per_token * data
        for setting, known, other in zip(SETTINGS, (size, data, flops), implied, strict=True):
            table[setting] = np.where(np.isnan(known), other, known)
    return table


def as_points(rows: Any, amount: str, compute: Compute, name: str) -> pd.DataFrame:
    """A table of runs, from a table, from (params, tokens) pairs, or from numbers of this `amount`."""
    first = rows[0] if isinstance(rows, list) and rows else rows
    if not hasattr(first, "keys"):
        values = np.atleast_1d(finite(rows, name))
        positive(values.ravel(), name)
        if amount == "flops" and values.shape == (2,) and values[0] < LARGEST_MODEL:
            values = values[None]
        if values.ndim != 1 and values.shape[1:] not in [(1,), (2,)]:
            raise InputError(f"{name} must be amounts of {amount}, (params, tokens) pairs or a table of runs.")
        rows = pd.DataFrame(values, columns=[amount] if values.size == len(values) else ["params", "tokens"])
    return as_table(rows, name, compute)


def numbers(table: pd.DataFrame, name: str) -> Array:
    """A column as floats, with NaN for blanks."""
    return cells.numbers(table, name, is_count=name in SYMBOLS.values())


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


def running(table: pd.DataFrame) -> Array:
    """Which runs have no loss yet, and are not known to have failed."""
    loss = numbers(table, "loss") if "loss" in table else np.zeros(len(table))
    failed = table["state"].isin(["failed", "diverged"]).to_numpy() if "state" in table else False
    return (np.nan_to_num(loss) == 0) & ~np.asarray(failed)


def labels(cells: Any) -> Array:
    """Cells as text, with 1 and 1.0 alike. A blank stays blank."""
    codes, distinct = pd.factorize(pd.Series(cells))
    return np.array([*(str(label).strip().removesuffix(".0") for label in distinct), ""], dtype=object)[codes]


def trunks(table: pd.DataFrame) -> Array:
    """A number for each run's `trunk`, the same in every table, or NaN where it has none."""
    if TRUNK not in table:
        return np.full(len(table), np.nan)
    return np.array([zlib.crc32(label.encode()) if label else np.nan for label in labels(table[TRUNK])], dtype=float)


def take(columns: Columns, rows: Array | slice | list[int]) -> dict[str, Array]:
    return {name: values[rows] for name, values in columns.items()}


def limits(pair: object, name: str) -> tuple[float, float]:
    values = positive(finite(pair, name, ndim=1), name)
    if len(values) != 2 or values[0] > values[1]:
        raise InputError(f"{name} must be a lower and an upper limit, in that order, not {pair}.")
    return float(values[0]), float(values[1])
