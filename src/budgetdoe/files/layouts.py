"""The ways in which a problem file gives a table: a file, rows, columns, a grid, a simplex or a region."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from budgetdoe.columns.quantities import unit_doubt
from budgetdoe.errors import InputError
from budgetdoe.files.schema import PLAIN, Keys, Numbers, checked, construct, numeric, read_arguments, read_by, within
from budgetdoe.inputs import Array, number, unknown, whole
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.grids import grid, simplex
from budgetdoe.problem.regions import Region
from budgetdoe.problem.sets import Sets

MAX_LEVELS = 10_000_000  # of one range
LAYOUTS = ("file", "rows", "columns", "grid", "simplex")


class Range(Keys):
    """Levels between two ends, with a `count` or a `step`. With `log`, the step is a ratio."""

    start: Numbers = Field(alias="from")
    to: Numbers
    count: Numbers = None
    step: Numbers = None
    log: bool = False


class Table(Keys):
    """A table in one of the `LAYOUTS`, cut to the rows that meet `where`."""

    file: str | None = None
    rows: list[dict[str, Any]] | None = None
    columns: dict[str, Any] | None = None
    grid: dict[str, Any] | None = None
    simplex: Any = None
    rename: dict[str, str] = Field(default_factory=dict)
    where: Any = None

    @property
    def layout(self) -> str:
        if len(chosen := [key for key in LAYOUTS if key in self.model_fields_set]) != 1:
            raise InputError(f"give exactly one of: {', '.join(LAYOUTS)}.")
        if self.rename and self.file is None:
            raise InputError("rename is for the columns of a file. Remove it.")
        return chosen[0]

    def typed_out(self) -> pd.DataFrame:
        """The table, if it is not in a file."""
        if self.grid is not None:
            return grid(**{name: _levels(name, values) for name, values in self.grid.items()})
        if self.simplex is not None:
            return construct(simplex, self.simplex)
        return _from_columns(_by_column(self.rows or []) if self.columns is None else self.columns)


class Candidates(Table):
    """With `region` or `mixture` they are a `Region` instead."""

    derived: dict[str, str] = Field(default_factory=dict)
    region: dict[str, Any] = Field(default_factory=dict)
    mixture: Any = None


def _by_column(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    for place, row in enumerate(rows, 1):
        for name in sorted(row.keys() - rows[0].keys()):
            raise InputError(f"row {place}: {unknown('key', name, rows[0])}")
        for name in sorted(rows[0].keys() - row.keys()):
            raise InputError(f"row {place}: the key {name!r} is missing. Add it.")
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else {}


def _from_columns(columns: dict[str, Any]) -> pd.DataFrame:
    """Lists of one length, or single values that stand for every row."""
    given = {name: _levels(name, values) for name, values in columns.items()}
    size = max(map(len, given.values()), default=0)
    for name, values in given.items():
        if len(values) not in (1, size):
            raise InputError(f"column {name!r} has {len(values)} values, but another has {size}. Give each as many.")
    return pd.DataFrame({name: np.resize(values, size) for name, values in given.items()})


def as_region(given: dict[str, Any]) -> Region:
    """The factors are under `region`. The other keys are those of `Region`, or with `sets = size` those of `Sets`."""
    factors = _factors(given.get("region", {}))
    kinds = {**PLAIN, "derived": dict[str, str], "shared": read_by(_factors)}
    others = {key: value for key, value in given.items() if key not in ("region", "sets")}
    if "sets" in given:
        return Sets(
            numeric(given["sets"]), factors, **read_arguments(Sets, others, kinds, ("size", "factors", "named"))
        )
    return Region(factors, **read_arguments(Region, others, kinds, ("factors", "named")))


def _factors(given: Any) -> dict[str, Any]:
    """A range with no count or step is continuous."""
    factors: dict[str, Any] = {}
    for name, values in checked(Candidates, {"region": given}).region.items():
        if isinstance(values, dict) and values.keys() == {"from", "to"}:
            _refuse_units(name, values.values())
            factors[name] = (numeric(values["from"]), numeric(values["to"]))
        else:
            factors[name] = _levels(name, values)
    return factors


def _levels(name: str, values: Any) -> Array:
    with within(name):
        if isinstance(values, dict):
            _refuse_units(name, values.values())
            return _range(checked(Range, values))
        listed = values if isinstance(values, list) else [values]
        for value in listed:
            if not isinstance(value, bool | int | float | str):
                raise InputError(f"found {value!r:.60}. Give a number or a word.")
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


def _range(given: Range) -> Array:
    if (given.count is None) == (given.step is None):
        raise InputError("a range takes one of count and step.")
    log = given.log
    start = number(given.start, "from", above=0 if log else -np.inf)
    stop = number(given.to, "to", above=start)
    start, stop = (np.log(start), np.log(stop)) if log else (start, stop)
    if given.count is not None:
        steps = whole(given.count, "count", at_least=2) - 1.0
        step = (stop - start) / steps
    else:
        step = number(given.step, "step", above=1 if log else 0)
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
