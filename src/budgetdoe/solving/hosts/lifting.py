"""A design's problem under other constraints or on other candidates, without declaring it again.

A schedule writes each count as a sum of the host's variables, one for each day or machine. Taking those variables as
the candidates turns the host's rows on them into ordinary constraints, which the exchange search can keep.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet, compile_constraints
from budgetdoe.problem.constraints import Constraint, Requirement
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.linear import Entries, Row, Runs, Subset
from budgetdoe.solving.hosts.host import Host, Part
from budgetdoe.solving.preparing import prepare

MOST_LIFTED = 200_000  # candidates


def variant(problem: Problem, added: Sequence[Constraint], owners: Array | None = None) -> Problem:
    """For the searches only: with `added` constraints, or with a candidate for each of `owners` and no caps."""
    own, changed = problem.constraint_set, copy.copy(problem)
    if owners is not None:
        regressors = replace(problem.regressors, gradient=problem.regressors.gradient[:, owners])
        changed.__dict__.update(rows=problem.rows[:, owners], regressors=regressors)
    constraints = [lambda runs: _requirements(own, owners), *added]
    runs = Runs(changed.candidate_count, lambda: problem.table)
    changed.__dict__.update(constraint_set=compile_constraints(constraints, runs))
    return changed


def lifted(host: Host) -> Host:
    """The same host, in which a count that is a sum of variables has given way to them. Its answers are the same."""
    form, parts = host.form, list(host.parts)
    for number, part in enumerate(parts):
        columns, owners = _summands(replace(host, parts=parts), part)
        if len(part.counts) < len(columns) <= MOST_LIFTED:
            own = part.compiled
            least = np.maximum(form.least[part.counts], own.polytope.least)
            form = form.changed_at(part.counts, least=least, most=np.minimum(form.most[part.counts], own.polytope.most))
            compiled = prepare(variant(own.problem, [], owners), integer=part.integer, limited=False, like=own)
            parts[number] = replace(part, compiled=compiled, counts=columns)
    return replace(host, form=form, parts=parts)


def _summands(host: Host, part: Part) -> tuple[Array, Array]:
    """The columns to take as candidates, and the position of the count that each adds to."""
    form = host.form
    free = (form.least >= 0) & (form.integer == part.integer)
    for other in host.parts:
        free[[*other.counts, *other.used, other.variance]] = False
    position = {column: place for place, column in enumerate(part.counts.tolist())}
    summands = {place: np.array([column]) for column, place in position.items()}
    equations = (form.lower == 0) & (form.upper == 0) & (np.diff(form.matrix.indptr) > 2)
    for columns, weights in _rows(form.matrix[equations]):
        terms = free[columns]
        if np.count_nonzero(~terms) == 1 and (weights[terms] == -weights[~terms]).all():
            place = position.pop(int(columns[~terms][0]), None)
            if place is not None:
                summands[place] = columns[terms]
                free[summands[place]] = False
    return np.concatenate(list(summands.values())), np.repeat(list(summands), list(map(len, summands.values())))


def _requirements(own: ConstraintSet, owners: Array | None) -> Iterator[Requirement]:
    """A constraint set as rows again."""
    index = np.arange(own.size) if owners is None else owners
    members = [Subset(places) for places, _ in _rows(own.indicators[:, index])]
    matrices = _rows(own.matrix[:, index]), _rows(own.indicator_matrix)
    for name, lower, upper, counted, switched in zip(own.names, own.lower, own.upper, *matrices, strict=True):
        indicators = tuple((members[number], weight) for number, weight in zip(*switched, strict=True))
        yield Row(Entries(*counted, len(index)), indicators, lower, upper, name)
    yield from (replace(floor, name=name) for name, floor in own.efficiencies.items())
    if owners is None:
        yield from (replace(bounds, name=name) for name, bounds in own.bounds.items())


def _rows(matrix: Any) -> list[tuple[Array, Array]]:
    """The columns and the values of each row's entries."""
    matrix = sparse.csr_array(matrix).sorted_indices()
    return [(matrix.indices[start:end], matrix.data[start:end]) for start, end in pairwise(matrix.indptr)]
