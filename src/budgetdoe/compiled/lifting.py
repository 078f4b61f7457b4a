"""A problem with its indicators as further candidates, whose relaxation knows what opening one costs and buys.

A random block or plot effect matters only if its block is used, so its prior can count as information that the
block's indicator buys. A plain relaxation spreads a few runs over every block on offer and gets all those priors for
nothing. Here a share of a block buys that share of its prior. For whole runs the two are the same problem.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from budgetdoe.compiled.polytope import Polytope, capacities, row_limits, with_main_row
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.compiled.vertices import best_vertex
from budgetdoe.criteria.single import CompiledCriterion, SingleCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.matrices import dense, joined


def block_effects(compiled: CompiledProblem) -> tuple[Array, Array]:
    """The parameters that are random effects of some of the candidates alone, and a mask of those candidates."""
    problem = compiled.problem
    known: Array = np.asarray(problem.known.any(axis=0))
    alone = known[known.sum(axis=1) == 1].sum(axis=0) == 1  # it has a prior of its own
    alone &= known.sum(axis=0) == 1  # and no completed run bears on it
    effects = np.flatnonzero(alone & (np.arange(len(alone)) >= len(problem.parameters)))
    members: Array = np.asarray(problem.rows[..., effects].any(axis=(0, 2))).T
    partial = members.any(axis=1) & (2 * members.sum(axis=1) <= members.shape[1])
    return effects[partial], members[partial]


def lifted(compiled: CompiledProblem, criterion: CompiledCriterion) -> tuple[CompiledCriterion, Polytope]:
    """`criterion` and the polytope over the candidates, then the indicators, then any blocks that have none."""
    constraint_set = compiled.problem.constraint_set
    effects, members = block_effects(compiled)
    masks = dense(constraint_set.indicators)
    numbers = {mask.tobytes(): number for number, mask in enumerate(masks)}
    further = {mask.tobytes(): mask for mask in members if mask.tobytes() not in numbers}
    numbers |= {key: len(masks) + number for number, key in enumerate(further)}
    masks = np.vstack([masks, *further.values()])
    weights = np.pad(dense(constraint_set.indicator_matrix), ((0, 0), (0, len(further))))
    # One effect for each indicator: a second on the same candidates keeps its prior.
    buyers, first = np.unique([numbers[mask.tobytes()] for mask in members], return_index=True)

    plain = compiled.polytope
    capacity = capacities(replace(constraint_set, indicators=masks, indicator_matrix=weights), plain.most)
    identity = np.eye(len(masks))
    matrix = joined([[constraint_set.matrix, weights], [1.0 * masks, -identity], [1.0 * masks, -identity * capacity]])
    lower, upper = row_limits(constraint_set, integer=True)
    polytope = Polytope(
        matrix,
        np.concatenate([lower, np.zeros(len(masks)), np.full(len(masks), -np.inf)]),
        np.concatenate([upper, np.full(len(masks), np.inf), np.zeros(len(masks))]),
        np.append(plain.least, masks @ plain.least > 0),
        np.append(plain.most, capacity > 0),
    )
    return criterion.changed(
        lambda single: _buying(single, len(masks), buyers.astype(int), effects[first])
    ), with_main_row(polytope)


def with_total(criterion: CompiledCriterion, polytope: Polytope, candidates: int) -> tuple[CompiledCriterion, Polytope]:
    """With a last column for the number of runs. That is whole too, and bounds the rank, so it pays to branch on."""
    runs = 1.0 * (np.arange(len(polytope.most)) < candidates)
    vertex = best_vertex(polytope, runs)
    most = np.floor(vertex.prices.ceiling + 1e-6) if vertex else 0.0
    blank = np.zeros((len(polytope.lower), 1))
    totalled = Polytope(
        joined([[polytope.matrix, blank], [runs[None], -np.ones((1, 1))]]),
        np.append(polytope.lower, 0),
        np.append(polytope.upper, 0),
        np.append(polytope.least, 0),
        np.append(polytope.most, most),
        polytope.main,
    )
    return criterion.take(np.append(np.arange(len(runs)), -1)), totalled


def _buying(single: SingleCriterion, indicators: int, buyers: Array, effects: Array) -> SingleCriterion:
    """With a row for each indicator, which for `buyers` is the prior of their `effects`."""
    known = single.frame.known @ single.whitening
    priors = (single.frame.known[:, effects] != 0).argmax(axis=0) if len(effects) else effects
    rows = np.pad(single.white(np.arange(len(single.rows))), ((0, indicators), (0, 0), (0, 0)))
    rows[len(single.rows) + buyers, 0] = known[priors]
    rest = np.delete(known, priors, axis=0)
    return single.replaced(rows=rows, whitened=True, base=rest.T @ rest, anchored=single.anchored and not len(effects))
