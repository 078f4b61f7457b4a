"""A mean that is nonlinear in its parameters, linearised at a guess or at several draws."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, unknown
from budgetdoe.problem.derivatives import derivative
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.guesses import check_draws, checked, named_draws
from budgetdoe.problem.regressors import Linearise, Regressors

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """`Nonlinear("a*x/(b+x)", {"a": 1, "b": 2})`, or the same with `lambda x, a, b: ...`.

    A function's arguments are filled by name from the parameters and the columns; one called `table` gets every
    column, and one called `parameters` every parameter. `parameters` may hold draws: a table, or equal-length vectors.
    """

    mean: str | Callable[..., Any]
    parameters: Mapping[str, Any] | pd.DataFrame

    def __post_init__(self) -> None:
        guess = named_draws(self.parameters)
        plain = {name: draws if len(draws) > 1 else float(draws[0]) for name, draws in guess.items()}
        object.__setattr__(self, "parameters", plain)
        used = list(_arguments(self.mean)) if callable(self.mean) else [*Expression(self.mean).names, "pi"]
        for name in guess:
            if name not in used and not (callable(self.mean) and "parameters" in used):
                raise InputError(f"the model does not use the parameter {name!r}. Remove it, or correct its spelling.")

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        for name in self.parameters:
            if name in candidates.columns:
                raise InputError(f"{name!r} is both a parameter and a column of the candidates. Rename one of them.")
        draws = named_draws(self.parameters)
        if callable(self.mean):
            slopes = partial(_function_slopes, self.mean, draws)
        else:
            slopes = partial(_expression_slopes, Expression(self.mean), draws)
        return partial(_linearise, draws, slopes)


def _linearise(draws: dict[str, Array], slopes: Callable[[pd.DataFrame], Array], table: pd.DataFrame) -> Regressors:
    check_draws(max(map(len, draws.values())), len(table), len(draws))
    return checked(Regressors(tuple(draws), slopes(table)[:, :, None, :]), table)


def _expression_slopes(mean: Expression, draws: dict[str, Array], table: pd.DataFrame) -> Array:
    shape = (len(next(iter(draws.values()))), len(table))
    guesses = {name: np.broadcast_to(values[:, None], shape) for name, values in draws.items()}
    return mean.gradient(dict(table.items()) | guesses, list(draws))


def _arguments(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        raise InputError("the model's arguments have no names. Wrap it, as in lambda x, a, b: ...") from None


def _function_slopes(function: Callable[..., Any], draws: dict[str, Array], table: pd.DataFrame) -> Array:
    arguments = _arguments(function)
    data: dict[str, Any] = {}
    for name, argument in arguments.items():
        if name in table.columns:
            values = table[name].to_numpy()
            data[name] = values.astype(float if values.dtype.kind in "iuf" else values.dtype)
        elif name == "table":
            data[name] = table.copy()
        elif name not in (*draws, "parameters") and argument.default is argument.empty:
            raise unknown("argument of the model", name, [*table.columns, *draws, "table", "parameters"])

    def mean(guess: dict[str, Any], moved: str, value: complex) -> Array:
        guess = guess | {moved: value}
        given = guess | {"parameters": guess}
        call = partial(function, **{name: given[name] for name in given if name in arguments})
        try:
            result = np.asarray(call(**data))
        except (TypeError, ValueError):  # written for one run at a time, with `math` or `if`
            if "table" in data:
                raise
            result = np.array([call(**{name: data[name][row] for name in data}) for row in range(len(table))])
        if result.shape not in ((), (len(table),)) or result.dtype.kind not in "iufc":
            raise InputError(
                f"the model returned {result.dtype} of shape {result.shape} for {len(table)} runs. "
                "Return one number a run, or use MultiResponse."
            )
        return np.broadcast_to(result, len(table))

    guesses = [dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True)]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        slopes = [[derivative(partial(mean, guess, name), guess[name]) for name in guess] for guess in guesses]
    return np.array(slopes).transpose(0, 2, 1)
