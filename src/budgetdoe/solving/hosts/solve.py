"""Solve a host: choose the ceilings on its objective, and say why when it has no answer."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from budgetdoe.accelerators import tuning
from budgetdoe.accelerators.outer import Approximation, whole_conflict
from budgetdoe.backends.highs import Limits
from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.mixed_integer import chosen_solver, solve_checked
from budgetdoe.backends.threads import one_thread
from budgetdoe.backends.units import variable_units
from budgetdoe.compiled import diagnosis
from budgetdoe.errors import BudgetDoeError, Infeasible, InputError, NotEstimable, SolverFailed
from budgetdoe.inputs import abridged
from budgetdoe.solving.hosts.host import Host, Standing
from budgetdoe.solving.hosts.lifting import lifted
from budgetdoe.solving.hosts.projection import project
from budgetdoe.solving.hosts.search import StageSearch
from budgetdoe.solving.hosts.stage import Stage, Unlimited, least_objective, with_own_rules
from budgetdoe.solving.options import Options
from budgetdoe.solving.preparing import prepare
from budgetdoe.stopping import StopRule

LARGEST_ALLOWANCE = 1e14  # in runs of the dearest candidate


@one_thread()
def solve_host(host: Host, options: Options) -> Standing:
    """The best answer found, and its bound. Raises the reason if there is none."""
    if (host.form.costs[host.variances] < 0).any():
        raise InputError(
            "the objective rewards a large variance, but a variance can only be made small. Change its sign."
        )
    if not host.form.integer.any() and options.stop.time_limit is None:
        options = options.nested(time_limit=tuning.HOST_GUARD * max(options.stop.effort, 1))
    standing = Standing(host, options.stop.gap)
    with options.stop.catching_ctrl_c():
        _search(standing, options)
    if standing.x is None:
        options.stop.raise_if_interrupted()
        raise _no_answer(host, standing.bound, options.stop)
    standing.bound = min(standing.bound, standing.objective)
    options.reporter.report(standing.progress, final=True)
    return standing


def linear_relaxation(host: Host, options: Options) -> MatrixForm:
    """The host with tangents in place of the criteria, taken around the best answer that a solve finds."""
    standing = solve_host(host, options)
    assert standing.x is not None
    try:
        stage = Stage(host, math.inf, None)
    except Unlimited:
        stage = Stage(host, standing.objective + abs(standing.objective), None)
    approximation = Approximation(stage.form, stage.places, None)
    x, stop = standing.x, StopRule(options.stop.gap)
    while not stop.spent and sum(approximation.learn(n, x[part.counts]) for n, part in enumerate(host.parts)):
        answer, seconds = approximation.solve(stop.gap, stop, start=standing.x, feasible=True)
        x = x if answer.values is None else answer.values
        stop.charge(seconds)
    return approximation.master.form


def _search(standing: Standing, options: Options) -> None:
    """If only the objective limits the runs, search below higher and higher ceilings until one has an answer."""
    host = lifted(standing.host)
    solver = chosen_solver(host.form, options.solver if host.form.integer.any() or host.form.curves else None)
    linear = with_own_rules(host, host.form).relaxed()
    needs_floor = host.parts and not host.minimises_one_variance  # from which the runs' cost is measured
    floor = least_objective(linear, solver) if needs_floor else -math.inf
    try:
        _search_below(host, math.inf, floor, standing, options, solver)
    except Unlimited:
        costs = np.abs(host.spending * variable_units(linear))[host.spending != 0]
        if not len(costs) or floor == -math.inf:
            raise
        allowance = costs.min()
        while standing.x is None and not options.stop.late:
            if allowance > LARGEST_ALLOWANCE * costs.max():
                raise SolverFailed(
                    f"no answer was found, even at the cost of {LARGEST_ALLOWANCE:.0e} of the dearest runs. "
                    "Loosen the model's constraints, such as a limit on a variance."
                ) from None
            if options.stop.work >= tuning.HOST_GRACE * options.stop.most_work:
                return
            _search_below(host, floor + allowance, floor, standing, options, solver)
            allowance *= tuning.CEILING_GROWTH


def _search_below(
    host: Host, ceiling: float, floor: float, standing: Standing, options: Options, solver: str | None
) -> None:
    while True:
        try:
            search = StageSearch(Stage(host, ceiling, solver), standing, options)
        except (Infeasible, NotEstimable):
            standing.prove(ceiling if standing.x is None else -math.inf)
            return
        search.start()
        if (
            search.over
            or not standing.objective - floor < (ceiling - floor) / tuning.CEILING_SHRINKAGE
            or not host.parts
        ):
            break
        ceiling = standing.objective + standing.gap * (standing.objective - floor)
    search.finish()


def _no_answer(host: Host, bound: float, stop: StopRule) -> BudgetDoeError:
    """A conflict among one design's constraints and the rows of the host that hold its counts, if there is one."""
    for part in host.parts:
        problem = project(host.form, part).problem(part)
        try:
            compiled = prepare(problem, integer=part.integer, limited=False, like=part.compiled)
        except (Infeasible, NotEstimable) as error:
            return error
        if diagnosis.is_empty(problem.constraint_set, integer=part.integer):
            return compiled.infeasible()
        if part.integer and (conflict := whole_conflict(problem.constraint_set, stop)):
            return conflict
    if bound == -math.inf and not stop.late and (host.form.cones or host.form.curves):
        return SolverFailed("no answer was found, and the objective may be unbounded. Limit the model's variables.")
    if bound < math.inf:
        return diagnosis.nothing_found(proved=False) if host.parts else SolverFailed(_NOTHING_FOUND)
    form = host.form
    limits_variance = form.matrix[:, host.variances].nnz or (form.most[host.variances] < math.inf).any()
    if not (limits_variance or form.cones or form.curves or any(part.compiled.floors for part in host.parts)):
        rules = replace(with_own_rules(host, form), costs=0 * form.costs)
        if host.parts and solve_checked(rules, Limits(seconds=tuning.HOST_GUARD / 4)).values is not None:
            return diagnosis.nothing_found(proved=True)
    names = [*dict.fromkeys([*form.names, *(curve.name for curve in form.curves)]), "the variables' bounds"]
    names += ["the extra nonlinear constraints"] * bool(form.cones) + ["the designs' own constraints"] * bool(
        host.parts
    )
    return Infeasible(f"no answer of the model meets these together: {abridged(names, 12)}. Loosen one of them.")


_NOTHING_FOUND = "the search stopped before it found an answer. Give a longer time_limit, or loosen the constraints."
