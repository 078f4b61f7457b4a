"""The values of its parameters that a response is linearised at: one guess, or several draws."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, finite, unknown

if TYPE_CHECKING:
    import pandas as pd


def named_draws(guess: Mapping[str, Any] | pd.DataFrame) -> dict[str, Array]:
    """Equally many draws of each parameter. A single number stands for every draw."""
    if not hasattr(guess, "items") or not len(guess):
        raise InputError("give a guess for each parameter by name, as in {'a': 1, 'b': 2}, or a table of draws.")
    draws = {str(name): np.atleast_1d(finite(value, f"the guess for {name!r}")) for name, value in guess.items()}
    count = max(1, *map(len, draws.values()))
    for name, values in draws.items():
        if values.shape not in ((1,), (count,)):
            raise InputError(f"the guess for {name!r} has shape {values.shape}. Give one number, or {count} draws.")
    return {name: np.resize(values, count) for name, values in draws.items()}


def check_draws(draws: int, runs: int, parameters: int) -> None:
    """Each draw has its own copy of the regressors."""
    if draws > 1:
        check_size(draws, runs * parameters, "the regressors of all the draws", "Use fewer draws or candidates")


def coefficient_draws(coefficients: Any, terms: tuple[str, ...]) -> Array:
    """A row for each draw and a column for each term, from a vector, a mapping by term, or draws of either."""
    if hasattr(coefficients, "items"):
        named = named_draws(coefficients)
        for name in named:
            if name not in terms:
                raise unknown("term", name, terms)
        draws = np.column_stack([named[term] for term in terms if term in named])
    else:
        draws = np.atleast_2d(finite(coefficients, "the coefficients"))
    if draws.shape[1:] != (len(terms),) or not len(draws):
        raise InputError(f"found {draws.shape[-1]} coefficients. Give one for each of: {', '.join(terms)}.")
    return draws
