"""One call to HiGHS, and what it claims."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import highspy
import numpy as np

from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.threads import apart
from budgetdoe.errors import SolverFailed
from budgetdoe.inputs import Array

OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-8,  # the default overspends budgets, and 1e-9 cuts off optima
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "infinite_bound": math.inf,
    "mip_heuristic_run_feasibility_jump": False,  # a fixed cost that dwarfs a small solve
}
NO_HEURISTICS = {
    "mip_heuristic_effort": 0.0,
    **{f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost")},
}
RESIDUAL = 1e-8  # the largest reduced cost that may point toward an infinite bound


class Limits(NamedTuple):
    """On one solve. Without `heuristics`, HiGHS spends its time on the bound, which suits a good start."""

    gap: float = 0.0
    seconds: float = math.inf
    nodes: int | None = None
    heuristics: bool = True
    checks: float = math.inf  # of its limits, which HiGHS makes at each node and each round of cuts


class Answer(NamedTuple):
    """What a solver claims. `bound` is the least objective that it did not rule out."""

    values: Array | None
    bound: float = -math.inf
    infeasible: bool = False
    unbounded: bool = False
    pivots: int = 0  # simplex iterations, a measure of work that does not depend on the clock
    checks: int = 0  # another
    seconds: float = 0.0  # in their place, from a solver that reports none
    duals: Array | None = None  # of the rows of a linear program: positive at a lower limit


def run_highs(form: MatrixForm, start: Array, limits: Limits) -> Answer:
    """One solve by a new instance, so that no option or clock carries over. Cones and curves are not passed."""
    highs, statuses = _loaded(form, limits), highspy.HighsModelStatus
    known = np.flatnonzero(form.integer & (form.least <= start) & (start <= form.most))
    if len(known):
        highs.setSolution(len(known), known, start[known])
    checks = itertools.count()
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt() if next(checks) > limits.checks else None)
    highs.HandleUserInterrupt = True
    apart(highs.run, highs.cancelSolve)

    status, info, solution = highs.getModelStatus(), highs.getInfo(), highs.getSolution()
    if status in {statuses.kUnbounded, statuses.kUnboundedOrInfeasible} and form.costs.any():
        anything = run_highs(replace(form, costs=0 * form.costs), start, limits)
        return anything._replace(bound=-math.inf, unbounded=anything.values is not None)
    values = np.array(solution.col_value) if info.primal_solution_status == highspy.kSolutionStatusFeasible else None
    answer = Answer(values, infeasible=status == statuses.kInfeasible, pivots=max(info.simplex_iteration_count, 0))
    if form.integer.any():
        stopped = {statuses.kOptimal, statuses.kTimeLimit, statuses.kSolutionLimit, statuses.kInterrupt}
        return answer._replace(bound=info.mip_dual_bound if status in stopped else -math.inf, checks=next(checks))
    if values is None or not solution.dual_valid:
        return answer
    duals = np.array(solution.row_dual)
    duals[np.isinf(np.where(duals > 0, form.lower, form.upper))] = 0
    return answer._replace(bound=_dual_bound(form, duals, values), duals=duals)


def _loaded(form: MatrixForm, limits: Limits) -> Any:
    highs = highspy.Highs()
    options = {
        **OPTIONS,
        **({} if limits.heuristics else NO_HEURISTICS),
        "mip_rel_gap": float(limits.gap),
        "time_limit": float(limits.seconds),
        "mip_max_nodes": min(math.inf if limits.nodes is None else limits.nodes, highspy.kHighsIInf),
    }
    replies = [highs.setOptionValue(*option) for option in options.items()]
    sizes = form.width, len(form.lower), form.matrix.nnz
    kinds = int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize)
    vectors = form.costs, form.least, form.most, form.lower, form.upper
    matrix = form.matrix.indptr, form.matrix.indices, form.matrix.data
    replies.append(highs.passModel(*sizes, *kinds, form.offset, *vectors, *matrix, form.integer))
    if highspy.HighsStatus.kError in replies:
        raise SolverFailed("HiGHS refused the model. Check the variables' bounds, or name another solver.")
    return highs


def _dual_bound(form: MatrixForm, duals: Array, values: Array) -> float:
    """Weak duality. A reduced cost that points toward an infinite bound must be tiny, and is charged."""
    sides = np.where(duals > 0, form.lower, np.where(duals < 0, form.upper, 0))
    reduced = form.costs - duals @ form.matrix
    ends = np.where(reduced > 0, form.least, form.most)
    endless = np.isinf(ends)
    if (np.abs(reduced) > RESIDUAL * (1 + np.abs(duals) @ abs(form.matrix)))[endless].any():
        return -math.inf
    ends[endless] = (values - np.sign(reduced) * np.maximum(np.abs(values), 1))[endless]
    return form.offset + duals @ sides + reduced @ ends
