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
from budgetdoe.inputs import Array, finite, unknown
from budgetdoe.posterior import Prior
from budgetdoe.problem.formulas import Formula as Formula
from budgetdoe.problem.guesses import check_draws, checked, named_draws
from budgetdoe.problem.nonlinear import Nonlinear as Nonlinear
from budgetdoe.problem.regressors import Linearise, Regressors, Response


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


def _model(response: object) -> Response:
    """A response without any blocks round it."""
    return _model(response.response) if hasattr(response, "response") else as_response(response)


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
        return checked(Regressors(tuple(map(str, names)), matrix[None, :, None, :]), table)


def _logistic(predictor: Array) -> tuple[Array, Array]:
    log_variance = -np.logaddexp(0, predictor) - np.logaddexp(0, -predictor)
    return log_variance, log_variance


def _probit(predictor: Array) -> tuple[Array, Array]:
    from scipy.special import log_ndtr

    return -(predictor**2 + np.log(2 * np.pi)) / 2, log_ndtr(predictor) + log_ndtr(-predictor)


# For each family, the logarithms of the mean's slope and of the variance, which neither underflow nor cancel.
FAMILIES: dict[str, Callable[[Array], tuple[Array, Array]]] = {
    "logistic": _logistic,
    "probit": _probit,
    "poisson": lambda predictor: (predictor, predictor),
}


@dataclass(frozen=True, eq=False)
class GLM:
    """A yes-or-no or counted outcome: `GLM("1 + x", "logistic", [0.9, 0.8])`. A run is one trial or one count.

    `coefficients` guesses the linear predictor: a vector in the formula's order, a mapping by term, or draws of either.
    """

    formula: object
    family: str
    coefficients: ArrayLike | Mapping[str, Any] | pd.DataFrame

    def __post_init__(self) -> None:
        if str(self.family).lower() not in FAMILIES:
            raise unknown("family", self.family, FAMILIES)
        if isinstance(_model(self.formula), Nonlinear | GLM | MultiResponse):
            raise InputError("a GLM takes one linear predictor. Give a formula, and put several GLMs in a list.")

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        linear = as_response(self.formula).bind(candidates)
        sample = linear(candidates)
        draws = self._draws(sample.names[: len(sample.names) - len(sample.nuisance_sd)])
        return partial(self._linearise, linear, draws)

    def _linearise(self, linear: Linearise, draws: Array, table: pd.DataFrame) -> Regressors:
        regressors = linear(table)
        rows = regressors.gradient[0, :, 0]
        check_draws(len(draws), *rows.shape)
        with np.errstate(all="ignore"):
            log_slope, log_variance = FAMILIES[self.family.lower()](draws @ rows[:, : draws.shape[1]].T)
            gradient = np.exp(log_slope)[:, :, None, None] * rows[:, None]
            noise_sd = np.exp(np.maximum(log_variance, -690) / 2)[:, :, None]  # a sure outcome tells 0, not 0/0
        return checked(replace(regressors, gradient=gradient, noise_sd=noise_sd), table)

    def _draws(self, terms: tuple[str, ...]) -> Array:
        if isinstance(self.coefficients, Mapping | pd.DataFrame | pd.Series):
            named = named_draws(self.coefficients)
            for name in named:
                if name not in terms:
                    raise unknown("term", name, terms)
            draws = np.column_stack([named[term] for term in terms if term in named])
        else:
            draws = np.atleast_2d(finite(self.coefficients, "the coefficients"))
        if draws.shape[1:] != (len(terms),) or not len(draws):
            raise InputError(f"found {draws.shape[-1]} coefficients. Give one for each of: {', '.join(terms)}.")
        return draws


