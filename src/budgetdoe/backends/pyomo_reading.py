"""A Pyomo model as arrays. Whatever cannot be read is refused, so that no constraint is ever dropped."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.common.errors import InvalidConstraintError
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn
from scipy import sparse

from budgetdoe.backends.matrix_form import Curve, MatrixForm
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array

UNDERSTOOD = {pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix}


@dataclass(frozen=True, eq=False)
class PyomoReading:
    """`variables` are the first columns of `form`. A nonlinear objective adds one more."""

    form: MatrixForm
    variables: list[Any]
    objective: Any  # the active one, or None

    @property
    def sign(self) -> int:
        """-1 if the model maximises, in which case the form minimises the negative."""
        return 1 if self.objective is None else int(self.objective.sense)

    def columns(self, variables: Iterable[Any]) -> Array:
        column_of = {id(variable): column for column, variable in enumerate(self.variables)}
        return np.array([column_of[id(variable)] for variable in variables], dtype=int)

    def load(self, x: Array) -> None:
        """Make `x` the variables' values."""
        for variable, value in zip(self.variables, x.tolist(), strict=False):
            if not variable.fixed:
                variable.set_value(round(value) if variable.is_integer() else value, skip_validation=True)


def read_pyomo(model: Any, skipped: Collection[Any] = (), *, later: Collection[type] = ()) -> PyomoReading:
    """Read all the active components outside the `skipped` blocks, but for those of the kinds `later`."""
    reader, blocks = _Reader(), list(active_blocks(model, skipped))
    objectives = []
    for block in blocks:
        for kind in block.collect_ctypes(active=True, descend_into=False) - UNDERSTOOD - {*later}:
            if issubclass(kind, ActiveComponent):
                name = next(block.component_objects(kind, active=True, descend_into=False)).name
                raise InputError(f"{name!r} is a {kind.__name__}. Write it as constraints on binary variables.")
        reader.columns(block.component_data_objects(pyo.Var, descend_into=False))
        objectives += block.component_data_objects(pyo.Objective, active=True, descend_into=False)
    if len(objectives) > 1:
        names = ", ".join(objective.name for objective in objectives[:5])
        raise InputError(f"the model has {len(objectives)} active objectives: {names}. Deactivate all but one.")
    for block in blocks:
        for constraint in block.component_data_objects(pyo.Constraint, active=True, descend_into=False):
            reader.add(constraint)
    objective = objectives[0] if objectives else None
    return PyomoReading(reader.form(objective), reader.variables, objective)


def active_blocks(block: Any, skipped: Collection[Any] = ()) -> Iterator[Any]:
    yield block
    for inner in block.component_data_objects(pyo.Block, active=True, descend_into=False):
        if not any(inner is other for other in skipped):
            yield from active_blocks(inner, skipped)


