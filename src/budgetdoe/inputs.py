"""Checks at the door: turn what users pass into arrays and numbers, or say what is wrong with it."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from budgetdoe.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[Any]

MAX_NUMBERS = 100_000_000  # in any one matrix or table that we make: 800 MB of floats
MAX_PARAMETERS = 2000
MAX_CASES = 1000  # budgets or reaches, each of which takes a solve
MAX_WHOLE_RUNS = 10**15  # doubles count exactly up to 9e15


def check_size(rows: int, columns: int, what: str, remedy: str) -> None:
    """Refuse, before it is allocated, a matrix that may be far larger than the input that asks for it."""
    if rows * columns > MAX_NUMBERS:
        sides = [f"{side:,}" if side < 1e15 else f"1e{math.log10(side):.0f}" for side in (rows, columns) if side > 1]
        raise InputError(f"{what} would take {' × '.join(sides)} cells, past the limit of {MAX_NUMBERS:,}. {remedy}.")


def length(values: object) -> int:
    """How many values a list, a vector or a range of any size holds, without listing them. Anything else is one."""
    if isinstance(values, range) and values:
        return values.index(values[-1]) + 1  # `len` overflows
    return len(values) if isinstance(values, Sized) and not isinstance(values, str) and np.iterable(values) else 1


def abridged(names: Sequence[str], most: int) -> str:
    """The first of `names`, for a message."""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a misspelt column, key or option, with the nearest spelling."""
    choices = [str(choice) for choice in known]
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[close[0]]!r}? " if close else ""
    return InputError(f"unknown {kind} {name!r}. {hint}Choose from: {abridged(choices, 20) or 'nothing'}.")


def finite(values: object, name: str, ndim: int | None = None) -> Array:
    """`values` as finite floats, without copying where they already are."""
    if isinstance(values, list | tuple | range) and values:  # a range, or one row repeated, takes no room until now
        check_size(length(values), length(values[0]), name, "Give fewer values")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c" and not array.imag.any():  # as NumPy gives real roots and eigenvalues
            array = array.real
        if array.dtype.kind in "cmM":
            raise TypeError(f"found {array.dtype}")
        array = array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold only real numbers ({error}). Convert or remove the rest.") from None
    if ndim is not None and array.ndim != ndim:
        kind = {0: "a single number", 1: "a vector", 2: "a matrix"}[ndim]
        raise InputError(f"{name} must be {kind}, but its shape is {array.shape}.")
    has_finite_norm = array.flags.c_contiguous and np.isfinite(np.vdot(array, array))  # the quickest pass
    if not (has_finite_norm or (np.isfinite(array.min()) and np.isfinite(array.max()))):
        place = np.argwhere(~np.isfinite(array))[0]
        where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
        where = where and f" at {where} (counting from 0)"
        raise InputError(f"{name} is {array[tuple(place)]}{where}. Give a finite number there.")
    return array


def cases_of(values: object, name: str) -> Array:
    """One number or several, each of which takes a solve."""
    cases = np.ravel(finite(values, name))
    if len(cases) > MAX_CASES:
        raise InputError(f"{len(cases):,} {name} are past the limit of {MAX_CASES:,}. Each is a solve; give fewer.")
    return cases


def number(value: object, name: str, *, above: float = -math.inf, at_least: float = -math.inf) -> float:
    """One finite number within its range."""
    result = float(finite(value, name, ndim=0))
    if result <= above or result < at_least:
        need = f"above {above:g}" if result <= above else f"at least {at_least:g}"
        raise InputError(f"{name} must be {need}, not {result:g}.")
    return result


def whole(value: object, name: str, *, at_least: int = 0) -> int:
    """One whole number."""
    result = number(value, name, at_least=at_least)
    if result != round(result):
        raise InputError(f"{name} must be a whole number, not {result:g}. Round it.")
    return round(result)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A column by name."""
    if name not in table.columns:
        raise unknown("column", name, table.columns)
    return table[name]


def per_row(values: object, size: int, name: str) -> Array:
    """One finite number for each of `size` rows, from a vector or from one number for all (read-only)."""
    array = finite(values, name)
    if array.ndim and array.shape != (size,):
        raise InputError(f"{name} has shape {array.shape}, but there are {size} rows. Give one value for each.")
    return np.broadcast_to(array, (size,))


def check_order(values: object, table: object, name: str) -> None:
    """Refuse a Series with a table's labels in another order: it could be meant by label or by position."""
    own = getattr(values, "index", None)
    theirs = getattr(table, "index", None)
    if not (hasattr(own, "equals") and hasattr(theirs, "equals")) or own is None or theirs is None:
        return
    if len(own) == len(theirs) and not own.equals(theirs) and own.isin(theirs).all():
        raise InputError(
            f"{name} is a Series whose index is in another order than the candidates'. Pass "
            "`series.loc[candidates.index]` to match by label, or `series.to_numpy()` to match by position."
        )


def positive(values: Array, name: str, *, or_zero: bool = False) -> Array:
    """`values`, a vector, after checking their sign."""
    bad = values < 0 if or_zero else values <= 0
    if bad.any():
        row = int(bad.argmax())
        need = "must not be negative" if or_zero else "must be positive"
        raise InputError(
            f"{name} {need}, but row {row} has {values[row]:g} (rows count from 0). Correct or remove that row."
        )
    return values


def as_counts(values: object, size: int, name: str) -> Array:
    """A number of runs, whole or not, for each of `size` candidates."""
    return positive(per_row(finite(values, name, ndim=1), size, name), name, or_zero=True)


def as_names(names: object) -> list[str]:
    """One column's name, or several, as a list."""
    return list(names) if isinstance(names, list | tuple) else [str(names)]


def group_numbers(table: pd.DataFrame, names: Iterable[str]) -> Array:
    """For each row, which combination of these columns it has, numbered in order of first appearance."""
    keys = [column(table, name) for name in names]
    return table.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