@dataclass(frozen=True, eq=False)
class MultiResponse:
    """Several measurements from each run, whose errors have `covariance` (by default independent, of variance 1).

    `Nonlinear` responses share parameters of the same name. Any other response has its own, named `label.term`,
    where the label is a formula's left-hand side, or else y1, y2 and so on.
    """

    responses: Sequence[object]
    covariance: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.responses, list | tuple) or not self.responses:
            raise InputError("MultiResponse takes a list of one or more responses.")
        object.__setattr__(self, "responses", tuple(map(as_response, self.responses)))
        if any(isinstance(_model(response), MultiResponse) for response in self.responses):
            raise InputError("a MultiResponse cannot hold another. List all the responses in one.")
        self._whitening()
        shared: dict[str, Any] = {}
        for response in map(_model, self.responses):
            for name, guess in response.parameters.items() if isinstance(response, Nonlinear) else ():
                if not np.array_equal(shared.setdefault(name, guess), guess):
                    raise InputError(f"the responses share {name!r} but guess it differently. Agree, or rename one.")

    def _whitening(self) -> Array | None:
        if self.covariance is None:
            return None
        try:
            return Prior(covariance=self.covariance).root(len(self.responses))
        except InputError as error:
            message = str(error).replace("the prior's", "the responses'").replace("parameters", "responses")
            raise InputError(message) from None

    def _prefixes(self) -> list[str]:
        prefixes = []
        for number, response in enumerate(map(_model, self.responses), 1):
            linear = _model(response.formula) if isinstance(response, GLM) else response
            prefix = f"{getattr(linear, 'label', '') or f'y{number}'}."
            if prefix in prefixes:
                raise InputError(f"two responses are labelled {prefix[:-1]!r}. Give each its own left-hand side.")
            prefixes.append("" if isinstance(response, Nonlinear) else prefix)
        return prefixes

    def bind(self, candidates: pd.DataFrame) -> Linearise:
        bound = [as_response(response).bind(candidates) for response in self.responses]
        return partial(self._linearise, bound, self._prefixes(), self._whitening())

    def _linearise(
        self, bound: list[Linearise], prefixes: list[str], whitening: Array | None, table: pd.DataFrame
    ) -> Regressors:
        joined = _side_by_side([part(table) for part in bound], prefixes)
        return joined if whitening is None else _decorrelated(joined, whitening)


def _side_by_side(parts: list[Regressors], prefixes: list[str]) -> Regressors:
    """One output for each part, over the union of their parameters, with the nuisance last."""
    draws, runs = max(len(part.gradient) for part in parts), parts[0].gradient.shape[1]
    if any(len(part.gradient) not in (1, draws) or part.gradient.shape[2] != 1 for part in parts):
        raise InputError(f"each response must have one output, and either one guess or {draws} draws.")
    own = []
    nuisance: dict[str, float] = {}
    for output, (part, prefix) in enumerate(zip(parts, prefixes, strict=True)):
        kept = len(part.names) - len(part.nuisance_sd)
        effects = [f"{prefix or f'y{output + 1}.'}{name}" for name in part.names[kept:]]
        nuisance.update(zip(effects, part.nuisance_sd, strict=True))
        own.append([prefix + name for name in part.names[:kept]] + effects)
    names = (*dict.fromkeys(name for listed in own for name in listed if name not in nuisance), *nuisance)
    gradient = np.zeros((draws, runs, len(parts), len(names)))
    for output, part in enumerate(parts):
        gradient[:, :, output, [names.index(name) for name in own[output]]] = part.gradient[:, :, 0]
    noise = np.broadcast_arrays(np.ones((1, 1, 1)), *(part.noise_sd for part in parts))[1:]
    return Regressors(names, gradient, np.concatenate(noise, axis=2), tuple(nuisance.values()))


def _decorrelated(joined: Regressors, whitening: Array) -> Regressors:
    """The outputs turned to the principal axes of their errors. A rotation keeps the summed prediction variance."""
    scaled = whitening / joined.noise_sd[:, :, None, :]
    left, precision, _ = np.linalg.svd(scaled)
    precision = np.maximum(precision, 1e-150)
    gradient = left.swapaxes(2, 3) @ (scaled @ joined.gradient) / precision[..., None]
    return replace(joined, gradient=gradient, noise_sd=1 / precision)
