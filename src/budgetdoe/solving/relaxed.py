"""Relaxed designs: Newton steps, and the cvxpy model on a working set for whatever they leave open."""

from __future__ import annotations

import math

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.compiled.diagnosis import check_reachable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.repair import offer_relaxed
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options


def solve_relaxed(incumbent: Incumbent, options: Options) -> Design:
    duals = bound_relaxed(incumbent, options)
    options.reporter.report(incumbent.standing, final=True)
    return incumbent.design(duals)


def bound_relaxed(incumbent: Incumbent, options: Options) -> Array:
    """Bring the incumbent and its bound together, and return the rows' duals."""
    compiled = incumbent.compiled
    stop = options.stop
    direct = not compiled.floors and options.solver is None
    relaxation = Relaxation(compiled.criterion if direct else compiled.criterion.smoothed(), compiled.polytope)
    if not relaxation.start():
        raise compiled.infeasible()
    draft = Incumbent(compiled, incumbent.gap)  # so that watching cannot change the answer

    def standing() -> tuple[float, float]:
        draft.offer(relaxation.counts.copy())
        draft.prove(relaxation.bound)
        return draft.standing()

    allowed = math.inf if stop.time_limit else tuning.RELAXED_WORK * max(stop.effort, 1)
    longest_step = (stop.time_limit or allowed) / tuning.BARRIER_PATH
    spent = 0.0
    with stop.catching_ctrl_c():
        gap = incumbent.gap / 2 if direct else tuning.CONIC_START_GAP
        for seconds in relaxation.improve(gap, longest_step, may_screen=direct):
            options.reporter.report(standing)
            if stop.late or (spent := spent + seconds) > allowed:
                break
    has_specks = compiled.criterion.partial or relaxation.is_large or not compiled.criterion.smooth
    offer_relaxed(incumbent, relaxation.counts, sweep_specks=has_specks)
    if incumbent.counts is None:
        offer_relaxed(incumbent, relaxation.feasible, sweep_specks=False)
    incumbent.prove(relaxation.bound)
    if incumbent.counts is None:
        stop.raise_if_interrupted()
        check_reachable(compiled.criterion, compiled.polytope, relaxation.counts)
    elif stop.late or spent > allowed:
        return relaxation.shadow_prices
    elif options.solver is None:
        is_too_slow = work.conic_program(compiled.criterion) > tuning.CONIC_WORK * max(stop.effort, 1)
        if incumbent.closed or (direct and is_too_slow):
            return relaxation.shadow_prices
    from budgetdoe.solving.conic import solve_working_set

    guard = None if stop.time_limit else tuning.CONIC_GUARD * max(stop.effort, 1)
    return solve_working_set(incumbent, relaxation, options.nested(time_limit=guard))
