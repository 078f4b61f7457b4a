"""Designs in whole runs: exchange finds them, and branching or the Pyomo model proves them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from budgetdoe.errors import InputError, SolverFailed
from budgetdoe.problem.design import Design
from budgetdoe.search.branching import Branching
from budgetdoe.search.incumbent import Incumbent
from budgetdoe.search.newton import Relaxation
from budgetdoe.search.schedule import Wait, search
from budgetdoe.solving.relaxed import bound_relaxed


def solve_whole(incumbent: Incumbent) -> Design:
    search(incumbent, _prove)
    if incumbent.counts is None:
        from budgetdoe.builders.plumbing.outer import no_design

        raise no_design(incumbent, [])
    return incumbent.design()


def _prove(incumbent: Incumbent, relaxation: Relaxation) -> Iterator[float]:
    program = incumbent.program
    conic = bool(program.floors) or not program.objective.smooth
    # HiGHS is the better at indicators, and at finding a first feasible design.
    if not conic and not len(program.problem.rules.groups) and incumbent.counts is not None:
        yield from Branching(incumbent, relaxation).search()
        return
    yield Wait(0.02 * (incumbent.counts is not None))
    if conic and not len(program.problem.rules.groups):
        yield from _conic_bound(incumbent)
    from budgetdoe.builders.plumbing import outer

    yield from outer.prove(incumbent, relaxation)


def _conic_bound(incumbent: Incumbent) -> Iterator[float]:
    """Newton's bound is that of a smooth stand-in with no floors. The cvxpy model gives the true relaxation's."""
    work = 0.03 + 2e-8 * incumbent.program.objective.width**5 * len(list(incumbent.program.objective.terms()))
    yield Wait(work * (incumbent.counts is not None))
    remaining = incumbent.settings.remaining
    if remaining is None or remaining > 1:  # loading cvxpy takes half a second
        settings = replace(incumbent.settings, gap=1e-4, progress=None)
        relaxed = Incumbent(replace(incumbent.program, integer=False), settings)
        with contextlib.suppress(SolverFailed, InputError):  # such as a custom criterion with no cvxpy form
            bound_relaxed(relaxed)
        incumbent.prove(relaxed.bound)
    yield work
