"""`solve` and `evaluate`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.accelerators import work
from budgetdoe.backends.threads import one_thread
from budgetdoe.compiled.certify import describe
from budgetdoe.compiled.diagnosis import check_estimable
from budgetdoe.compiled.incumbent import Incumbent
from budgetdoe.compiled.polytope import make_polytope
from budgetdoe.errors import Infeasible, InputError, NotEstimable, SolverFailed
from budgetdoe.inputs import MAX_WHOLE_RUNS, as_counts, check_order, unknown
from budgetdoe.problem.constraints import RunCount
from budgetdoe.problem.declaration import Problem, as_problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.options import Options, Progress
from budgetdoe.solving.preparing import prepare
from budgetdoe.solving.relaxed import bound_relaxed, solve_relaxed
from budgetdoe.solving.whole import bound_whole, solve_whole
from budgetdoe.stopping import RELAXED_GAP, WHOLE_GAP, StopRule, gap_or_default

METHODS = ("auto", "cvxpy", "pyomo")


@one_thread()
def solve(
    problem: Problem,
    *,
    integer: bool | None = None,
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
    "pyomo" solves the plain model, on `solver` if one is named; "cvxpy" implies fractions of runs. `progress` is called
    about ten times a second.
    """
    integer = method != "cvxpy" if integer is None else integer
    options = Options.checked(gap_or_default(gap, integer=integer), time_limit, seed, solver, progress, effort)
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if method == ("cvxpy" if integer else "pyomo"):
        raise InputError(
            "the cvxpy model gives relaxed designs (integer=False), and the Pyomo model whole runs (integer=True). "
            "Change one of `method` and `integer`."
        )
    if solver is not None:
        _check_solver(solver, integer=integer)
    if hasattr(as_problem(problem).candidates, "listed"):
        from budgetdoe.solving.regions import solve_region

        return solve_region(problem, partial(_solve_listed, method=method), options, integer=integer)
    return _solve_listed(problem, options, integer=integer, method=method)


def _solve_listed(problem: Problem, options: Options, *, integer: bool, method: str) -> Design:
    incumbent = Incumbent(prepare(problem, integer=integer, stop=options.stop), options.stop.gap)
    if integer:
        return solve_whole(incumbent, options, by_model=method == "pyomo")
    if method == "cvxpy":
        from budgetdoe.solving.conic import solve_whole_model

        if options.stop.time_limit is None or problem.candidate_count <= work.WHOLE_MODEL:
            return incumbent.design(solve_whole_model(incumbent, options))
        # cvxpy cannot be stopped while it builds a large model, so that is solved a working set at a time.
        options = replace(options, solver=options.solver or "CLARABEL")
    return solve_relaxed(incumbent, options)


def _check_solver(name: str, *, integer: bool) -> None:
    if not integer:
        from budgetdoe.backends.cvxpy_calls import installed_solver

        installed_solver(name)
    elif name != "highs":
        from budgetdoe.backends.pyomo_solvers import pyomo_solver

        pyomo_solver(name)


@one_thread()
def evaluate(problem: Problem, counts: ArrayLike) -> Design:
    """Score any design: its value, the constraints it breaks, and a bound on its efficiency.

    Whole runs are compared with the best design in whole runs, by the relaxations that `solve` starts from, and
    fractions with the best relaxed design. If the problem has no limit on the runs, that is the best with as many.
    """
    size = as_problem(problem).candidate_count
    check_order(counts, problem.candidates, "counts")
    counts = np.array(as_counts(counts, size, "counts"))
    check_estimable(problem, counts)
    integer = not (counts % 1).any()
    as_many = RunCount(at_most=counts.sum())
    compared = problem
    scope = Design.scope
    most = make_polytope(problem.constraint_set, integer=False).most.max()
    if most == math.inf:
        compared = replace(problem, constraints=[*problem.constraints, as_many])
        scope = "all designs of as many runs on the listed candidates"
    can_be_whole = not problem.constraint_set.broken(counts) or bool(problem.constraint_set.indicator_count)
    is_countable = (counts.sum() if most == math.inf else most) < MAX_WHOLE_RUNS / 2
    try:
        best = Incumbent(prepare(compared, integer=integer and can_be_whole and is_countable), RELAXED_GAP)
    except (Infeasible, NotEstimable):  # no design meets the constraints, this one included; it is scored all the same
        best = Incumbent(prepare(replace(problem, constraints=[as_many]), integer=False), RELAXED_GAP)
    else:
        with contextlib.suppress(Infeasible, NotEstimable, SolverFailed):
            (bound_whole if best.compiled.integer else bound_relaxed)(best, Options(StopRule(RELAXED_GAP)))
    design = describe(replace(best.compiled, problem=problem, integer=integer), counts, best.bound, WHOLE_GAP)
    return replace(design, scope=scope)
