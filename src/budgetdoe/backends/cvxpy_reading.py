"""A cvxpy model as arrays and cones. cvxpy does the work, for a solver that only hands back what it is given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, SOC, ExpCone, PowCone3D
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from scipy import sparse

from budgetdoe.backends.cvxpy_units import divided, over, usual_size
from budgetdoe.backends.matrix_form import Cones, MatrixForm
from budgetdoe.backends.units import TOLERANCE
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

ROW_NAME = "the model's linear constraints"  # cvxpy does not say which constraint a row came from


class _Handback(ConicSolver):  # type: ignore[misc]
    MIP_CAPABLE = True
    SUPPORTED_CONSTRAINTS = MI_SUPPORTED_CONSTRAINTS = (
        *ConicSolver.SUPPORTED_CONSTRAINTS,
        SOC,
        ExpCone,
        PowCone3D,
        PSD,
    )
    EXP_CONE_ORDER = (0, 1, 2)

    def name(self) -> str:
        return "BUDGETDOE"

    def import_solver(self) -> None:
        """There is nothing to import."""

    def cite(self, data: Any) -> str:
        return ""

    def apply(self, problem: Any) -> tuple[dict[str, Any], Any]:
        data, inverse = super().apply(problem)
        data["offset"] = float(inverse[cp.settings.OFFSET])
        data["boolean"] = [int(place[0]) for place in problem.x.boolean_idx]
        data["integer"] = [int(place[0]) for place in problem.x.integer_idx]
        return data, inverse

    def solve_via_data(self, *arguments: Any, **options: Any) -> None:
        raise NotImplementedError

    def invert(self, values: Array, inverse: Any) -> Any:
        return Solution(cp.OPTIMAL, 0.0, {inverse[self.VAR_ID]: values}, {}, {})


@dataclass(frozen=True, eq=False)
class CvxpyReading:
    """`columns` holds the columns of each watched expression. The form minimises `sign` times the objective."""

    form: MatrixForm
    columns: list[Array]
    sign: int
    _copy: Any
    _worth: float  # the objective over that of the copy
    _steps: tuple[Any, Any]  # how cvxpy reduced the copy, and how to undo that

    def load(self, x: Array) -> None:
        """Make `x` the variables' values."""
        self._copy.unpack_results(x[: self.form.width], *self._steps)

    @property
    def is_linear(self) -> bool:
        """Whether the form has no variables that only stand above a term, as those of a cone or a maximum do."""
        return bool(self._copy.objective.expr.is_affine()) and not self.form.cones

    def objective_at(self, x: Array) -> float:
        """As the user wrote it, or infinity if `x` breaks a nonlinear constraint. It becomes the variables' values."""
        self.load(x)
        with np.errstate(all="ignore"):
            if all(_share_broken(constraint) <= TOLERANCE for constraint in self._copy.constraints):
                return self._worth * float(self._copy.objective.value)
        return math.inf


def read_cvxpy(objective: Any, constraints: Sequence[Any], watched: Sequence[Any]) -> CvxpyReading:
    """The model must be convex. Each of the affine expressions `watched` gets columns of its own."""
    sign = 1 if isinstance(objective, cp.Minimize) else -1
    twins = [each if _is_plain(each) else cp.Variable(each.shape) for each in watched]
    ties = [twin == each for twin, each in zip(twins, watched, strict=True)]  # which also puts a plain one in the model
    for parameter in cp.Problem(objective, [*constraints, *ties]).parameters():
        if parameter.value is None:
            raise InputError(f"the Parameter {parameter.name()} has no value. Give it one.")

    worth = 1.0 if objective.expr.is_affine() else usual_size(objective.expr)
    copy = cp.Problem(cp.Minimize(sign * over(objective.expr, worth)), [*map(divided, constraints), *ties])
    data, *steps = copy.get_problem_data(_Handback(), ignore_dpp=True)
    form = _form(data)
    reading = CvxpyReading(
        replace(form, costs=worth * form.costs, offset=worth * form.offset), [], sign, copy, worth, (*steps,)
    )
    reading.load(np.arange(form.width, dtype=float))  # which leaves each twin holding its own columns
    return replace(reading, columns=[np.ravel(twin.value).astype(int) for twin in twins])


def _is_plain(expression: Any) -> bool:
    """Whether it is a variable that cvxpy passes on as it is."""
    special = {
        name
        for name, value in getattr(expression, "attributes", {}).items()
        if value is not None and value is not False
    }
    return isinstance(expression, cp.Variable) and special <= {"integer"}


def _form(data: dict[str, Any]) -> MatrixForm:
    """From b − Ax in the cones that `dims` lists, of which the first two are linear."""
    matrix, limits, dims = sparse.csr_array(data["A"]), data["b"], data["dims"]
    if not (np.isfinite(matrix.data).all() and np.isfinite(data["c"]).all()) or np.isnan(limits).any():
        raise InputError("the model holds a NaN or an infinite coefficient. Give finite numbers.")
    matrix.eliminate_zeros()
    width, linear = matrix.shape[1], dims.zero + dims.nonneg
    kinds: list[tuple[Any, int]] = [("second order", size) for size in dims.soc]
    kinds += [("semidefinite", side**2) for side in dims.psd]
    kinds += [("exponential", 3)] * dims.exp + [("power", 3)] * len(dims.p3d)
    cones, start = [], linear
    for (kind, size), alike in groupby(kinds):
        rows = slice(start, start := start + size * len(list(alike)))
        cones.append(Cones(kind, size, -matrix[rows], limits[rows], dims.p3d if kind == "power" else ()))
    form = MatrixForm(
        costs=data["c"],
        offset=data["offset"],
        least=np.full(width, -math.inf),
        most=np.full(width, math.inf),
        integer=np.isin(np.arange(width), data["integer"] + data["boolean"]),
        units=np.full(width, np.nan),
        matrix=matrix[:linear],
        lower=np.where(np.arange(linear) < dims.zero, limits[:linear], -math.inf),
        upper=limits[:linear],
        names=(ROW_NAME,) * linear,
        cones=tuple(cones),
    )
    return _with_bounds(form.changed_at(data["boolean"], least=0, most=1))


def _with_bounds(form: MatrixForm) -> MatrixForm:
    """cvxpy gives a variable's bounds as rows."""
    single = np.diff(form.matrix.indptr) == 1
    trivial = (np.diff(form.matrix.indptr) == 0) & (form.lower <= 0) & (form.upper >= 0)
    rows = form.only_rows(single)
    ends = np.sort([rows.lower / rows.matrix.data, rows.upper / rows.matrix.data], axis=0)
    least, most = form.least.copy(), form.most.copy()
    np.maximum.at(least, rows.matrix.indices, ends[0])
    np.minimum.at(most, rows.matrix.indices, ends[1])
    least = np.where(form.integer, np.ceil(least - 1e-13 * np.abs(least).clip(max=1e15)) + 0, least)
    most = np.where(form.integer, np.floor(most + 1e-13 * np.abs(most).clip(max=1e15)), most)
    return replace(form.only_rows(~single & ~trivial), least=least, most=most)


def _share_broken(constraint: Any) -> float:
    """Linear constraints are checked as rows."""
    if isinstance(constraint, cp.constraints.Equality | cp.constraints.Inequality) and constraint.expr.is_affine():
        return 0.0
    size = max(1.0, *(float(np.max(np.abs(side.value))) for side in constraint.args))
    return float(np.max(constraint.violation())) / size
