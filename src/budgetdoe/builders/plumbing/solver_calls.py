"""One call to HiGHS, or to another Pyomo solver, and what it claims. `Milp` checks the claims."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import highspy
import numpy as np
import pyomo.core as pyo

from budgetdoe.builders.plumbing.matrix_form import MatrixForm
from budgetdoe.errors import InputError, SolverFailed
from budgetdoe.inputs import Array, unknown

HIGHS_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-8,  # the default overspends budgets, and 1e-9 cuts off optima
    "primal_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "infinite_bound": math.inf,
    "mip_heuristic_run_feasibility_jump": False,  # a fixed cost that dwarfs a small solve
}
NO_HEURISTICS = {f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost")}
# By solver family: its names for the gap and the node limit, and its settings. SCIP deadlocks if it logs.
OTHER_OPTIONS: dict[str, tuple[str, str | None, dict[str, float]]] = {
    "scip": ("limits/gap", "limits/nodes", {"display/verblevel": 0, "numerics/feastol": 1e-9}),
    "cbc": ("ratioGap", "maxNodes", {"primalTolerance": 1e-9, "integerTolerance": 1e-9}),
    "glpk": ("mipgap", None, {}),
}


class Answer(NamedTuple):
    """What a solver claims."""

    values: Array | None
    bound: float = -math.inf
    infeasible: bool = False
    interrupted: bool = False
    pivots: int = 0


def run_highs(
    form: MatrixForm, start: Array, gap: float, seconds: float, nodes: int | None, *, heuristics: bool = True
) -> Answer:
    """One solve by a new instance of HiGHS, so that no option or clock carries over."""
    highs, statuses = highspy.Highs(), highspy.HighsModelStatus
    limits = {
        "mip_rel_gap": gap,
        "time_limit": float(seconds),
        "mip_max_nodes": min(math.inf if nodes is None else nodes, highspy.kHighsIInf),
    }
    if not heuristics:
        limits |= NO_HEURISTICS | {"mip_heuristic_effort": 0.0}
    replies = [highs.setOptionValue(*option) for option in (HIGHS_OPTIONS | limits).items()]
    sizes = len(form.costs), len(form.names), len(form.entries)
    kinds = int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize)
    vectors = form.costs, form.least, form.most, form.lower, form.upper
    matrix = form.starts(), form.columns, form.entries
    replies.append(highs.passModel(*sizes, *kinds, form.offset, *vectors, *matrix, form.integer))
    if highspy.HighsStatus.kError in replies:
        raise SolverFailed(
            "HiGHS refused the model or its options. Check the variables' bounds, or name another solver."
        )
    known = np.flatnonzero(form.integer & (form.least <= start) & (start <= form.most))
    if len(known):
        highs.setSolution(len(known), known, start[known])

    # In a thread of its own HiGHS cannot swallow Ctrl-C, or clash with another caller's thread count.
    highs.HandleUserInterrupt = True
    interrupted = False
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(highs.run).result()
        except KeyboardInterrupt:
            highs.cancelSolve()
            interrupted = True

    status, info = highs.getModelStatus(), highs.getInfo()
    if status in {statuses.kUnbounded, statuses.kUnboundedOrInfeasible}:
        anything = run_highs(replace(form, costs=0 * form.costs), start, gap, seconds, nodes)
        if anything.values is not None:
            raise InputError("the objective is unbounded. Limit the variables, with a budget or a run count.")
        return anything._replace(bound=-math.inf)
    found = info.primal_solution_status == highspy.kSolutionStatusFeasible
    if form.integer.any():
        stopped = {statuses.kOptimal, statuses.kTimeLimit, statuses.kSolutionLimit, statuses.kInterrupt}
        bound = info.mip_dual_bound if status in stopped else -math.inf
    else:
        bound = info.objective_function_value if status == statuses.kOptimal else -math.inf
    values = np.array(highs.getSolution().col_value) if found else None
    return Answer(values, bound, status == statuses.kInfeasible, interrupted, max(info.simplex_iteration_count, 0))


def pyomo_solver(name: str) -> Any:
    """An installed Pyomo solver."""
    from pyomo.environ import SolverFactory

    if name not in SolverFactory:
        raise unknown("solver", name, sorted(known for known in SolverFactory if not known.startswith("_")))
    solver = SolverFactory(name)
    if not solver.available(exception_flag=False):
        remedy = "pip install 'budgetdoe[scip]' and use 'scip_direct'" if "scip" in name else "install it"
        raise InputError(f"the solver {name!r} is not installed. Leave it out to use HiGHS, or {remedy}.")
    return solver


def run_pyomo(name: str, model: Any, gap: float, seconds: float, nodes: int | None = None) -> Answer:
    """Solve a minimisation with a named solver. The values are those of all the model's variables, in order."""
    solver = pyomo_solver(name)
    gap_name, nodes_name, options = OTHER_OPTIONS.get(name.split("_")[0], (None, None, {}))
    limits = {key: value for key, value in {gap_name: gap, nodes_name: nodes}.items() if key and value is not None}
    limit = None if math.isinf(seconds) else seconds
    if hasattr(solver, "config") and "warmstart_discrete_vars" in solver.config:
        solver.config.warmstart_discrete_vars = True
    elif limit is not None:
        limit = max(1, math.ceil(limit))  # separate programs take whole seconds, and read 0 as no limit
    results = solver.solve(model, load_solutions=False, timelimit=limit, options=options | limits)
    ending, bound = str(results.solver.termination_condition), results.problem.lower_bound
    values = None
    if len(results.solution) and ending not in {"infeasible", "unbounded"}:
        results.solver.status = "ok"  # or Pyomo logs a warning, or refuses, after a limit
        model.solutions.load_from(results)
        values = np.array([variable.value for variable in model.component_data_objects(pyo.Var)], dtype=float)
    return Answer(values, -math.inf if bound is None else bound, ending == "infeasible", ending.endswith("Interrupt"))


def run_other(name: str, form: MatrixForm, start: Array, gap: float, seconds: float, nodes: int | None) -> Answer:
    model = replace(form, sign=1).to_pyomo([str(column) for column in range(len(start))])
    start = form.rounded(np.clip(np.nan_to_num(start), form.least, form.most))
    for variable, value in zip(model.x.values(), start, strict=True):
        variable.set_value(value, skip_validation=True)  # the warm start, which a variable in no row keeps
    return run_pyomo(name, model, gap, seconds, nodes)
