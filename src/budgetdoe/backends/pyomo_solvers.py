"""One call to a Pyomo solver by name, such as SCIP, and what it claims."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from budgetdoe.backends.highs import Answer, Limits
from budgetdoe.backends.matrix_form import MatrixForm
from budgetdoe.backends.pyomo_writing import to_pyomo
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, unknown

SCIP = "scip_direct"
GET_SCIP = "install SCIP with `pip install pyscipopt`, or with this package's `scip` extra"
NONLINEAR_TOLERANCE = 1e-8  # SCIP tightens it by itself on nonlinear models, and fails if it starts any lower
# By solver family: its names for the gap and the node limit, and its settings. SCIP deadlocks if it logs.
OPTIONS: dict[str, tuple[str, str | None, dict[str, float]]] = {
    "scip": ("limits/gap", "limits/nodes", {"display/verblevel": 0, "numerics/feastol": 1e-9}),
    "cbc": ("ratioGap", "maxNodes", {"primalTolerance": 1e-9, "integerTolerance": 1e-9}),
    "glpk": ("mipgap", None, {}),
}


def pyomo_solver(name: str, needed_for: str = "") -> Any:
    """An installed Pyomo solver. `needed_for` says why HiGHS will not do."""
    from pyomo.environ import SolverFactory

    if name not in SolverFactory:
        raise unknown("solver", name, sorted(known for known in SolverFactory if not known.startswith("_")))
    solver = SolverFactory(name)
    if not solver.available(exception_flag=False):
        install = f"{GET_SCIP}, and name it {SCIP!r}" if "scip" in name and name != SCIP else GET_SCIP
        install = install if "scip" in name else "install it"
        if needed_for:
            raise InputError(f"{needed_for}, which needs the solver {name!r}. Make it linear, or {install}.")
        raise InputError(f"the solver {name!r} is not installed. Leave it out to use HiGHS, or {install}.")
    return solver


def run_named(name: str, form: MatrixForm, start: Array, limits: Limits) -> Answer:
    started = time.perf_counter()
    model = to_pyomo(form)
    start = form.rounded(np.clip(np.nan_to_num(start), form.least, form.most))
    for variable, value in zip(model.x.values(), start.tolist(), strict=True):
        variable.set_value(value, skip_validation=True)  # the warm start, which a variable in no row keeps

    solver = pyomo_solver(name)
    gap_name, nodes_name, options = OPTIONS.get(name.split("_")[0], (None, None, {}))
    if form.curves and "scip" in name:
        options = options | {"numerics/feastol": NONLINEAR_TOLERANCE}
    stops = {gap_name: limits.gap, nodes_name: limits.nodes}
    options = options | {key: value for key, value in stops.items() if key and value is not None}
    seconds = None if math.isinf(limits.seconds) else limits.seconds
    if hasattr(solver, "config") and "warmstart_discrete_vars" in solver.config:
        solver.config.warmstart_discrete_vars = True
    elif seconds is not None:
        seconds = max(1, math.ceil(seconds))  # separate programs take whole seconds, and read 0 as no limit
    try:
        results = solver.solve(model, load_solutions=False, timelimit=seconds, options=options)
    except Exception as error:
        if type(error) is not Exception:  # which is how SCIP reports numerical trouble
            raise
        return Answer(None, seconds=time.perf_counter() - started)

    ending, bound = str(results.solver.termination_condition), results.problem.lower_bound
    if ending.endswith("Interrupt"):
        raise KeyboardInterrupt
    values = None
    if len(results.solution) and ending not in {"infeasible", "unbounded"}:
        results.solver.status = "ok"  # or Pyomo logs a warning, or refuses, after a limit
        model.solutions.load_from(results)
        values = np.array([variable.value for variable in model.x.values()], dtype=float)
    bound = -math.inf if bound is None else bound
    return Answer(values, bound, ending == "infeasible", ending == "unbounded", seconds=time.perf_counter() - started)