class _Reader:
    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.column_of: dict[int, int] = {}
        self.rows: list[tuple[str, Array, Array, float, float]] = []  # name, columns, coefficients, lower, upper
        self.curves: list[Curve] = []
        self.fixed = False  # whether any variable is

    def columns(self, variables: Iterable[Any]) -> Array:
        columns = []
        for variable in variables:
            columns.append(self.column_of.setdefault(id(variable), len(self.variables)))
            if columns[-1] == len(self.variables):
                self.variables.append(variable)
                self.fixed |= variable.fixed
        return np.array(columns, dtype=np.int32)

    def add(self, constraint: Any) -> None:
        name = constraint.name
        label = f"constraint {name!r}"
        try:
            lower, body, upper = constraint.to_bounded_expression()
        except InvalidConstraintError:
            raise InputError(f"{label} has a variable as one of its two limits. Split it in two.") from None
        lower = -math.inf if lower is None else float(_terms(lower, label).constant)
        upper = math.inf if upper is None else float(_terms(upper, label).constant)
        if not (lower < math.inf and upper > -math.inf):
            raise InputError(f"{label} must lie between {lower} and {upper}. Give it a finite limit.")
        if (linear := self.linear(body, label)) is None:
            self.curves.append(self.curve(label, body, lower, upper))
        else:
            columns, coefficients, constant = linear
            self.rows.append((name, columns, coefficients, lower - constant, upper - constant))

    def linear(self, expression: Any, label: str) -> tuple[Array, Array, float] | None:
        """The columns, coefficients and constant of an expression, if it is linear."""
        terms = _terms(expression, label)
        if (
            terms.is_linear() and self.fixed
        ):  # a fixed variable keeps its place, so that limits read as they were written
            with _unfixed(identify_variables(expression)):
                terms = free if (free := _terms(expression, label)).is_linear() else terms
        coefficients = np.array(terms.linear_coefs, dtype=float)
        if not (np.isfinite(coefficients).all() and math.isfinite(terms.constant)):
            raise InputError(f"{label} holds a NaN or an infinite coefficient. Give finite numbers.")
        return (self.columns(terms.linear_vars), coefficients, float(terms.constant)) if terms.is_linear() else None

    def curve(self, label: str, expression: Any, lower: float, upper: float) -> Curve:
        variables = list(identify_variables(expression, include_fixed=False))
        return Curve(label, self.columns(variables), partial(_substituted, expression, variables), lower, upper)

    def form(self, objective: Any) -> MatrixForm:
        label = f"objective {getattr(objective, 'name', '')!r}"
        goal = 0 if objective is None else int(objective.sense) * objective.expr
        linear = self.linear(goal, label)
        curved = self.curve(label, goal, -math.inf, 0) if linear is None else None
        columns, coefficients, offset = linear or (np.zeros(0, dtype=int), np.zeros(0), 0.0)

        width = len(self.variables)
        least, most, integer = np.array([_range(variable) for variable in self.variables]).reshape(-1, 3).T
        names, indices, entries, lower, upper = zip(*self.rows, strict=True) if self.rows else [()] * 5
        starts = np.cumsum([0, *map(len, indices)])
        matrix = (np.concatenate([[], *entries]), np.concatenate([columns[:0], *indices]), starts)
        form = MatrixForm(
            costs=np.bincount(columns, coefficients, width).astype(float),
            offset=offset,
            least=least,
            most=most,
            integer=integer > 0,
            units=np.full(width, np.nan),
            matrix=sparse.csr_array(matrix, shape=(len(names), width)),
            lower=np.array(lower, dtype=float),
            upper=np.array(upper, dtype=float),
            names=tuple(names),
            curves=tuple(self.curves),
        )
        return form if curved is None else _above(form, curved)


def _above(form: MatrixForm, objective: Curve) -> MatrixForm:
    """Minimise a new variable that is at least a nonlinear objective."""
    form, height = form.with_columns(1)
    below = objective._replace(
        columns=np.append(objective.columns, height),
        function=lambda x: objective.function(x[:-1]) - x[-1],
        is_objective=True,
    )
    return replace(form.changed_at(height, costs=1), curves=(*form.curves, below))


@contextmanager
def _unfixed(variables: Iterable[Any]) -> Iterator[None]:
    fixed = [variable for variable in variables if variable.fixed]
    try:
        for variable in fixed:
            variable.unfix()
        yield
    finally:
        for variable in fixed:
            variable.fixed = True


def _terms(expression: Any, label: str) -> Any:
    try:
        return generate_standard_repn(expression, quadratic=False)
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{label} cannot be evaluated ({error}). Give all its parameters values.") from None


def _substituted(expression: Any, variables: list[Any], values: list[Any]) -> Any:
    """An expression at numbers (NaN where it is undefined), or at other expressions."""
    try:
        result = replace_expressions(expression, dict(zip(map(id, variables), values, strict=True)))
        return float(pyo.value(result)) if isinstance(values[0], float) else result
    except (ValueError, ArithmeticError, TypeError):
        return math.nan


def _range(variable: Any) -> tuple[float, float, bool]:
    """A variable's least and greatest value, and whether it is an integer."""
    integer = variable.is_integer()
    if not (integer or variable.is_continuous()):
        raise InputError(f"variable {variable.name!r} has a domain with gaps. Use integers or reals, with bounds.")
    try:
        least, most = variable.bounds
        least = -math.inf if least is None else least
        most = math.inf if most is None else most
        if variable.fixed:
            return max(least, variable.value), min(most, variable.value), integer
        return least, most, integer
    except (TypeError, ValueError):
        raise InputError(f"variable {variable.name!r} has a bound or fixed value that is no number. Set it.") from None
