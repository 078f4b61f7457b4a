"""A host with its integer variables fixed, on a conic solver: for fractions of runs, and for nonlinear constraints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from budgetdoe.accelerators.tangents import Place
from budgetdoe.backends.cvxpy_calls import STEP_FRACTIONS, ConicCopy, run_cvxpy
from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.units import scaled
from budgetdoe.criteria.compiled import Tangent
from budgetdoe.formulations.cvxpy_criteria import Definitions
from budgetdoe.formulations.cvxpy_design import check_entries
from budgetdoe.inputs import Array
from budgetdoe.solving.conic import dual_values, planes

INSET = 1e-9  # of each limit, so that the solver's tolerance overspends nothing
MARGIN = 3e-8  # on each variance, for the same reason. It grows tenfold with each new attempt


class ConicAnswer(NamedTuple):
    """`x`, if any, has yet to be checked. Every feasible point has cuts @ x >= lower."""

    x: Array | None
    cuts: Any
    lower: Array
    tangents: list[list[Tangent]]  # for each design, of its criterion
    floors: list[list[Tangent]]  # and of the efficiencies that it must reach


def solve_conic(
    form: MatrixForm,
    places: Sequence[Place] = (),
    solver: str | None = None,
    seconds: float | None = None,
    attempt: int = 0,
) -> ConicAnswer:
    """`form` with every variable continuous, and with the criteria of `places`. Raises `NoForm` if one has none."""
    form, _ = form.relaxed().with_columns(1, 0, 1)  # so that some variable is free
    copy, units, *_ = scaled(form if attempt else _inset(form))
    model = ConicCopy(copy)
    written = [_Written(place, model.x, units, MARGIN * 10**attempt) for place in places]
    problem = cp.Problem(
        cp.Minimize(model.goal), [*model.constraints, *(c for each in written for c in each.constraints)]
    )
    solved = run_cvxpy(problem, solver or "CLARABEL", seconds, STEP_FRACTIONS[attempt % len(STEP_FRACTIONS)])
    cuts, lower = model.cuts(form.width)
    cuts = sparse.csr_array(cuts @ sparse.diags_array(1 / units))[:, :-1]
    if not solved:
        return ConicAnswer(None, cuts, lower, [[] for _ in places], [[] for _ in places])
    x = (model.x.value * units).clip(form.least, form.most)[:-1]
    found = [each.tangents(x) for each in written]
    return ConicAnswer(x, cuts, lower, [own for own, _ in found], [floors for _, floors in found])


def with_cone_cuts(form: MatrixForm) -> MatrixForm:
    """With rows that give the linear part the same optimum as the whole has."""
    answer = solve_conic(form)
    return form.with_rows(answer.cuts, answer.lower)


class _Written:
    """One design's criterion and required efficiencies, on the candidates of its place."""

    def __init__(self, place: Place, x: Any, units: Array, margin: float) -> None:
        compiled, columns = place.compiled, place.counts[place.candidates]
        check_entries(len(columns), compiled.criterion)
        self.place = place
        self.wholes = [compiled.criterion, *compiled.floors.values()]
        self.parts = [criterion.take(place.candidates) for criterion in self.wholes]
        self.definitions = definitions = Definitions(cp.multiply(units[columns], x[columns]))
        size = definitions.define_size(self.parts[0], margin - math.log(units[place.variance]))
        floors = [definitions.define_loss(floor, margin) <= floor.power for floor in self.parts[1:]]
        self.constraints = [size <= x[place.variance], *floors, *definitions.constraints]

    def tangents(self, x: Array) -> tuple[list[Tangent], list[Tangent]]:
        counts, duals = x[self.place.counts], partial(dual_values, self.definitions)
        own, *floors = (planes(*pair, duals, counts, counts) for pair in zip(self.wholes, self.parts, strict=True))
        return own, [plane for each in floors for plane in each]


def _inset(form: MatrixForm) -> MatrixForm:
    step = np.where(form.lower < form.upper, INSET, 0)
    lower, upper = form.lower * (1 + step * np.sign(form.lower)), form.upper * (1 - step * np.sign(form.upper))
    return replace(form, lower=lower, upper=upper)
