"""Designs in whole runs: exchange finds them, and branching or the Pyomo model proves them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from budgetdoe.accelerators import tuning, work
from budgetdoe.accelerators.bounding import Root
from budgetdoe.accelerators.branching import Branching
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.errors import InputError, SolverFailed
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options
from budgetdoe.solving.relaxed import bound_relaxed
from budgetdoe.solving.schedule import search
from budgetdoe.stopping import WHOLE_GAP


def solve_whole(incumbent: Incumbent, options: Options, *, by_model: bool = False) -> Design:
    """With `by_model`, or a solver by name, the proof is left to the Pyomo model."""
    by_model = by_model or options.solver is not None
    search(incumbent, partial(_by_model if by_model else _prove, options), options, eager=by_model)
    if incumbent.counts is None:
        from budgetdoe.accelerators.outer import no_design

        raise no_design(incumbent, options.stop)
    options.reporter.report(incumbent.standing, final=True)
    return incumbent.design()


def improve_whole(incumbent: Incumbent, options: Options) -> None:
    """The search of `solve_whole` as a step of another. It stops on time, even if it has found nothing."""
    search(incumbent, partial(_prove, options), options, persist=False)


def bound_whole(incumbent: Incumbent, options: Options) -> None:
    """Give the incumbent the bound that `solve_whole` has before it branches."""
    root = Root(incumbent, options.stop.effort)
    root.start()
    with options.stop.catching_ctrl_c():
        for _ in root.finish(root.improve()):
            if options.stop.late or incumbent.closed:
                return
        if _needs_cones(root) and work.conic_program(incumbent.compiled.criterion) < tuning.ROOT_CONIC_WORK:
            _bound_by_cones(incumbent, options)


def _by_model(options: Options, root: Root) -> Iterator[float]:
    from budgetdoe.accelerators import outer

    yield from outer.prove(root.incumbent, root.guide, options.stop, options.solver)


def _prove(options: Options, root: Root) -> Iterator[float]:
    incumbent = root.incumbent
    proof = _by_model(options, root)
    # HiGHS is the better at finding a first feasible design.
    while incumbent.counts is None and (seconds := next(proof, None)) is not None:
        yield seconds
    if _can_branch(root):
        branching = Branching(incumbent, root).search()
        if incumbent.compiled.criterion.width <= tuning.FEW_PARAMETERS:
            yield from _for_a_while(branching, tuning.BRANCHING_FIRST)
            if not incumbent.closed:
                yield from _for_a_while(proof, tuning.MODEL_TURN)
        yield from branching
    elif root.tightest.has_many_rows or not root.tightest.is_large:  # tangents never add up for many parameters
        is_brief = options.stop.is_nested and options.stop.most_work <= tuning.LOADING_PYOMO
        yield work.Wait(math.inf if is_brief else tuning.MODEL_WAIT)
        if _needs_cones(root):
            seconds = work.conic_program(incumbent.compiled.criterion)
            yield work.Wait(seconds)
            _bound_by_cones(incumbent, options)
            yield seconds
        yield from proof


def _for_a_while(steps: Iterator[float], seconds: float) -> Iterator[float]:
    """The first steps, up to that much work. The rest can still be taken."""
    while seconds > 0 and (step := next(steps, None)) is not None:
        seconds -= step
        yield step


def _can_branch(root: Root) -> bool:
    """Whether the tightest relaxation is smooth, has all the constraints, and is small enough for a dense QP."""
    compiled = root.incumbent.compiled
    is_whole = not compiled.floors and (root.form.has_indicators or not compiled.problem.constraint_set.indicator_count)
    return compiled.criterion.smooth and is_whole and not root.tightest.is_large


def _needs_cones(root: Root) -> bool:
    """Whether the relaxations have left out a least efficiency, or the corners of the criterion."""
    compiled = root.incumbent.compiled
    is_loose = bool(compiled.floors) or not root.guide.can_be_exact
    return is_loose and not compiled.problem.constraint_set.indicator_count


def _bound_by_cones(incumbent: Incumbent, options: Options) -> None:
    remaining = options.stop.remaining
    if remaining is None or remaining > tuning.LOADING_CVXPY:
        relaxed = Incumbent(replace(incumbent.compiled, integer=False), WHOLE_GAP)
        with contextlib.suppress(SolverFailed, InputError):  # such as a custom criterion with no cvxpy form
            bound_relaxed(relaxed, options.nested(quiet=True))
        incumbent.prove(relaxed.bound)
