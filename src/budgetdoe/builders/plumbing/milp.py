"""The one door from a linear Pyomo model to a mixed-integer solver.

Solvers drop, zero or ignore numbers far from one and still report an optimum. So the model is read into plain rows,
the solver sees a scaled copy, and an answer is accepted only after a check in the user's units. Each row is read
once, which makes solving again after adding cuts cheap.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyomo.core as pyo
from pyomo.common.errors import InvalidConstraintError
from pyomo.core.base.component import ActiveComponent
from pyomo.repn import generate_standard_repn

from budgetdoe.builders.plumbing.matrix_form import MatrixForm
from budgetdoe.builders.plumbing.solver_calls import pyomo_solver, run_highs, run_other
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, whole

RETRIES = 3  # with a wider margin each time, for an answer that used the solver's tolerance to break a row


class LinearRow(NamedTuple):
    """lower ≤ coefficients · variables ≤ upper. An absent side is infinite, and fixed variables count as constants."""

    name: str
    variables: tuple[Any, ...]
    coefficients: Array
    lower: float
    upper: float


class Outcome(NamedTuple):
    """What a solve established. `bound` is the best objective that was not ruled out."""

    found: bool
    objective: float | None
    bound: float | None
    infeasible: bool
    interrupted: bool
    pivots: int = 0  # simplex iterations, a measure of work that does not depend on the clock


def check_components(model: Any) -> None:
    """Refuse what would otherwise be ignored: special ordered sets, disjunctions and logical constraints."""
    for kind in model.collect_ctypes(active=True) - {pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix}:
        if issubclass(kind, ActiveComponent):
            name = next(model.component_objects(kind, active=True)).name
            raise InputError(f"{name!r} is a {kind.__name__}. Write it as linear constraints on binary variables.")


def linear_rows(constraints: Iterable[Any]) -> list[LinearRow]:
    """Pyomo constraints, as from `model.component_data_objects(Constraint, active=True)`, as plain data."""
    rows = []
    for constraint in constraints:
        name = f"constraint {constraint.name!r}"
        try:
            lower, body, upper = constraint.to_bounded_expression()
        except InvalidConstraintError:
            raise InputError(f"{name} has a variable as one of its two limits. Split it in two.") from None
        variables, coefficients, constant = _linear(body, name)
        lower = -math.inf if lower is None else _linear(lower, name, side=True)[2] - constant
        upper = math.inf if upper is None else _linear(upper, name, side=True)[2] - constant
        if not (lower < math.inf and upper > -math.inf):
            raise InputError(f"{name} must lie between {lower} and {upper}. Give it a finite limit.")
        rows.append(LinearRow(constraint.name, variables, coefficients, lower, upper))
    return rows


def _linear(expression: Any, name: str, *, side: bool = False) -> tuple[tuple[Any, ...], Array, float]:
    """The variables, coefficients and constant of an expression."""
    try:
        terms = generate_standard_repn(expression, quadratic=False)
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{name} cannot be evaluated ({error}). Give all its parameters values.") from None
    if not terms.is_linear():
        raise InputError(f"{name} is not linear. Write it as a weighted sum of variables.")
    coefficients = np.array(terms.linear_coefs, dtype=float)
    if not (np.isfinite(coefficients).all() and (side or math.isfinite(terms.constant))):
        raise InputError(f"{name} holds a NaN or an infinite coefficient. Give finite numbers.")
    return tuple(terms.linear_vars), coefficients, float(terms.constant)


def _changeable(node: Any) -> Iterator[Any]:
    """The named expressions, mutable parameters and fixed variables in an expression."""
    for part in getattr(node, "args", ()):
        if not hasattr(part, "is_expression_type"):
            continue
        if part.is_named_expression_type() or (not part.is_expression_type() and part.is_fixed()):
            yield part
        yield from _changeable(part)


def _state(part: Any) -> object:
    return part.expr if hasattr(part, "expr") else pyo.value(part) if part.is_fixed() else None


class Milp:
    """A linear Pyomo model, to be solved as often as it changes. Only the values of its variables are ever altered.

    `solver` names an installed Pyomo solver to use in place of HiGHS.
    """

    def __init__(self, model: Any, solver: str | None = None) -> None:
        self.model = model
        self._solver = None if solver in {None, "highs"} else solver
        if self._solver is not None:
            pyomo_solver(self._solver)
        self._variables: list[Any] = []
        self._column_of: dict[int, int] = {}
        self._read: dict[Any, tuple[LinearRow, Array, list[tuple[Any, object]]]] = {}

    def solve(
        self, *, gap: float, time_limit: float | None = None, node_limit: int | None = None, heuristics: bool = True
    ) -> Outcome:
        """Solve to a relative `gap`, starting from the variables' values, and load the answer if there is one.

        Without `heuristics`, HiGHS spends its time on the bound, which suits a start that is already good.
        """
        gap = number(gap, "gap", at_least=0)
        deadline = math.inf if time_limit is None else time.monotonic() + number(time_limit, "time_limit")
        nodes = None if node_limit is None else whole(node_limit, "node_limit")
        try:
            return self._solve(self._form(), gap, deadline, nodes, heuristics)
        except KeyboardInterrupt:  # outside the solver, which reports its own
            return Outcome(False, None, None, infeasible=False, interrupted=True)

    def write(self, path: str | Path) -> None:
        """Save the model as .lp or .mps, with its rows scaled. Variables and objective keep their names and units."""
        path = Path(path)
        if path.suffix not in {".lp", ".mps"}:
            raise InputError(f"cannot tell the format of {path.name!r}. End the name in .lp or .mps.")
        try:
            self._form().write(path, [variable.name for variable in self._variables])
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}. Choose another place.") from None

    def _solve(self, form: MatrixForm, gap: float, deadline: float, nodes: int | None, heuristics: bool) -> Outcome:
        start = np.array([variable.value for variable in self._variables], dtype=float)
        feasible = [form.rounded(start)] if form.admits(form.rounded(start)) else []

        seen, answers = form, []
        for attempt in range(1 + RETRIES):
            scaled, units, worth = seen.normalised()
            limits = start / units, gap, max(deadline - time.monotonic(), 0), nodes
            if self._solver:
                answer = run_other(self._solver, scaled, *limits)
            else:
                answer = run_highs(scaled, *limits, heuristics=heuristics)
            answers.append((answer, answer.bound * worth))
            if answer.values is None:
                break
            values = form.rounded(answer.values * units)
            if form.admits(values):
                feasible.insert(0, values)
                break
            if answer.interrupted:
                break
            seen = seen.tightened(values, 1e-8 * 30**attempt)

        first, bound = answers[0]  # later attempts solved a smaller problem, so they prove nothing
        objective = None
        if feasible:
            best = min(feasible, key=form.objective)
            for variable, value, integer in zip(self._variables, best.tolist(), form.integer.tolist(), strict=True):
                variable.set_value(round(value) if integer else value, skip_validation=True)
            objective, bound = form.sign * form.objective(best), min(bound, form.objective(best))
        proved = form.sign * bound if math.isfinite(bound) else None
        infeasible = first.infeasible and not feasible
        return Outcome(bool(feasible), objective, proved, infeasible, answer.interrupted, first.pivots)

    def _columns(self, variables: Iterable[Any]) -> Array:
        columns = []
        for variable in variables:
            columns.append(self._column_of.setdefault(id(variable), len(self._variables)))
            if columns[-1] == len(self._variables):
                self._variables.append(variable)
        return np.array(columns, dtype=np.int32)

    def _row(self, constraint: Any) -> tuple[LinearRow, Array]:
        """A constraint and its columns, read again only if something in it has changed."""
        known = self._read.get(constraint)
        if known is None or any(_state(part) is not state for part, state in known[2]):
            (row,) = linear_rows([constraint])
            states = [(part, _state(part)) for part in (constraint, *_changeable(constraint.expr))]
            known = self._read[constraint] = row, self._columns(row.variables), states
        return known[:2]

    def _form(self) -> MatrixForm:
        check_components(self.model)
        objectives = list(self.model.component_data_objects(pyo.Objective, active=True))
        if len(objectives) != 1:
            raise InputError(f"the model has {len(objectives)} active objectives. Leave exactly one active.")
        self._columns(self.model.component_data_objects(pyo.Var, active=True))
        read = [self._row(constraint) for constraint in self.model.component_data_objects(pyo.Constraint, active=True)]
        variables, coefficients, offset = _linear(objectives[0].expr, f"objective {objectives[0].name!r}")
        columns, sign = self._columns(variables), int(objectives[0].sense)
        least, most, integer = np.array([_range(variable) for variable in self._variables]).reshape(-1, 3).T
        return MatrixForm(
            sign=sign,
            costs=np.bincount(columns, sign * coefficients, len(self._variables)).astype(float),
            offset=sign * offset,
            least=least,
            most=most,
            integer=integer > 0,
            names=[row.name for row, _ in read],
            rows=np.repeat(np.arange(len(read)), [len(row.variables) for row, _ in read]),
            columns=np.concatenate([columns[:0], *(used for _, used in read)]),
            entries=np.concatenate([[], *(row.coefficients for row, _ in read)]),
            lower=np.array([row.lower for row, _ in read]),
            upper=np.array([row.upper for row, _ in read]),
        )


def _range(variable: Any) -> tuple[float, float, bool]:
    """A variable's least and greatest value, and whether it is an integer."""
    integer = variable.is_integer()
    if not (integer or variable.is_continuous()):
        raise InputError(f"variable {variable.name!r} has a domain with gaps. Use integers or reals, with bounds.")
    try:
        least, most = variable.bounds
        least, most = -math.inf if least is None else least, math.inf if most is None else most
        if variable.fixed:
            least, most = max(least, variable.value), min(most, variable.value)
        return least, most, integer
    except (TypeError, ValueError):
        raise InputError(f"variable {variable.name!r} has a bound or fixed value that is no number. Set it.") from None
