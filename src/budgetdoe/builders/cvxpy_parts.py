"""A design as a part of a cvxpy model."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from budgetdoe.backends.cvxpy_reading import CvxpyReading, read_cvxpy
from budgetdoe.builders.results import ModelResult, compile_part, design_of, result_of
from budgetdoe.compiled.problem import CompiledProblem
from budgetdoe.errors import InputError
from budgetdoe.formulations.cvxpy_design import CvxpyDesign, shares_of
from budgetdoe.inputs import Array
from budgetdoe.problem.declaration import Problem, as_problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.hosts.host import Host, Part
from budgetdoe.solving.hosts.solve import solve_host
from budgetdoe.solving.options import Options


def cvxpy_part(problem: Problem, counts: Any = None, *, integer: bool | None = None) -> CvxpyPart:
    """A design, to be placed in a cvxpy model of your own.

    Args:
        problem: The candidates, the criterion and the design's own constraints. It need not limit the runs.
        counts: Your own affine expression for the runs at each candidate. By default the part makes a variable.
        integer: Whether the runs are whole. By default they are if `counts` holds only integer variables, or if the
            problem has constraints on `runs.any`.

    Returns:
        The part. Put its `constraints` in your model, and its `variance` in the objective or under a limit.

    Examples:
        >>> import cvxpy as cp
        >>> part = bd.builders.cvxpy_part(bd.Problem({"x": [-1, 0, 1]}, "x"))
        >>> model = cp.Problem(cp.Minimize(cp.sum(part.counts)), [*part.constraints, part.variance <= 0.1])
        >>> round(float(model.solve(cp.CLARABEL)), 2)
        10.0
    """
    size = as_problem(problem).candidate_count
    if counts is None:
        integer = bool(problem.constraint_set.indicator_count) if integer is None else integer
        compiled = compile_part(problem, integer=integer)
        counts = cp.Variable(size, integer=True, name="counts") if integer else shares_of(compiled.polytope.most)
        return CvxpyPart(compiled, counts)
    if not isinstance(counts, cp.Expression) or counts.shape != (size,) or not counts.is_affine():
        found = f"shape {counts.shape}" if getattr(counts, "is_affine", bool)() else "something else"
        raise InputError(f"counts must be an affine cvxpy expression of shape ({size},), not {found}.")
    whole = _is_whole(counts)
    compiled = compile_part(
        problem, integer=whole or bool(problem.constraint_set.indicator_count if integer is None else integer)
    )
    if compiled.integer and not whole:
        return CvxpyPart(compiled, counts, counts == cp.Variable(size, integer=True, name="whole_counts"))
    return CvxpyPart(compiled, counts)


class CvxpyPart:
    """The variables and constraints of one design.

    Attributes:
        counts: The runs at each candidate.
        variance: The criterion in your units: convex, and lower is better. It is `Design.value`, but for D the
            determinant of the covariance to the power 1/p, and for an efficiency its reciprocal.
        constraints: The definition of the variance, and the problem's own constraints.
        used: A binary for each distinct `runs.any` in the problem, or None.

    Examples:
        >>> import cvxpy as cp
        >>> part = bd.builders.cvxpy_part(bd.Problem({"x": [0, 1]}, "x"))
        >>> model = cp.Problem(cp.Minimize(part.variance), [*part.constraints, part.counts <= [4, 6]])
        >>> result = bd.builders.solve_model(model)
        >>> part.design().counts.round(2).tolist()
        [4, 6]
        >>> part.information.value.round(2).tolist(), len(part.informations)
        ([[10.0, 6.0], [6.0, 6.0]], 1)
    """

    def __init__(self, compiled: CompiledProblem, counts: Any, *ties: Any) -> None:
        level = _Level(name="variance", nonneg=True)
        level.part = self
        self._written = CvxpyDesign(compiled, counts, level)
        self.problem = compiled.problem
        self.counts = counts
        self.variance = self._written.variance
        self.used = self._written.used
        self.constraints = [*ties, *self._written.constraints]

    @cached_property
    def informations(self) -> list[Any]:
        """The information matrix in your units, nuisance effects last, for each draw of the response's parameters."""
        matrices = []
        for rows, known in zip(self.problem.rows, self.problem.known, strict=True):
            outer = (rows.swapaxes(1, 2) @ rows).reshape(len(rows), -1).T
            matrices.append(known.T @ known + cp.reshape(outer @ self.counts, (rows.shape[2],) * 2, order="C"))
        return matrices

    @property
    def information(self) -> Any:
        """The information matrix, which is affine in the counts. With several draws, that of the first."""
        return self.informations[0]

    def design(self) -> Design:
        """Read the answer, after the model has been solved in any way.

        Returns:
            The counts as a `Design`, checked and scored against the part's own problem.
        """
        return design_of(self._written.compiled, np.array(self.counts.value, dtype=float))

    def _load(self, counts: Array, variance: float) -> None:
        """Give the part's inner variables their values at a design."""
        self._written.level.value = variance / self._written.unit
        self._written.definitions.load(counts)


