"""Relaxed designs: Newton steps where the criterion is smooth, and the cvxpy model on a working set where not."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial

import numpy as np

from budgetdoe.inputs import Array
from budgetdoe.search.diagnosis import check_reachable
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation
from budgetdoe.search.polytope import top
from budgetdoe.search.sizes import LargestVariance
from budgetdoe.search.terms import Term

WHOLE_MODEL = 300  # candidates up to which a working set saves nothing
ROUNDS = 40
GUARD = 20.0  # seconds without a time limit; a semidefinite program in many parameters can take hours


def bound_relaxed(incumbent: Incumbent) -> Array:
    """Bring the incumbent and its bound together, and return the rows' duals."""
    program, settings = incumbent.program, incumbent.settings
    direct = program.objective.smooth and not program.floors
    relaxation = Relaxation(program.objective.smoothed(), program.polytope)
    if not relaxation.start():
        raise program.infeasible()
    draft, interrupted = Incumbent(program, settings), True
    with contextlib.suppress(KeyboardInterrupt):
        for _ in relaxation.improve(settings.gap / 2 if direct else 1e-3):
            if settings.progress:  # a draft, so that watching cannot change the answer
                draft.offer(relaxation.counts.copy())
                draft.prove(relaxation.bound)
                draft.charge(0)
            if incumbent.late:
                break
        interrupted = False
    incumbent.offer_relaxed(relaxation.counts, dusty=program.objective.partial)
    incumbent.prove(relaxation.bound)
    if incumbent.counts is None:
        check_reachable(program.objective, program.polytope, relaxation.counts)
    if incumbent.closed or ((interrupted or incumbent.late) and incumbent.counts is not None):
        return relaxation.prices.duals
    if settings.time_limit is None:
        incumbent.settings = replace(settings, time_limit=settings.elapsed + GUARD * max(settings.effort, 1))
    try:
        return _by_cvxpy(incumbent, relaxation)
    finally:
        incumbent.settings = settings


def _watching(watched: dict[int, Array], counts: Array, batch: int, term: Term) -> Term:
    """G over only the points that have been among the worst, for these counts or earlier ones."""
    if not isinstance(term, LargestVariance) or len(term.points) <= WHOLE_MODEL:
        return term
    worst = term.replaced(pad=1e-6).worst(counts, batch)
    watched[id(term)] = np.union1d(watched.get(id(term), worst), worst)
    return term.replaced(points=term.points[watched[id(term)]])


def _by_cvxpy(incumbent: Incumbent, relaxation: Relaxation) -> Array:
    """Solve the model on a few candidates, price the rest with its duals, add the best, and repeat."""
    from budgetdoe.builders.convex import Formulation
    from budgetdoe.builders.plumbing import conic

    program, prices = incumbent.program, relaxation.prices
    size, batch = len(relaxation.counts), max(10 * program.objective.width, 100)
    index = np.union1d(relaxation.counts.nonzero()[0], top(prices.reduced, batch))
    watched: dict[int, Array] = {}  # for G, the prediction points that have been among the worst
    latest: Array = relaxation.counts
    stalls = 0
    with contextlib.suppress(KeyboardInterrupt):
        for _ in range(ROUNDS):
            index = np.arange(size) if size <= max(WHOLE_MODEL, 2 * len(index)) else index
            objective = program.objective.changed(partial(_watching, watched, latest, batch)).take(index)
            floors = [floor.take(index) for floor in program.floors.values()]
            model = Formulation(objective, program.polytope.take(index), floors)
            before, found = incumbent.loss - incumbent.bound, conic.solve_part(model, incumbent, index)
            incumbent.charge(0)
            stalls = stalls + 1 if not incumbent.loss - incumbent.bound < 0.99 * before else 0
            if found:
                prices, latest = found, np.bincount(index, model.counts.value.clip(0), size)
            else:
                batch *= 4
            if incumbent.closed or incumbent.late or stalls > 4 or (len(index) == size and not watched):
                break
            reduced = prices.reduced * program.polytope.most
            reduced[index] = -np.inf
            index = np.union1d(index, top(reduced, batch))
        if incumbent.counts is None:
            raise conic.failure(model, incumbent)
    if incumbent.counts is None:
        raise KeyboardInterrupt
    return prices.duals
