"""Relaxed designs: Newton steps where the criterion is smooth, and the cvxpy model on a working set where not."""

from __future__ import annotations

from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.compiled.diagnosis import check_reachable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.repair import offer_relaxed
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options

GUARD = 20.0  # seconds without a time limit; a semidefinite program in many parameters can take hours


def solve_relaxed(incumbent: Incumbent, options: Options) -> Design:
    duals = bound_relaxed(incumbent, options)
    options.reporter.report(incumbent.standing, final=True)
    return incumbent.design(duals)


def bound_relaxed(incumbent: Incumbent, options: Options) -> Array:
    """Bring the incumbent and its bound together, and return the rows' duals."""
    compiled, stop = incumbent.compiled, options.stop
    direct = compiled.criterion.smooth and not compiled.floors and options.solver is None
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
    if (incumbent.closed and options.solver is None) or (stop.late and incumbent.counts is not None):
        return relaxation.prices.duals
    from budgetdoe.solving.conic import solve_working_set

    guard = None if stop.time_limit else GUARD * max(stop.effort, 1)
    return solve_working_set(incumbent, relaxation, options.nested(time_limit=guard))
