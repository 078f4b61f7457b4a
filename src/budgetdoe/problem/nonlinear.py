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
from budgetdoe.problem.draws import check_draws, named_draws
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.regressors import Linearise, Regressors, check_finite

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """Any mean, linearised at a guess of its parameters.

    Args:
        mean: An expression, or a function whose arguments are named after columns and parameters. An argument called
            `table` gets every column, and one called `parameters` every parameter.
        parameters: A guess for each, by name. For draws, give a table or vectors of one length.

    Examples:
        >>> curve = bd.Nonlinear("a * x / (b + x)", {"a": 1, "b": 3})
        >>> problem = bd.Problem(bd.grid(x=range(1, 11)), curve, constraints=[bd.RunCount(6)])
        >>> bd.solve(problem).runs
            x  count
        1   2      3
        9  10      3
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
        model = partial(_of_function, self.mean) if callable(self.mean) else partial(_of_text, Expression(self.mean))
        return partial(_linearise, model, tuple(draws), np.column_stack(list(draws.values())))


def _linearise(
    model: Callable[..., tuple[Array, Array]],
    names: tuple[str, ...],
    declared: Array,
    table: pd.DataFrame,
    guess: Array | None = None,
) -> Regressors:
    """Only the declared guess is checked. Whoever tries another must expect the model to be undefined there."""
    draws = declared if guess is None else guess
    check_draws(len(draws), len(table), len(names))
    mean, slopes = model(dict(zip(names, draws.T, strict=True)), table)
    found = Regressors(names, slopes[:, :, None, :], guess=draws, mean=mean[:, :, None], shared=True)
    return check_finite(found, table) if guess is None else found


def _of_text(mean: Expression, draws: dict[str, Array], table: pd.DataFrame) -> tuple[Array, Array]:
    """The mean and its slopes, for each draw and run."""
    shape = (len(next(iter(draws.values()))), len(table))
    values = dict(table.items()) | {name: np.broadcast_to(guess[:, None], shape) for name, guess in draws.items()}
    return mean.evaluate(values), mean.gradient(values, list(draws))


def _arguments(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        raise InputError("the model's arguments have no names. Wrap it, as in lambda x, a, b: ...") from None


def _of_function(function: Callable[..., Any], draws: dict[str, Array], table: pd.DataFrame) -> tuple[Array, Array]:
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

    def mean(guess: dict[str, Any]) -> Array:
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

    def slope(guess: dict[str, Any], name: str) -> Array:
        return derivative(lambda value: mean(guess | {name: value}), guess[name])

    guesses = [dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True)]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        slopes = [[slope(guess, name) for name in guess] for guess in guesses]
        return np.array(list(map(mean, guesses))).real.astype(float), np.array(slopes).transpose(0, 2, 1)
