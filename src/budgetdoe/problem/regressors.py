"""What a response tells the design: how its mean moves with each parameter, how noisy it is, and its traits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.terms import Terms

if TYPE_CHECKING:
    import pandas as pd


class Group(NamedTuple):
    """Runs that agree on `columns` are made together, and share one of the nuisance `effects`."""

    columns: tuple[str, ...]
    effects: tuple[str, ...]
    whole_plots: bool = False  # which are run in a random order; blocks keep the order of the candidates


@dataclass(frozen=True, eq=False)
class Regressors:
    """A response linearised at the rows of a table.

    The fields from `known_noise` on are optional traits. They are all that the package knows of a response, built in or
    not.

    Args:
        names: The parameters.
        gradient: The mean's derivatives, as (draws, runs, outputs, parameters). There is a draw for each guess of a
            nonlinear model's parameters, and an output for each independent measurement that a run yields.
        noise_sd: It broadcasts against (draws, runs, outputs), and multiplies the problem's own.
        nuisance_sd: The prior standard deviations, infinite for flat, of the last parameters, which no criterion or
            prediction then includes.
        known_noise: Whether the model fixes the noise, which gives z tests in place of t tests. By default it does if
            `noise_sd` has a value for each run.
        linear: Whether the mean is `gradient` times the parameters. `estimate` uses it.
        guess: The parameters, as (draws, parameters). The response's function must then take another guess as a second
            argument. `estimate`, `Population` and rival models use it.
        mean: At the guess, as (draws, runs, outputs).
        limits: The least and greatest result of a run.
        shared: Whether a parameter's name means the same in every response of a `MultiResponse`.
        only_information: Whether `gradient` is merely a root of the information. Blocks and correlated errors refuse
            that.
        labels: The names of the run sheet's columns of results.
        groups: The blocks or whole plots of a response within it.
        potential: The nuisance effects that a fit will leave out.
        errors: Those that are part of the noise.
        formulas: Any formulas within it, by the prefix of their parameters' names. They give coded effects and aliases.

    Examples:
        >>> class Proportional:
        ...     def bind(self, candidates):
        ...         return lambda table: bd.Regressors(("slope",), table["x"].to_numpy(float).reshape(1, -1, 1, 1))
        >>> bd.solve(bd.Problem({"x": [1, 2]}, Proportional(), constraints=[bd.RunCount(3)])).counts.tolist()
        [0, 3]
    """

    names: tuple[str, ...]
    gradient: Array
    noise_sd: Array = field(default_factory=lambda: np.ones((1, 1, 1)))
    nuisance_sd: tuple[float, ...] = ()
    _: KW_ONLY
    known_noise: bool | tuple[bool, ...] | None = None  # see `has_known_noise`
    linear: bool = False  # whether the mean is `gradient` times the parameters
    guess: Array | None = None  # (draws, parameters). The response then takes another guess as a second argument
    mean: Array | None = None  # at the guess: (draws, runs, outputs)
    limits: tuple[float, float] = (-np.inf, np.inf)  # of a run's result
    shared: bool = False  # whether a name means the same parameter in every response of a problem
    only_information: bool = False  # whether `gradient` is merely a root of the information, and of no mean
    labels: tuple[str, ...] = ()  # of the columns that a run's results go in
    groups: tuple[Group, ...] = ()
    potential: tuple[str, ...] = ()  # the nuisance effects that a fit will leave out
    errors: tuple[str, ...] = ()  # those that are part of the noise
    formulas: Mapping[str, Terms] = field(default_factory=dict)  # by the prefix of their parameters' names

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names without the nuisance."""
        return self.names[: len(self.names) - len(self.nuisance_sd)]

    @property
    def has_known_noise(self) -> Array:
        """For each output, whether the model fixes its noise, as for counts, or the runs must estimate its scale.

        Unless `known_noise` says, a response that works out a `noise_sd` for its runs is taken to know it.
        """
        known = np.size(self.noise_sd) > 1 if self.known_noise is None else self.known_noise
        return np.broadcast_to(known, self.gradient.shape[2])

    @property
    def is_one_matrix(self) -> bool:
        """Whether this is one row for each run and nothing more, as a linear model's regressors are."""
        draws, _, outputs, _ = self.gradient.shape
        return draws == outputs == 1 and self.guess is None and not self.has_known_noise.any()


Linearise = Callable[..., Regressors]  # of a table, and of a guess if the regressors have one


@runtime_checkable
class Response(Protocol):
    def bind(self, candidates: pd.DataFrame) -> Linearise:
        """Learn any coding, such as a factor's levels, from the candidates. The result applies it to any table."""


@dataclass(frozen=True)
class BoundResponse:
    """`response` with the coding that it has already learnt, whichever candidates it is given."""

    response: object
    linearise: Linearise

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return self.linearise


def check_finite(regressors: Regressors, table: pd.DataFrame) -> Regressors:
    """`regressors`, after naming the row and term of any that is not finite."""
    gradient = regressors.gradient[..., : len(regressors.parameters)]
    if gradient.size and not (np.isfinite(gradient.min()) and np.isfinite(gradient.max())):
        place = np.unravel_index(np.isfinite(gradient).argmin(), gradient.shape)
        draw, row, _, term = map(int, place)
        settings = ", ".join(f"{name} = {value}" for name, value in table.iloc[row, :8].items())
        raise InputError(
            f"the regressor for {regressors.names[term]!r} is {gradient[place]} at row {row} ({settings})"
            f"{f' in draw {draw}' if len(gradient) > 1 else ''}. Correct or remove that row, or change the model."
        )
    return regressors
