"""Guarding a model against terms that it leaves out: as a criterion's prior, or as a constraint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from budgetdoe.errors import InputError
from budgetdoe.inputs import check_size, number
from budgetdoe.problem.added_effects import AddedEffects
from budgetdoe.problem.constraints import Named
from budgetdoe.problem.formulas import Formula
from budgetdoe.problem.linear import Row, Runs
from budgetdoe.problem.regressors import Regressors, check_finite
from budgetdoe.problem.responses import as_response
from budgetdoe.problem.terms import Terms, mixed_sample, spanned

DECIMALS = 13  # kept of a coded value, so that levels either side of a centre cancel


@dataclass(frozen=True, eq=False)
class Potential(AddedEffects):
    """A response that may lack some terms of a larger formula.

    Every criterion then counts the error that those terms cause, and so avoids aliasing with them.

    Args:
        response: The model that will be fitted.
        terms: A larger formula.
        sd: The likely size of the coded effect of each term that the response lacks, in the units of `noise_sd`.

    Examples:
        >>> line = bd.Potential("x", "x + x**2")  # a line alone would put no run in the middle
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, line, constraints=[bd.RunCount(8)])
        >>> bd.solve(problem).counts.tolist()
        [2, 4, 2]
    """

    terms: str
    sd: float = 1.0

    def __post_init__(self) -> None:
        as_response(self.response)
        Formula(self.terms)
        number(self.sd, "the sd of the potential terms", above=0)

    def bind_effects(self, candidates: pd.DataFrame) -> Callable[[pd.DataFrame], Regressors]:
        terms = Formula(self.terms).terms(candidates)
        model = as_response(self.response).bind(candidates)(candidates.iloc[:1])
        if not (kept := lacking(terms, model.formulas.values())):
            raise InputError(f"the response already has every term of {self.terms!r}. Name terms that it leaves out.")
        return partial(self._effects, terms, kept)

    def _effects(self, terms: Terms, kept: list[int], table: pd.DataFrame) -> Regressors:
        names = tuple(terms.names[index] for index in kept)
        rows = terms.coded(table)[None, :, None, kept]
        check_finite(Regressors(names, rows), table)
        return Regressors(names, rows, nuisance_sd=(self.sd,) * len(names), potential=names)


@dataclass(frozen=True, eq=False)
class Unaliased(Named):
    """No term of the formula `by` biases the estimates of `terms`.

    Over the runs, each coded column of `terms` sums to zero and is orthogonal to each of `by` that `terms` lacks.

    Args:
        terms: A formula of the terms to protect.
        by: A formula of the terms that may be present.
        name: Its label in messages and in `Design.usage`.

    Examples:
        >>> table = bd.grid(a=[-1, 1], b=[-1, 1], c=[-1, 1], d=[-1, 1])
        >>> limits = [bd.RunCount(8), bd.Unaliased("a + b + c + d", by="(a + b + c + d)**2")]
        >>> design = bd.solve(bd.Problem(table, "a + b + c + d", constraints=limits))
        >>> print(bd.diagnose(design).aliases.abs().max(axis=None).round(6))
        0.0
    """

    terms: str
    by: str

    def __call__(self, runs: Runs) -> Iterator[Row]:
        table = runs.table
        own = Formula(self.terms).terms(table)
        others = Formula(self.by).terms(table)
        if not (kept := lacking(others, [own])):
            raise InputError(f"{self.terms!r} already has every term of {self.by!r}. Name terms that it leaves out.")
        check_size(len(own.names) * len(kept), runs.size, "the pairs of terms", "Use fewer terms or candidates")
        rivals = {"Intercept": 1.0} | dict(zip(np.take(others.names, kept), others.coded(table).T[kept], strict=True))
        seen = {np.zeros(runs.size).tobytes()}
        for name, values in zip(own.names, own.coded(table).T, strict=True):
            for rival, theirs in rivals.items() if name != "Intercept" else ():
                product = (values * theirs).round(DECIMALS) + 0.0
                if product.tobytes() not in seen:  # a with b:c is b with a:c
                    seen.add(product.tobytes())
                    yield (runs.total(product) == 0).named(f"{self.name or 'Unaliased'} ({name} with {rival})")


def lacking(terms: Terms, models: Iterable[Terms]) -> list[int]:
    """The places of the columns of `terms`, other than an intercept, that no combination of the models' gives."""
    models = list(models)
    sample = mixed_sample([terms, *models])
    known = np.hstack([np.empty((len(sample), 0)), *(model.coded(sample) for model in models)])
    is_new = ~spanned(terms.coded(sample), known)
    return [index for index, name in enumerate(terms.names) if is_new[index] and name != "Intercept"]
