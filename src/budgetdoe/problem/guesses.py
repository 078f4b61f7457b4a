"""What every response checks: the guess it is linearised at, and the regressors that come out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, check_size, finite
from budgetdoe.problem.regressors import Regressors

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


def checked(regressors: Regressors, table: pd.DataFrame) -> Regressors:
    """`regressors`, after naming the row and term of any that is not finite."""
    gradient = regressors.gradient[..., : len(regressors.names) - len(regressors.nuisance_sd)]
    if gradient.size and not (np.isfinite(gradient.min()) and np.isfinite(gradient.max())):
        place = np.unravel_index(np.isfinite(gradient).argmin(), gradient.shape)
        draw, row, _, term = map(int, place)
        settings = ", ".join(f"{name} = {value}" for name, value in table.iloc[row, :8].items())
        raise InputError(
            f"the regressor for {regressors.names[term]!r} is {gradient[place]} at row {row} ({settings})"
            f"{f' in draw {draw}' if len(gradient) > 1 else ''}. Correct or remove that row, or change the model."
        )
    return regressors