class _Level(cp.Variable):  # type: ignore[misc]
    """The variable behind a part's variance, by which `solve_model` finds the parts of a model."""

    part: CvxpyPart


def solve_cvxpy(model: Any, options: Options) -> ModelResult:
    levels = sorted((variable for variable in model.variables() if isinstance(variable, _Level)), key=lambda v: v.id)
    parts = [level.part for level in levels]
    before = {variable: variable.value for variable in model.variables()}
    try:
        reading, host = _read(model, parts)
        standing = solve_host(host, options)
    except BaseException:
        for variable, value in before.items():
            variable.save_value(value)
        raise
    assert standing.x is not None
    reading.load(standing.x)
    for part, place in zip(parts, host.parts, strict=True):
        part._load(standing.x[place.counts], standing.x[place.variance])
    values = {variable.id: variable.value for variable in model.variables()}
    for constraint in model.constraints:  # those of an earlier solve would mislead
        for dual in constraint.dual_variables:
            dual.save_value(None)
    model.unpack(Solution(cp.OPTIMAL if standing.closed else cp.USER_LIMIT, 0.0, values, {}, {}))
    return result_of(standing, reading.sign, float(model.objective.value))


def _read(model: Any, parts: list[CvxpyPart]) -> tuple[CvxpyReading, Host]:
    """The model without the parts' own constraints, which the search writes in its own way."""
    own = {constraint.id for part in parts for constraint in part._written.constraints}
    if not own <= {constraint.id for constraint in model.constraints}:
        raise InputError("the model uses a part without all of its constraints. Add `*part.constraints` to it.")
    # A variance is an absolute value only to make it convex. In the solver's copy it is a plain variable.
    plain = {id(part.variance): cp.Variable() for part in parts}
    watched = []
    for part in parts:
        watched += [part.counts, plain[id(part.variance)], *([] if part.used is None else [part.used])]
    constraints = [constraint for constraint in model.constraints if constraint.id not in own]
    _check_convex(model.objective, constraints)
    reading = read_cvxpy(model.objective.tree_copy(plain), [each.tree_copy(plain) for each in constraints], watched)

    form, columns, placed = reading.form, iter(reading.columns), []
    for part in parts:
        counts, (variance,), used = next(columns), next(columns), np.arange(0) if part.used is None else next(columns)
        compiled = part._written.compiled
        form = form.changed_at(counts, integer=form.integer[counts] | compiled.integer)
        form = form.changed_at(used, least=0, most=1, integer=True)
        placed.append(Part.within(form, compiled, counts, used, variance))
    return reading, Host.of(form, placed, None if reading.is_linear else reading.objective_at)


def _check_convex(objective: Any, constraints: list[Any]) -> None:
    if not objective.is_dcp():
        raise InputError(f"the objective, {_short(objective)}, is not convex. A variance can only be made small.")
    for constraint in constraints:
        if not constraint.is_dcp():
            raise InputError(f"the constraint {_short(constraint)} is not convex. Use binaries for either-or rules.")


def _short(part: Any) -> str:
    text = " ".join(str(part).split())
    return text if len(text) <= 80 else f"{text[:40]} ... {text[-35:]}"


def _is_whole(counts: Any) -> bool:
    """Whether an affine expression adds up whole multiples of integer variables. Random whole values show that."""
    if not counts.variables() or counts.parameters():
        return False
    if not all(each.attributes["integer"] is True or each.attributes["boolean"] is True for each in counts.variables()):
        return False
    random = np.random.default_rng(0)
    for _ in range(3):
        sample = {id(each): cp.Constant(random.integers(10**6, size=each.shape)) for each in counts.variables()}
        if (counts.tree_copy(sample).value % 1).any():
            return False
    return True
