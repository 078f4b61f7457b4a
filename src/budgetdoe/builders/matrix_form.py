"""A mixed-integer linear program as arrays: its scaling, its feasibility check and its hand-over to a solver."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import highspy
import numpy as np
import pyomo.core as pyo

from budgetdoe.errors import InputError, SolverFailed
from budgetdoe.inputs import Array, unknown

SPREAD = 2.0**20  # the most by which a row's largest coefficient may exceed its scale
LIFT = 2.0**7  # rows of integers are this much larger, so that a solver's presolve does not take cheap runs for noise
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
# By solver family: its names for the gap and the node limit, and its settings. SCIP deadlocks if it logs.
OTHER_OPTIONS: dict[str, tuple[str, str | None, dict[str, float]]] = {
    "scip": ("limits/gap", "limits/nodes", {"display/verblevel": 0, "numerics/feastol": 1e-9}),
    "cbc": ("ratioGap", "maxNodes", {"primalTolerance": 1e-9, "integerTolerance": 1e-9}),
    "glpk": ("mipgap", None, {}),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixForm:
    """Minimise costs · x + offset over least ≤ x ≤ most and lower ≤ Ax ≤ upper, with A[rows, columns] = entries."""

    sign: int  # -1 if the user's objective is the negative of this one, maximised
    costs: Array
    offset: float
    least: Array
    most: Array
    integer: Array
    names: list[str]
    rows: Array
    columns: Array
    entries: Array
    lower: Array
    upper: Array

    def objective(self, x: Array) -> float:
        return float(self.costs @ x + self.offset)

    def rounded(self, x: Array) -> Array:
        return np.where(self.integer, np.round(x), np.clip(x, self.least, self.most))

    def admits(self, x: Array) -> bool:
        return bool(((self.least <= x) & (x <= self.most)).all()) and not self._broken(x)[0].any()

    def tightened(self, x: Array, margin: float) -> MatrixForm:
        """This program with each inequality that `x` breaks moved inwards, by `margin` of the size of its terms."""
        side, size = self._broken(x)
        step = np.minimum(margin * size, self.upper - self.lower)
        return replace(self, lower=self.lower + step * (side < 0), upper=self.upper - step * (side > 0))

    def normalised(self) -> tuple[MatrixForm, Array, float]:
        """The same program in numbers near one, with the units of its variables and of its objective."""
        units = self._units()
        costs = np.abs(self.costs * units)
        worth = float(_divisor(costs[costs > 0].min(initial=math.inf), costs.max(initial=0)))
        form = replace(self, costs=self.costs * units / worth, offset=self.offset / worth)
        form = replace(
            form, least=self.least / units, most=self.most / units, entries=self.entries * units[self.columns]
        )
        return form._with_scaled_rows(), units, worth

    def to_pyomo(self, names: list[str]) -> Any:
        model = pyo.ConcreteModel()
        model.x = pyo.Var(names)
        x = list(model.x.values())
        for variable, least, most, integer in zip(x, self.least, self.most, self.integer, strict=True):
            variable.bounds, variable.domain = (least, most), pyo.Integers if integer else pyo.Reals

        def total(columns: Array, weights: Array) -> Any:
            terms = [weight * x[column] for column, weight in zip(columns.tolist(), weights.tolist(), strict=True)]
            return sum(terms or [0 * x[0]])

        used = np.flatnonzero(self.costs)
        cost = total(used, self.sign * self.costs[used]) + self.sign * self.offset
        model.objective = pyo.Objective(expr=cost, sense=self.sign)
        model.row = pyo.Constraint(self.names)
        starts = self.starts()
        for row, name in enumerate(self.names):
            if math.isfinite(self.lower[row]) or math.isfinite(self.upper[row]):
                part = slice(starts[row], starts[row + 1])
                model.row[name] = self.lower[row], total(self.columns[part], self.entries[part]), self.upper[row]
        return model

    def write(self, path: Path, names: list[str]) -> None:
        from pyomo.repn.plugins import load

        load()
        self._with_scaled_rows().to_pyomo(names).write(str(path), io_options={"symbolic_solver_labels": True})

    def starts(self) -> Array:
        return np.searchsorted(self.rows, np.arange(len(self.names) + 1))

    def _largest(self, values: Array) -> Array:
        """The largest magnitude in each row, of one value for each entry."""
        largest = np.zeros(len(self.names))
        np.maximum.at(largest, self.rows, np.abs(values))
        return largest

    def _limit(self) -> Array:
        """The smaller non-zero side of each row in magnitude, or infinity."""
        sides = np.abs([self.lower, self.upper])
        return np.where(sides > 0, sides, math.inf).min(axis=0)

    def _with_scaled_rows(self) -> MatrixForm:
        largest, mixed = self._largest(self.entries), self._largest(1.0 * ~self.integer[self.columns]) > 0
        scale = _divisor(self._limit(), np.where(largest > 0, largest, self._limit())) / np.where(mixed, 1, LIFT)
        return replace(
            self, entries=self.entries / scale[self.rows], lower=self.lower / scale, upper=self.upper / scale
        )

    def _units(self) -> Array:
        """One for each variable, except a continuous one whose rows put it far from one, such as a sum of FLOPs."""
        limit = self._limit()
        exponents, known = np.zeros(len(self.costs)), self.integer.copy()
        while not known.all():
            size = self._largest(self.entries * (known * 2**exponents)[self.columns])
            size = np.where(size > 0, size, np.where(np.isfinite(limit), limit, 0))[self.rows]
            telling = ~known[self.columns] & (size > 0) & (self.entries != 0)
            if not telling.any():
                break
            counts = np.bincount(self.columns[telling], minlength=len(known))
            totals = np.bincount(
                self.columns[telling], np.log2(size[telling] / np.abs(self.entries[telling])), len(known)
            )
            exponents += np.round(totals / np.maximum(counts, 1))
            known |= counts > 0
        return 2 ** np.where(2 ** np.abs(exponents) > SPREAD, exponents, 0)

    def _broken(self, x: Array) -> tuple[Array, Array]:
        """For each row, the side that `x` breaks (−1, 0 or 1) and the size of its terms."""
        terms = self.entries * x[self.columns]
        total, size = (np.bincount(self.rows, part, len(self.names)) for part in (terms, np.abs(terms)))
        # Whole numbers may miss by rounding error alone; a continuous variable is no more exact than the solver.
        loose = self._largest(self.entries * (self._units() * ~self.integer)[self.columns])
        slack = np.where(loose > 0, 1e-7 * (size + loose), 1e-13 * size)
        side = (total > self.upper + slack).astype(int) - (total < self.lower - slack)
        return side, np.maximum(size, np.where(size > 0, 0, self._largest(self.entries)))


def _divisor(reference: Array, largest: Array) -> Array:
    """The power of two (so that dividing is exact) nearest `reference` that leaves `largest` between 1 and SPREAD."""
    divisor = np.clip(reference, 2 * largest / SPREAD, largest)
    return 2 ** np.floor(np.log2(np.where((divisor > 0) & (divisor < math.inf), divisor, 1)))


class Answer(NamedTuple):
    """What a solver claims."""

    values: Array | None
    bound: float = -math.inf
    infeasible: bool = False
    interrupted: bool = False


def run_highs(form: MatrixForm, start: Array, gap: float, seconds: float, nodes: int | None) -> Answer:
    """One solve by a new instance of HiGHS, so that no option or clock carries over."""
    highs, statuses = highspy.Highs(), highspy.HighsModelStatus
    limits = {
        "mip_rel_gap": gap,
        "time_limit": float(seconds),
        "mip_max_nodes": min(math.inf if nodes is None else nodes, highspy.kHighsIInf),
    }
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
    return Answer(values, bound, status == statuses.kInfeasible, interrupted)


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
    options = options | {
        key: value for key, value in {gap_name: gap, nodes_name: nodes}.items() if key and value is not None
    }
    limit = (
        None if math.isinf(seconds) else seconds if "_" in name else max(1, math.ceil(seconds))
    )  # programs take whole seconds
    try:
        results = solver.solve(model, load_solutions=False, timelimit=limit, options=options)
    except KeyboardInterrupt:
        return Answer(None, interrupted=True)
    ending, bound = str(results.solver.termination_condition), results.problem.lower_bound
    values = None
    if len(results.solution) and ending not in {"infeasible", "unbounded"}:
        results.solver.status = "ok"  # or Pyomo logs a warning, or refuses, after a limit
        model.solutions.load_from(results)
        values = np.array([variable.value for variable in model.component_data_objects(pyo.Var)], dtype=float)
    return Answer(values, -math.inf if bound is None else bound, ending == "infeasible", ending.endswith("Interrupt"))


def run_other(name: str, form: MatrixForm, start: Array, gap: float, seconds: float, nodes: int | None) -> Answer:
    model = replace(form, sign=1).to_pyomo([str(column) for column in range(len(start))])
    for variable, value in zip(model.x.values(), np.clip(0, form.least, form.most), strict=True):
        variable.set_value(value, skip_validation=True)  # a variable in no row keeps this
    return run_pyomo(name, model, gap, seconds, nodes)
