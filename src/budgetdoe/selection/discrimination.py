"""Designs that tell rival models apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from budgetdoe.criteria.determinant import DOptimal
from budgetdoe.errors import InputError, NotEstimable
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span, triangle
from budgetdoe.problem.constraints import Constraint
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.expressions import Expression
from budgetdoe.problem.regressors import Linearise
from budgetdoe.problem.responses import Features, Formula, MultiResponse, Nonlinear, as_response
from budgetdoe.selection.comparison import named


def discrimination_problem(
    candidates: Any,
    rivals: Sequence[Any] | Mapping[str, Any],
    *,
    constraints: Sequence[Constraint] = (),
    completed: Any = None,
    noise_sd: ArrayLike = 1.0,
) -> Problem:
    """The problem whose best design most surely shows where each of the `rivals` is wrong.

    Each rival is extended by what the others can do and it cannot, and the criterion is the summed Ds criterion of
    those extra terms (Atkinson and Cox). A `Nonlinear` rival is linearised at its guess and offers the others one
    term, the gap from their mean to its own; so guess each by fitting it to the same runs.
    """
    models = {name: as_response(model) for name, model in named(rivals).items()}
    for name, model in models.items():
        one_guess = isinstance(model, Nonlinear) and not any(np.ndim(value) for value in model.parameters.values())
        if not (isinstance(model, Formula | Features) or (one_guess and isinstance(getattr(model, "mean", 0), str))):
            raise InputError(
                f"rival {name!r} must be a formula, a function of the table, or Nonlinear text with one guess."
            )
    plain = Problem(candidates, "1", completed=completed)
    settings = plain.table if completed is None else pd.concat([plain.table, plain.completed], join="inner")
    bound = {name: _Rival(model, model.bind(plain.table)) for name, model in models.items()}
    extended = [each for name in bound if (each := _Extended.of(name, bound, settings)).extra]
    if not extended:
        raise NotEstimable("the rivals agree at every candidate, so no design tells them apart. Add other settings.")
    # One output for each rival, with parameters of its own, makes the log determinant a sum over the rivals.
    terms = [f"y{output}.{term}" for output, each in enumerate(extended, 1) for term in each.extra]
    response, terms = (MultiResponse(extended), terms) if len(extended) > 1 else (extended[0], extended[0].extra)
    return Problem(
        candidates, response, criterion=DOptimal(terms), constraints=constraints, completed=completed, noise_sd=noise_sd
    )


@dataclass(frozen=True)
class _Rival:
    model: Any
    linearise: Linearise

    def terms(self, table: pd.DataFrame) -> dict[str, Array]:
        regressors = self.linearise(table)
        return dict(zip(regressors.names, regressors.gradient[0, :, 0].T, strict=True))

    def mean(self, table: pd.DataFrame) -> Array:
        if not isinstance(self.model, Nonlinear):
            return np.zeros(len(table))
        return Expression(str(self.model.mean)).evaluate({**dict(table.items()), **self.model.parameters})


@dataclass(frozen=True)
class _Extended:
    """The regressors of the rival `name`: its `own` independent terms, then the `extra` ones of the others."""

    name: str
    rivals: Mapping[str, _Rival]
    own: list[str]
    extra: list[str]

    @classmethod
    def of(cls, name: str, rivals: Mapping[str, _Rival], settings: pd.DataFrame) -> _Extended:
        terms = _all_terms(name, rivals, settings)
        root, kept = triangle(terms.to_numpy()), list[int]()
        for index in range(terms.shape[1]):
            if Span(root[:, [*kept, index]]).rank > len(kept):
                kept.append(index)
        size = len(rivals[name].terms(settings))
        own = sum(index < size for index in kept)
        return cls(name, rivals, list(terms.columns[kept[:own]]), list(terms.columns[kept[own:]]))

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        return _all_terms(self.name, self.rivals, table)[self.own + self.extra]


def _all_terms(name: str, rivals: Mapping[str, _Rival], table: pd.DataFrame) -> pd.DataFrame:
    terms, mean = rivals[name].terms(table), rivals[name].mean(table)
    for other, rival in rivals.items():
        if isinstance(rival.model, Nonlinear):
            gap = rival.mean(table) - mean
            offered = {f"gap to {other}": np.where(np.abs(gap) > 1e-12 * np.abs(mean), gap, 0)}
        else:
            offered = rival.terms(table)
        if other != name:
            terms |= {f"{term} of {other}" if term in terms else term: values for term, values in offered.items()}
    return pd.DataFrame(terms)
