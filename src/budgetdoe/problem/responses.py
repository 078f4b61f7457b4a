"""The responses a problem takes: formulas, functions, nonlinear and generalised linear models, and several at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, unknown
from budgetdoe.posterior import precision_root
from budgetdoe.problem.draws import check_draws, coefficient_draws
from budgetdoe.problem.formulas import Formula as Formula
from budgetdoe.problem.nonlinear import Nonlinear as Nonlinear
from budgetdoe.problem.regressors import Group, Linearise, Regressors, Response, check_finite
from budgetdoe.problem.terms import Terms


def as_response(response: object) -> Response:
    """A formula, a function from a table to its regressors, a list of responses, or a `Response` as it is."""
    if isinstance(response, str):
        return Formula(response)
    if isinstance(response, list | tuple):
        return MultiResponse(response)
    if isinstance(response, Response):
        return response
    if callable(response):
        return Features(response)
    raise InputError(
        f"a response cannot be {type(response).__name__}. Give a formula such as '1 + x', a Nonlinear or GLM model, "
        "or a function from a table to its regressors."
    )


@dataclass(frozen=True)
class Features:
    """A linear model whose regressors a function computes from a table, as a matrix or a table with named columns."""

    function: Callable[[pd.DataFrame], Any]

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        return self._linearise

    def _linearise(self, table: pd.DataFrame) -> Regressors:
        result = self.function(table.copy(deep=False))
        try:
            matrix = np.asarray(result, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"the response function must return only numbers ({error}).") from None
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.ndim != 2 or len(matrix) != len(table) or not matrix.shape[1]:
            raise InputError(
                f"the response function returned shape {matrix.shape} for {len(table)} runs. "
                "Return a row for each run and a column for each parameter."
            )
        names = getattr(result, "columns", [f"x{index}" for index in range(matrix.shape[1])])
        return check_finite(Regressors(tuple(map(str, names)), matrix[None, :, None, :], linear=True), table)


def _logistic(predictor: Array) -> tuple[Array, Array, Array]:
    log_mean = -np.logaddexp(0, -predictor)
    log_variance = log_mean - np.logaddexp(0, predictor)
    return log_mean, log_variance, log_variance


def _probit(predictor: Array) -> tuple[Array, Array, Array]:
    from scipy.special import log_ndtr

    log_mean = log_ndtr(predictor)
    return log_mean, -(predictor**2 + np.log(2 * np.pi)) / 2, log_mean + log_ndtr(-predictor)


# For each family, the logarithms of the mean, its slope and the variance, which neither underflow nor cancel.
FAMILIES: dict[str, Callable[[Array], tuple[Array, Array, Array]]] = {
    "logistic": _logistic,
    "probit": _probit,
    "poisson": lambda predictor: (predictor, predictor, predictor),
}
LEAST_LOG_VARIANCE = -690  # so that a sure outcome tells 0, not 0/0


@dataclass(frozen=True, eq=False)
class GLM:
    """A yes-or-no or counted outcome. A run is one trial or one count.

    Args:
        formula: The linear predictor.
        family: "logistic", "probit" or "poisson".
        coefficients: A guess: a vector in the formula's order, a mapping by term, or draws of either.

    Examples:
        >>> response = bd.GLM("x", "logistic", {"Intercept": 0, "x": 1})
        >>> problem = bd.Problem({"x": [-4, -1.5, 0, 1.5, 4]}, response, constraints=[bd.RunCount(20)])
        >>> bd.solve(problem).counts.tolist()
        [0, 10, 0, 10, 0]
    """

    formula: object
    family: str
    coefficients: ArrayLike | Mapping[str, Any] | pd.DataFrame

    def __post_init__(self) -> None:
        if str(self.family).lower() not in FAMILIES:
            raise unknown("family", self.family, FAMILIES)
        as_response(self.formula)

    def wrap_predictor(self, wrap: Callable[[object], Response]) -> GLM:
        """Effects such as those of blocks act on the linear predictor."""
        return replace(self, formula=wrap(self.formula))

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        linear = as_response(self.formula).bind(candidates)
        sample = linear(candidates)
        if not sample.is_one_matrix:
            raise InputError("a GLM takes one linear predictor. Give a formula, and put several GLMs in a list.")
        return partial(self._linearise, linear, coefficient_draws(self.coefficients, sample.parameters))

    def _linearise(
        self, linear: Linearise, declared: Array, table: pd.DataFrame, guess: Array | None = None
    ) -> Regressors:
        terms = linear(table)
        rows = terms.gradient[0, :, 0]
        draws = declared if guess is None else guess
        check_draws(len(draws), *rows.shape)
        with np.errstate(all="ignore"):  # a point to predict at is in no block, which has no effect
            log_mean, log_slope, log_variance = FAMILIES[self.family.lower()](
                draws @ np.nan_to_num(rows[:, : draws.shape[1]]).T
            )
            found = replace(
                terms,
                gradient=np.exp(log_slope)[:, :, None, None] * rows[:, None],
                noise_sd=np.exp(np.maximum(log_variance, LEAST_LOG_VARIANCE) / 2)[:, :, None],
                known_noise=True,
                linear=False,
                limits=(0, np.inf if self.family.lower() == "poisson" else 1),
                guess=np.pad(draws, ((0, 0), (0, rows.shape[1] - draws.shape[1]))),  # nuisance effects are 0
                mean=np.exp(log_mean)[:, :, None],
            )
        return check_finite(found, table) if guess is None else found


@dataclass(frozen=True, eq=False)
class MultiResponse:
    """Several measurements from each run, whose errors have `covariance` (by default independent, of variance 1).

    `Nonlinear` responses share parameters of the same name. Any other response has its own, named `label.term`,
    where the label is a formula's left-hand side, or else y1, y2 and so on.

    Args:
        responses: The model of each measurement.
        covariance: Of one run's errors. A GLM's own noise and `noise_sd` multiply it.

    Examples:
        >>> both = bd.MultiResponse(["strength ~ x", "colour ~ 1"], covariance=[[1, 0.3], [0.3, 4]])
        >>> bd.Problem({"x": [-1, 1]}, both).parameters
        ('strength.Intercept', 'strength.x', 'colour.Intercept')
    """

    responses: Sequence[object]
    covariance: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.responses, list | tuple) or not self.responses:
            raise InputError("MultiResponse takes a list of one or more responses.")
        object.__setattr__(self, "responses", tuple(map(as_response, self.responses)))
        self._whitening()

    def wrap_predictor(self, wrap: Callable[[object], Response]) -> MultiResponse:
        """Each response has its own effects, such as those of blocks."""
        return replace(self, responses=[wrap(response) for response in self.responses])

    def _whitening(self) -> Array | None:
        if self.covariance is None:
            return None
        return precision_root(self.covariance, len(self.responses), "the responses' covariance", "responses")

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        bound = [as_response(response).bind(candidates) for response in self.responses]
        return partial(_linearise_all, bound, self._whitening())


def _linearise_all(bound: list[Linearise], whitening: Array | None, table: pd.DataFrame) -> Regressors:
    joined = _side_by_side([part(table) for part in bound])
    return joined if whitening is None else _decorrelated(joined, whitening)


def _side_by_side(parts: list[Regressors]) -> Regressors:
    """One output for each part, over the union of their parameters, with the nuisance last."""
    draws = max(len(part.gradient) for part in parts)
    if any(part.gradient.shape[2] != 1 for part in parts):
        raise InputError("a MultiResponse cannot hold another, or any response of several outputs. List them in one.")
    if any(len(part.gradient) not in (1, draws) for part in parts):
        raise InputError(f"each response must have either one guess or {draws} draws.")
    _check_shared_guesses(parts)
    labels = [part.labels[0] if part.labels else f"y{number}" for number, part in enumerate(parts, 1)]
    own_names: list[list[str]] = []
    nuisance: dict[str, float] = {}
    groups: list[Group] = []
    formulas: dict[str, Terms] = {}
    for part, label in zip(parts, labels, strict=True):
        if labels.count(label) > 1:
            raise InputError(f"two responses are labelled {label!r}. Give each its own left-hand side.")
        prefix = "" if part.shared else f"{label}."
        effects = [f"{label}.{name}" for name in part.names[len(part.parameters) :]]
        nuisance.update(zip(effects, part.nuisance_sd, strict=True))
        own_names.append([prefix + name for name in part.parameters] + effects)
        groups += [group._replace(effects=tuple(f"{label}.{name}" for name in group.effects)) for group in part.groups]
        formulas |= {prefix + inner: terms for inner, terms in part.formulas.items()}
    names = (*dict.fromkeys(name for listed in own_names for name in listed if name not in nuisance), *nuisance)
    gradient = np.zeros((draws, parts[0].gradient.shape[1], len(parts), len(names)))
    for output, part in enumerate(parts):
        gradient[:, :, output, [names.index(name) for name in own_names[output]]] = part.gradient[:, :, 0]
    noise = np.broadcast_arrays(np.ones((1, 1, 1)), *(part.noise_sd for part in parts))[1:]
    return Regressors(
        names,
        gradient,
        np.concatenate(noise, axis=2),
        tuple(nuisance.values()),
        known_noise=tuple(bool(part.has_known_noise[0]) for part in parts),
        only_information=any(part.only_information for part in parts),
        labels=tuple(labels),
        groups=tuple(groups),
        formulas=formulas,
    )


def _check_shared_guesses(parts: list[Regressors]) -> None:
    seen: dict[str, Array] = {}
    for part in parts:
        if not part.shared or part.guess is None:
            continue
        for name, draws in zip(part.parameters, part.guess.T, strict=False):
            if (seen.setdefault(name, draws) != draws).any():
                raise InputError(f"the responses share {name!r} but guess it differently. Agree, or rename one.")


def _decorrelated(joined: Regressors, whitening: Array) -> Regressors:
    """The outputs turned to the principal axes of their errors. A rotation keeps the summed prediction variance."""
    scaled = whitening / joined.noise_sd[:, :, None, :]
    left, precision, _ = np.linalg.svd(scaled)
    precision = np.maximum(precision, 1e-150)
    gradient = left.swapaxes(2, 3) @ (scaled @ joined.gradient) / precision[..., None]
    return replace(joined, gradient=gradient, noise_sd=1 / precision)
