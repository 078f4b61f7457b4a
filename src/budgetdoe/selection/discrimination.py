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
from budgetdoe.problem.regressors import Linearise, Regressors
from budgetdoe.problem.responses import MultiResponse, as_response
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

    Args:
        candidates: As for `Problem`.
        rivals: The responses to tell apart.
        constraints: As for `Problem`.
        completed: As for `Problem`.
        noise_sd: As for `Problem`.

    Returns:
        An ordinary `Problem`.

    Examples:
        >>> rivals = ["x", "x + x**2"]
        >>> problem = bd.selection.discrimination_problem({"x": [-1, 0, 1]}, rivals, constraints=[bd.RunCount(8)])
        >>> bd.solve(problem).counts.tolist()
        [2, 4, 2]
    """
    plain = Problem(candidates, "1", completed=completed)
    settings = plain.table if completed is None else pd.concat([plain.table, plain.completed], join="inner")
    bound = {name: as_response(model).bind(plain.table) for name, model in named(rivals).items()}
    for name, linearise in bound.items():
        _check_rival(name, linearise(plain.table))
    extended = [each for name in bound if (each := _Extended.of(name, bound, settings)).extra]
    if not extended:
        raise NotEstimable("the rivals agree at every candidate, so no design tells them apart. Add other settings.")
    # One output for each rival, with parameters of its own, makes the log determinant a sum over the rivals.
    terms = [f"y{output}.{term}" for output, each in enumerate(extended, 1) for term in each.extra]
    response, terms = (MultiResponse(extended), terms) if len(extended) > 1 else (extended[0], extended[0].extra)
    return Problem(
        candidates, response, criterion=DOptimal(terms), constraints=constraints, completed=completed, noise_sd=noise_sd
    )


def _check_rival(name: str, found: Regressors) -> None:
    has_one_mean = found.mean is not None and found.mean.shape[::2] == (1, 1) and not found.has_known_noise.any()
    if found.nuisance_sd or not (found.is_one_matrix or has_one_mean):
        raise InputError(f"rival {name!r} must be a formula, a function of the table, or Nonlinear with one guess.")


@dataclass(frozen=True)
class _Extended:
    """The regressors of the rival `name`: its `own` independent terms, then the `extra` ones of the others."""

    name: str
    rivals: Mapping[str, Linearise]
    own: list[str]
    extra: list[str]

    @classmethod
    def of(cls, name: str, rivals: Mapping[str, Linearise], settings: pd.DataFrame) -> _Extended:
        terms = _all_terms(name, rivals, settings)
        root = triangle(terms.to_numpy())
        kept = list[int]()
        for index in range(terms.shape[1]):
            if Span(root[:, [*kept, index]]).rank > len(kept):
                kept.append(index)
        size = len(rivals[name](settings).names)
        own = sum(index < size for index in kept)
        return cls(name, rivals, list(terms.columns[kept[:own]]), list(terms.columns[kept[own:]]))

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        return _all_terms(self.name, self.rivals, table)[self.own + self.extra]


def _all_terms(name: str, rivals: Mapping[str, Linearise], table: pd.DataFrame) -> pd.DataFrame:
    own = rivals[name](table)
    terms = _columns(own)
    mean = 0.0 if own.mean is None else own.mean[0, :, 0]
    for other in rivals:
        if other == name:
            continue
        rival = rivals[other](table)
        offered = _columns(rival)
        if rival.mean is not None:
            gap = rival.mean[0, :, 0] - mean
            offered = {f"gap to {other}": np.where(np.abs(gap) > 1e-12 * np.abs(mean), gap, 0)}
        terms |= {f"{term} of {other}" if term in terms else term: values for term, values in offered.items()}
    return pd.DataFrame(terms)


def _columns(regressors: Regressors) -> dict[str, Array]:
    return dict(zip(regressors.names, regressors.gradient[0, :, 0].T, strict=True))
