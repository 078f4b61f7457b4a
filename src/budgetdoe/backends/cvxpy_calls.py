"""One call to Clarabel or another cvxpy solver, and the solver's copy of a model as cvxpy constraints again."""

from __future__ import annotations

import math
import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from budgetdoe.backends.matrix_form import Cones, MatrixForm, widened
from budgetdoe.backends.threads import apart
from budgetdoe.backends.units import largest_in_rows, over_rows
from budgetdoe.errors import InputError
from budgetdoe.inputs import unknown

CLARABEL = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "max_iter": 300, "accept_unknown": True}
STEP_FRACTIONS = (0.99, 0.9, 0.75)  # now and then Clarabel stalls on log det, and shorter steps get it through
TIME_LIMITS = {"CLARABEL": "time_limit", "HIGHS": "time_limit", "SCS": "time_limit_secs"}  # each solver's name for it
OUT_OF_REACH = 1e9  # a scaled limit past this only harms a conic solver. Answers are still checked against it


def installed_solver(name: str) -> str:
    if name.upper() not in cp.installed_solvers():
        raise unknown("installed cvxpy solver", name, cp.installed_solvers())
    return name.upper()


def run_cvxpy(problem: Any, solver: str, seconds: float | None, step: float = STEP_FRACTIONS[0]) -> bool:
    """Whether the solver returned numbers. Its status is not taken as a verdict on them."""
    solver = installed_solver(solver)
    options: dict[str, Any] = {**CLARABEL, "max_step_fraction": step} if solver == "CLARABEL" else {}
    if seconds is not None and solver in TIME_LIMITS:
        options[TIME_LIMITS[solver]] = max(seconds, 0.01)
    try:
        problem.get_problem_data(solver)
    except (cp.SolverError, cp.DCPError) as error:
        raise InputError(f"{solver} cannot take this model ({error}). Use one for semidefinite programs.") from None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if solver == "HIGHS":
                apart(lambda: problem.solve(solver=solver, **options))
            else:
                problem.solve(solver=solver, **options)
        except BaseException as error:  # a panic in Clarabel is not an Exception
            if not isinstance(error, cp.SolverError) and type(error).__name__ != "PanicException":
                raise
            return False
    return all(variable.value is not None and np.isfinite(variable.value).all() for variable in problem.variables())


class ConicCopy:
    """A scaled form in cvxpy, with every variable continuous. Its fixed variables are constants in `x`."""

    def __init__(self, form: MatrixForm) -> None:
        free = form.least < form.most
        constant = np.where(free, 0, form.least)
        spread = sparse.eye_array(form.width, format="csc")[:, free]
        self.x = spread @ cp.Variable(int(free.sum())) + constant
        self.goal = form.costs / (np.abs(form.costs[free]).max() or 1) @ self.x

        bounded = form.with_rows(spread.T, form.least[free], form.most[free])
        moving = sparse.csr_array(bounded.matrix @ spread)
        sizes = largest_in_rows(moving)
        rows = over_rows(bounded, np.where(sizes > 0, sizes, 1)).only_rows(sizes > 0)
        spent, equal = rows.matrix @ constant, rows.lower == rows.upper
        low = ~equal & (rows.lower - spent > -OUT_OF_REACH)
        high = ~equal & (rows.upper - spent < OUT_OF_REACH)
        self.constraints = [rows.matrix[equal] @ self.x == rows.upper[equal]] if equal.any() else []
        self.constraints += [rows.matrix[low] @ self.x >= rows.lower[low]] if low.any() else []
        self.constraints += [rows.matrix[high] @ self.x <= rows.upper[high]] if high.any() else []
        self.cones = [(cones, self._define(cones, form.width)) for cones in form.cones]
        self.constraints += [constraint for _, defined in self.cones for constraint in defined]

    def _define(self, cones: Cones, width: int) -> list[Any]:
        entries = cp.reshape(widened(cones.matrix, width) @ self.x + cones.offset, (-1, cones.size), order="C")
        if cones.kind == "semidefinite":
            side = math.isqrt(cones.size)
            return [cp.reshape(entries[each], (side, side), order="F") >> 0 for each in range(entries.shape[0])]
        if cones.kind == "second order":
            return [cp.SOC(entries[:, 0], entries[:, 1:], axis=1)]
        sides = entries[:, 0], entries[:, 1], entries[:, 2]
        return [cp.PowCone3D(*sides, np.array(cones.exponents)) if cones.kind == "power" else cp.ExpCone(*sides)]

    def cuts(self, width: int) -> tuple[Any, Any]:
        """After a solve, rows with matrix @ x >= lower throughout the cones: one for each cone's dual value.

        Interior-point duals lie inside the dual cone, whether they show an optimum or that there is no point at all.
        """
        rows, lower = [sparse.csr_array((0, width))], [np.zeros(0)]
        for cones, defined in self.cones:
            values = [[dual.value for dual in constraint.dual_variables] for constraint in defined]
            if any(value is None or not np.isfinite(value).all() for each in values for value in each):
                continue
            if cones.kind == "semidefinite":
                duals = np.array([np.ravel(each[0], order="F") for each in values])
            else:
                count = len(cones.offset) // cones.size
                duals = np.hstack([np.reshape(value, (count, -1)) for value in values[0]])
            duals = duals / np.abs(duals).max(axis=1, keepdims=True).clip(1e-300)
            weights = sparse.block_diag([sparse.coo_array(row[None]) for row in duals], format="csr")
            rows.append(widened(weights @ cones.matrix, width))
            lower.append(-(weights @ cones.offset))
        return sparse.vstack(rows, format="csr"), np.concatenate(lower)
