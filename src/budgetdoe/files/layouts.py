"""The ways in which a problem file gives a table: a file, rows, columns, a grid, a simplex or a region."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from budgetdoe.columns.quantities import unit_doubt
from budgetdoe.columns.values import numbers
from budgetdoe.errors import InputError
from budgetdoe.files.keys import Readers, check_keys, construct, expect, numeric, within
from budgetdoe.inputs import Array, number, positive, whole
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.grids import grid, simplex
from budgetdoe.problem.regions import Region

MAX_LEVELS = 10_000_000  # of one range
MAX_RUNS = 10_000_000  # completed, once their counts are spelt out
COUNTS = ("run_count", "count", "counts", "repeats", "replicates", "reps", "runs", "n")


def from_rows(rows: object) -> pd.DataFrame:
    listed = [expect(row, dict, "a row such as {x = 1, y = 2}") for row in expect(rows, list, "a list of rows")]
    for place, row in enumerate(listed, 1):
        with within(f"row {place}"):
            check_keys(row, listed[0], required=listed[0])
    return from_columns({name: [row[name] for row in listed] for name in listed[0]} if listed else {})


def from_columns(columns: object) -> pd.DataFrame:
    """Lists of one length, or single values that stand for every row."""
    given = {name: _levels(name, values) for name, values in expect(columns, dict, "a table of columns").items()}
    size = max(map(len, given.values()), default=0)
    for name, values in given.items():
        if len(values) not in (1, size):
            raise InputError(f"column {name!r} has {len(values)} values, but another has {size}. Give each as many.")
    return pd.DataFrame({name: np.resize(values, size) for name, values in given.items()})


def from_grid(factors: object) -> pd.DataFrame:
    named = expect(factors, dict, "a table of factors and their levels")
    return grid(**{name: _levels(name, values) for name, values in named.items()})


def as_region(given: dict[str, Any]) -> Region:
    """Under `region`, a range with no count or step is continuous. The other keys are those of `Region`."""
    check_keys(given, ("region", "where", "mixture", "derived"))
    factors: dict[str, Any] = {}
    for name, values in expect(given.get("region", {}), dict, "a table of factors").items():
        if isinstance(values, dict) and values.keys() == {"from", "to"}:
            _refuse_units(name, values.values())
            factors[name] = (numeric(values["from"]), numeric(values["to"]))
        else:
            factors[name] = _levels(name, values)
    return Region(factors, **{key: value for key, value in given.items() if key != "region"})


LAYOUTS: Readers = {
    "rows": from_rows,
    "columns": from_columns,
    "grid": from_grid,
    "simplex": lambda arguments: construct(simplex, arguments),
}


def _levels(name: str, values: Any) -> Array:
    with within(name):
        if isinstance(values, dict):
            _refuse_units(name, values.values())
            return _range(values)
        listed = values if isinstance(values, list) else [values]
        for value in listed:
            expect(value, (bool, int, float, str), "a number or a word")
        converted = numeric(listed)
        is_text = [isinstance(value, str) for value in converted]
        if any(is_text) and not all(isinstance(value, str) for value in listed):
            raise InputError(f"{listed[is_text.index(True)]!r} stands among numbers. Correct it, or quote them all.")
        if any(is_text):
            return np.array(listed)
        _refuse_units(name, listed)
        return np.array(converted)


def _refuse_units(name: str, values: Iterable[object]) -> None:
    if doubt := unit_doubt(name, values):
        raise doubt


def _range(given: dict[str, Any]) -> Array:
    """{from, to} with a `count` or a `step`. With `log`, the step is a ratio."""
    check_keys(given, ("from", "to", "count", "step", "log"), required=("from", "to"))
    if ("count" in given) == ("step" in given):
        raise InputError("a range takes one of count and step.")
    log = expect(given.get("log", False), bool, "true or false for log")
    start = number(numeric(given["from"]), "from", above=0 if log else -np.inf)
    stop = number(numeric(given["to"]), "to", above=start)
    start, stop = (np.log(start), np.log(stop)) if log else (start, stop)
    if "count" in given:
        steps = whole(numeric(given["count"]), "count", at_least=2) - 1.0
        step = (stop - start) / steps
    else:
        step = number(numeric(given["step"]), "step", above=1 if log else 0)
        step = float(np.log(step)) if log else step
        steps = (stop - start) / step * (1 + 1e-12)
    if not steps < MAX_LEVELS:
        raise InputError(f"that range has {steps + 1:.3g} levels, and the limit is {MAX_LEVELS:,}. Use fewer.")
    levels = start + step * np.arange(int(steps) + 1)
    # Rounded to 13 digits, so that a level is 0.3 or 1e9 exactly as it would be typed.
    if log:
        return np.char.mod("%.12e", np.exp(levels)).astype(float)
    places = 12 - np.floor(np.log10(max(abs(start), abs(stop))))
    return levels.round(int(places)) + 0.0 if abs(places) < 22 else levels


def derive(table: pd.DataFrame, derived: Mapping[str, Expression], *, strict: bool = False) -> pd.DataFrame:
    """Add the derived columns in order. Unless `strict`, one whose inputs the table lacks is passed over."""
    table = table.copy(deep=False)
    for name, expression in derived.items():
        if strict and name in table:
            raise InputError(f"there is a column {name!r} already. Give the derived one another name.")
        if strict or set(expression.names) <= set(table.columns):
            table[name] = expression.evaluate(table)
    return table


def run_counts(table: pd.DataFrame, factors: Collection[str]) -> Array:
    """How often each row is run: its count, if a column that is not one of `factors` gives it, and else once."""
    found = [name for wanted in COUNTS for name in table if name.casefold() == wanted and name not in factors]
    if not found:
        return np.ones(len(table))
    counts = numbers(table, found[0], is_count=True)
    if not np.isfinite(counts).all():
        raise InputError(f"column {found[0]!r} has a blank or infinite count. Give a number in every row.")
    return positive(counts, f"column {found[0]!r}", or_zero=True)


def one_row_a_run(table: pd.DataFrame, factors: Collection[str]) -> pd.DataFrame:
    counts = run_counts(table, factors)
    if (counts % 1).any() or counts.sum() > MAX_RUNS:
        raise InputError(f"counts of completed runs must be whole, and at most {MAX_RUNS:,} in all. Correct them.")
    return table.loc[table.index.repeat(counts.astype(int))].reset_index(drop=True)
