"""`solve` and `evaluate`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.accelerators import tuning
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
    """Find the best design for a problem.

    The search stops at `gap`, at `time_limit` or on Ctrl-C, and returns the best design so far with its bound. It holds
    BLAS to one thread while it runs.

    Args:
        problem: The `Problem`.
        integer: Whether runs are whole. They are by default, except under the method "cvxpy".
        method: "auto", or the plain model: "cvxpy" for fractions of runs, and "pyomo" for whole ones.
        gap: Stop when the efficiency bound reaches 1 - `gap`. The default is 1e-4 for whole runs and 1e-6 for
            fractions, and at least 1e-9 is used.
        time_limit: Seconds, set-up included. The search may use them all, and runs a little over if it has no design
            yet.
        seed: Without a time limit, it fixes the answer on a given machine.
        solver: The name of an installed cvxpy or Pyomo solver, for the plain model.
        progress: A function that is given a `Progress` about ten times a second.
        effort: Without a time limit, it scales the fixed amount of work that is done.

    Returns:
        A `Design`, checked against the constraints and scored again.

    Examples:
        >>> problem = bd.Problem(bd.grid(x=[-1, 0, 1]), "x + x**2", constraints=[bd.RunCount(6)])
        >>> design = bd.solve(problem)
        >>> design.counts.tolist(), design.status
        ([2, 2, 2], 'optimal')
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

        if options.stop.time_limit is None or problem.candidate_count <= tuning.WHOLE_MODEL:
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

    Args:
        problem: The `Problem` to judge the runs by.
        counts: The number of runs at each candidate.

    Returns:
        A `Design`. If the counts break constraints, its `status` is "infeasible" and `violations` names them.

    Examples:
        >>> problem = bd.Problem(bd.grid(x=[-1, 0, 1]), "x", constraints=[bd.RunCount(6)])
        >>> round(bd.evaluate(problem, [2, 2, 2]).efficiency_bound, 3)
        0.816
        >>> bd.evaluate(problem, [4, 0, 4]).violations
        ('runs',)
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
