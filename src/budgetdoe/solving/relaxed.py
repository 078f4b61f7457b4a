"""Relaxed designs: Newton steps where the criterion is smooth, and the cvxpy model on a working set where not."""

from __future__ import annotations

from functools import partial

import numpy as np

from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.compiled.diagnosis import check_reachable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import top
from budgetdoe.compiled.repair import offer_relaxed
from budgetdoe.criteria.largest_variance import LargestVariance
from budgetdoe.criteria.single import SingleCriterion
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options

WHOLE_MODEL = 300  # candidates up to which a working set saves nothing
ROUNDS = 40
GUARD = 20.0  # seconds without a time limit; a semidefinite program in many parameters can take hours


def solve_relaxed(incumbent: Incumbent, options: Options) -> Design:
    duals = bound_relaxed(incumbent, options)
    options.reporter.report(incumbent.standing, final=True)
    return incumbent.design(duals)


def bound_relaxed(incumbent: Incumbent, options: Options) -> Array:
    """Bring the incumbent and its bound together, and return the rows' duals."""
    compiled, stop = incumbent.compiled, options.stop
    direct = compiled.criterion.smooth and not compiled.floors
    relaxation = Relaxation(compiled.criterion.smoothed(), compiled.polytope)
    if not relaxation.start():
        raise compiled.infeasible()
    draft = Incumbent(compiled, incumbent.gap)  # so that watching cannot change the answer

    def standing() -> tuple[float, float]:
        draft.offer(relaxation.counts.copy())
        draft.prove(relaxation.bound)
        return draft.standing()

    with stop.catching_ctrl_c():
        for _ in relaxation.improve(incumbent.gap / 2 if direct else 1e-3):
            options.reporter.report(standing)
            if stop.late:
                break
    offer_relaxed(incumbent, relaxation.counts, sweep_specks=compiled.criterion.partial)
    incumbent.prove(relaxation.bound)
    if incumbent.counts is None:
        stop.raise_if_interrupted()
        check_reachable(compiled.criterion, compiled.polytope, relaxation.counts)
    if incumbent.closed or (stop.late and incumbent.counts is not None):
        return relaxation.prices.duals
    guard = None if stop.time_limit else GUARD * max(stop.effort, 1)
    return _by_cvxpy(incumbent, relaxation, options.nested(time_limit=guard))


def _watching(watched: dict[int, Array], counts: Array, batch: int, single: SingleCriterion) -> SingleCriterion:
    """G over only the points that have been among the worst, for these counts or earlier ones."""
    if not isinstance(single, LargestVariance) or len(single.points) <= WHOLE_MODEL:
        return single
    worst = single.replaced(pad=1e-6).worst(counts, batch)
    watched[id(single)] = np.union1d(watched.get(id(single), worst), worst)
    return single.replaced(points=single.points[watched[id(single)]])


def _by_cvxpy(incumbent: Incumbent, relaxation: Relaxation, options: Options) -> Array:
    """Solve the model on a few candidates, price the rest with its duals, add the best, and repeat."""
    from budgetdoe.builders.convex import Formulation
    from budgetdoe.builders.plumbing import conic

    compiled, prices = incumbent.compiled, relaxation.prices
    size, batch = len(relaxation.counts), max(10 * compiled.criterion.width, 100)
    index = np.union1d(relaxation.counts.nonzero()[0], top(prices.reduced, batch))
    watched: dict[int, Array] = {}  # for G, the prediction points that have been among the worst
    latest: Array = relaxation.counts
    stalls = 0
    with options.stop.catching_ctrl_c():
        for _ in range(ROUNDS):
            index = np.arange(size) if size <= max(WHOLE_MODEL, 2 * len(index)) else index
            criterion = compiled.criterion.changed(partial(_watching, watched, latest, batch)).take(index)
            floors = [floor.take(index) for floor in compiled.floors.values()]
            model = Formulation(criterion, compiled.polytope.take(index), floors)
            before, found = incumbent.loss - incumbent.bound, conic.solve_part(model, incumbent, index, options)
            options.reporter.report(incumbent.standing)
            stalls = stalls + 1 if not incumbent.loss - incumbent.bound < 0.99 * before else 0
            if found:
                prices, latest = found, np.bincount(index, model.counts.value.clip(0), size)
            else:
                batch *= 4
            if incumbent.closed or options.stop.late or stalls > 4 or (len(index) == size and not watched):
                break
            reduced = prices.reduced * compiled.polytope.most
            reduced[index] = -np.inf
            index = np.union1d(index, top(reduced, batch))
        if incumbent.counts is None:
            raise conic.failure(model, incumbent)
    if incumbent.counts is None:
        raise KeyboardInterrupt
    return prices.duals
