"""`solve` and `evaluate`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe import builders
from budgetdoe.errors import Infeasible, InputError, NotEstimable, SolverFailed
from budgetdoe.inputs import as_counts, check_order, unknown
from budgetdoe.problem.constraints import RunCount
from budgetdoe.problem.declaration import Problem, as_problem
from budgetdoe.problem.design import Design
from budgetdoe.search.certify import describe
from budgetdoe.search.diagnosis import check_estimable
from budgetdoe.search.incumbent import RELAXED_GAP, WHOLE_GAP, Incumbent, Progress, Settings, gap_or_default
from budgetdoe.search.polytope import make_polytope
from budgetdoe.search.program import prepare
from budgetdoe.search.threads import one_thread
from budgetdoe.solving.relaxed import bound_relaxed
from budgetdoe.solving.whole import solve_whole

METHODS = ("auto", "cvxpy", "pyomo")


@one_thread()
def solve(
    problem: Problem,
    *,
    integer: bool = True,
    method: str = "auto",
    gap: float | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    solver: str | None = None,
    progress: Callable[[Progress], object] | None = None,
    effort: float = 1.0,
) -> Design:
    """The best design found, in whole runs or, with `integer=False`, in fractions of runs.

    The search stops when the efficiency bound reaches 1 - `gap`, at `time_limit` seconds, or on Ctrl-C. Without a
    time limit it does a fixed amount of work, times `effort`, so that `seed` fixes the answer. `method` "cvxpy" or
    "pyomo" solves the plain model, on `solver` if one is named. `progress` is called about ten times a second.
    """
    settings = Settings(gap_or_default(gap, integer=integer), time_limit, seed, solver, progress, effort)
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if method == ("cvxpy" if integer else "pyomo"):
        raise InputError(
            "the cvxpy model gives relaxed designs (integer=False), and the Pyomo model whole runs (integer=True). "
            "Change one of `method` and `integer`."
        )
    if hasattr(as_problem(problem).candidates, "listed"):
        from budgetdoe.solving.generation import solve_region

        on_a_list = partial(solve, integer=integer, method=method, gap=gap, solver=solver)
        on_a_list = partial(on_a_list, time_limit=time_limit, seed=seed, effort=effort)
        return solve_region(problem, on_a_list, settings, integer=integer)
    if method == "auto" and solver is None:
        incumbent = Incumbent(prepare(problem, integer=integer), settings)
        return solve_whole(incumbent) if integer else incumbent.design(bound_relaxed(incumbent))
    if integer:
        return builders.pyomo_model(problem).solve_with(settings)
    return builders.cvxpy_model(problem).solve_with(settings)


def evaluate(problem: Problem, counts: ArrayLike) -> Design:
    """Score any design: its value, the constraints it breaks, and a bound on its efficiency.

    The bound compares it with the best relaxed design. If the problem has no limit on the runs, that is the best
    with as many runs.
    """
    size = as_problem(problem).rules.size
    check_order(counts, problem.candidates, "counts")
    counts = np.array(as_counts(counts, size, "counts"))
    check_estimable(problem, counts)
    integer, as_many = not (counts % 1).any(), RunCount(at_most=counts.sum())
    compared, scope, bound = problem, Design.scope, -math.inf
    if make_polytope(problem.rules, integer=False).most.max() == math.inf:
        compared = replace(problem, constraints=[*problem.constraints, as_many])
        scope = "all designs of as many runs on the listed candidates"
    try:
        program = prepare(compared, integer=integer and bool(len(problem.rules.groups)))
    except (Infeasible, NotEstimable):  # no design meets the constraints, this one included; it is scored all the same
        program = prepare(replace(problem, constraints=[as_many]), integer=False)
    else:
        relaxed = Incumbent(replace(program, integer=False), Settings(RELAXED_GAP))
        with contextlib.suppress(Infeasible, NotEstimable, SolverFailed):
            bound_relaxed(relaxed)
        bound = relaxed.bound
    design = describe(replace(program, problem=problem, integer=integer), counts, bound, WHOLE_GAP)
    return replace(design, scope=scope)
