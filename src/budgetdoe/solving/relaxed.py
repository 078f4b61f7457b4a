"""Relaxed designs: Newton steps where the criterion is smooth, and the cvxpy model on a working set where not."""

from __future__ import annotations

import contextlib

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design
from budgetdoe.search.certify import snap
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation
from budgetdoe.search.polytope import top

WHOLE_MODEL = 300  # candidates up to which a working set saves nothing
ROUNDS = 40


def solve_relaxed(incumbent: Incumbent, *, plain: bool) -> Design:
    program = incumbent.program
    if not plain:
        return incumbent.design(bound_relaxed(incumbent))
    from budgetdoe.builders.conic import solve_whole
    from budgetdoe.builders.convex import Formulation

    model = Formulation(program.objective, program.polytope, list(program.floors.values()))
    return incumbent.design(solve_whole(model, incumbent))


def bound_relaxed(incumbent: Incumbent) -> Array:
    """Bring the incumbent and its bound together, and return the rows' duals."""
    program, settings = incumbent.program, incumbent.settings
    direct = program.objective.smooth and not program.floors
    relaxation = Relaxation(program.objective.smoothed(), program.polytope)
    if not relaxation.start():
        raise program.infeasible()
    interrupted = True
    with contextlib.suppress(KeyboardInterrupt):
        for _ in relaxation.improve(settings.gap / 2 if direct else 1e-3):
            if settings.progress:
                incumbent.offer(relaxation.counts.copy())
                incumbent.prove(relaxation.bound)
                incumbent.charge(0)
            if incumbent.late:
                break
        interrupted = False
    incumbent.offer(snap(program.polytope, relaxation.counts))
    incumbent.prove(relaxation.bound)
    if incumbent.closed or ((interrupted or incumbent.late) and incumbent.counts is not None):
        return relaxation.prices.duals
    return _by_cvxpy(incumbent, relaxation)


def _by_cvxpy(incumbent: Incumbent, relaxation: Relaxation) -> Array:
    """Solve the model on a few candidates, price the rest with its duals, add the best, and repeat."""
    from budgetdoe.builders import conic
    from budgetdoe.builders.convex import Formulation

    program, prices = incumbent.program, relaxation.prices
    size, batch = len(relaxation.counts), max(10 * program.objective.width, 100)
    index = np.union1d(relaxation.counts.nonzero()[0], top(prices.reduced, batch))
    with contextlib.suppress(KeyboardInterrupt):
        for _ in range(ROUNDS):
            index = np.arange(size) if size <= max(WHOLE_MODEL, 2 * len(index)) else index
            floors = [floor.take(index) for floor in program.floors.values()]
            model = Formulation(program.objective.take(index), program.polytope.take(index), floors)
            found = conic.solve_part(model, incumbent, index)
            prices = found or prices
            incumbent.charge(0)
            if incumbent.closed or len(index) == size or incumbent.late:
                break
            reduced = prices.reduced * program.polytope.most
            reduced[index] = -np.inf
            if found and incumbent.counts is not None and reduced.max() <= 0:
                break
            batch *= 1 if found else 4
            index = np.union1d(index, top(reduced, batch))
        if incumbent.counts is None:
            raise conic.failure(model, incumbent)
    if incumbent.counts is None:
        raise KeyboardInterrupt
    return prices.duals
