"""Designs in whole runs: exchange finds them, and branching or the Pyomo model proves them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from budgetdoe.accelerators.branching import Branching
from budgetdoe.accelerators.newton import Relaxation
from budgetdoe.accelerators.work import Wait
from budgetdoe.compiled.diagnosis import nothing_found
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.errors import InputError, SolverFailed
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options
from budgetdoe.solving.relaxed import bound_relaxed
from budgetdoe.solving.schedule import search
from budgetdoe.stopping import WHOLE_GAP


def solve_whole(incumbent: Incumbent, options: Options, *, by_model: bool = False, persist: bool = True) -> Design:
    """With `by_model`, or a solver by name, the proof is left to the Pyomo model.

    Unless asked to `persist`, a search that has found nothing stops on time, and spends none on the reason.
    """
    by_model = by_model or options.solver is not None
    search(incumbent, partial(_by_model if by_model else _prove, options), options, eager=by_model, persist=persist)
    if incumbent.counts is None and not persist:
        raise nothing_found(proved=False)
    if incumbent.counts is None:
        from budgetdoe.accelerators.outer import no_design

        raise no_design(incumbent, options.stop)
    options.reporter.report(incumbent.standing, final=True)
    return incumbent.design()


def _by_model(options: Options, incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
    from budgetdoe.accelerators import outer

    return outer.prove(incumbent, relaxation, options.stop, options.solver)


def _prove(options: Options, incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
    compiled = incumbent.compiled
    conic = bool(compiled.floors) or not compiled.criterion.smooth
    # HiGHS is the better at indicators, and at finding a first feasible design.
    if not conic and not len(compiled.problem.constraint_set.indicators) and incumbent.counts is not None:
        yield from Branching(incumbent, relaxation).search()
        return
    yield Wait(0.02 * (incumbent.counts is not None))
    if conic and not len(compiled.problem.constraint_set.indicators):
        yield from _conic_bound(incumbent, options)
    yield from _by_model(options, incumbent, relaxation)


def _conic_bound(incumbent: Incumbent, options: Options) -> Iterator[float]:
    """Newton's bound is that of a smooth stand-in with no floors. The cvxpy model gives the true relaxation's."""
    work = 0.03 + 2e-8 * incumbent.compiled.criterion.width**5 * len(list(incumbent.compiled.criterion.singles()))
    yield Wait(work * (incumbent.counts is not None))
    remaining = options.stop.remaining
    if remaining is None or remaining > 1:  # loading cvxpy takes half a second
        relaxed = Incumbent(replace(incumbent.compiled, integer=False), WHOLE_GAP)
        with contextlib.suppress(SolverFailed, InputError):  # such as a custom criterion with no cvxpy form
            bound_relaxed(relaxed, options.nested(quiet=True))
        incumbent.prove(relaxed.bound)
    yield work
