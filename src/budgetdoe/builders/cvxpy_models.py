"""The relaxed design problem as a whole cvxpy model."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from budgetdoe.backends.cvxpy_units import divided
from budgetdoe.builders.cvxpy_parts import CvxpyPart, cvxpy_part
from budgetdoe.builders.solving import solve_model
from budgetdoe.errors import InputError
from budgetdoe.problem.constraints import LinearConstraint
from budgetdoe.problem.declaration import Problem, as_problem
from budgetdoe.problem.design import Design
from budgetdoe.solving.routes import solve
from budgetdoe.stopping import RELAXED_GAP


def cvxpy_model(problem: Problem, extra: Callable[[Any], Iterable[Any] | Any] | None = None) -> CvxpyModel:
    """The relaxed problem as an unsolved cvxpy model that minimises the variance.

    Args:
        problem: Over listed candidates.
        extra: Takes the counts, and returns convex constraints in your units. They may hold variables of your own.

    Returns:
        The model. For an objective of your own or several designs, use `cvxpy_part`.

    Examples:
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(10)])
        >>> built = bd.builders.cvxpy_model(problem, extra=lambda counts: [counts[0] <= 3])
        >>> built.solve().counts.round(2).tolist()
        [3.0, 0.0, 7.0]
    """
    probe = cp.Variable(as_problem(problem).candidate_count, nonneg=True, name="counts")
    rows, others = [], []
    for place, constraint in enumerate([] if extra is None else _constraints(extra, probe)):
        if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
            raise InputError(f"extra[{place}] is not a convex cvxpy constraint. Use binaries for either-or rules.")
        alone = [variable.id for variable in constraint.variables()] == [probe.id] and not constraint.parameters()
        if alone and isinstance(constraint, Inequality | Equality) and constraint.expr.is_affine():
            rows.append(_linear(constraint, probe, f"extra[{place}]"))
        else:
            others.append(constraint)
    # Linear constraints join the problem before any scale is chosen, so they may be in any units on any solver.
    part = cvxpy_part(replace(problem, constraints=[*problem.constraints, *rows]) if rows else problem, integer=False)
    others = [divided(constraint.tree_copy({id(probe): part.counts})) for constraint in others]
    return CvxpyModel(cp.Problem(cp.Minimize(part.variance), [*part.constraints, *others]), part.counts, part)


@dataclass(frozen=True, eq=False)
class CvxpyModel:
    """A relaxed design as a whole cvxpy model, from `cvxpy_model`.

    Attributes:
        problem: An ordinary unsolved `cvxpy.Problem`.
        counts: The expression for the runs at each candidate.

    Examples:
        >>> built = bd.builders.cvxpy_model(bd.Problem({"x": [-1, 0, 1]}, "x", constraints=[bd.RunCount(5)]))
        >>> built.problem.is_dcp()
        True
        >>> built.solve().counts.round(2).tolist()
        [2.5, 0.0, 2.5]
    """

    problem: cp.Problem
    counts: cp.Expression
    _part: CvxpyPart = field(repr=False)

    def solve(self, *, gap: float = RELAXED_GAP, time_limit: float | None = None, solver: str | None = None) -> Design:
        """Solve the model, and check the answer.

        Args:
            gap: As for `budgetdoe.solve`.
            time_limit: In seconds.
            solver: The name of a cvxpy solver. By default it is Clarabel, or HiGHS for Elfving's linear program.

        Returns:
            A checked `Design`.
        """
        if len(self.problem.constraints) > len(self._part.constraints):
            return solve_model(self.problem, gap, time_limit, solver=solver).designs[0]
        design = solve(self._part.problem, method="cvxpy", gap=gap, time_limit=time_limit, solver=solver)
        (shares,) = self.counts.variables()
        shares.value = np.ones(shares.size)
        shares.value = design.counts / self.counts.value
        return design


def _constraints(extra: Any, counts: Any) -> Iterable[Any]:
    if not callable(extra):
        raise InputError("extra must be a function of the counts, such as `lambda counts: [counts[0] <= 2]`.")
    try:
        given = extra(counts)
    except ValueError as error:
        raise InputError(f"extra cannot be built on {counts.size} counts ({error}). Check its shapes.") from error
    return given if isinstance(given, Iterable) and not hasattr(given, "args") else [given]


def _linear(constraint: Any, probe: Any, name: str) -> LinearConstraint:
    probe.value = np.zeros(probe.size)
    limit, slope = -np.ravel(constraint.expr.value, order="F"), constraint.expr.grad[probe]
    matrix = slope.T if hasattr(slope, "toarray") else np.reshape(slope, (probe.size, -1)).T
    if isinstance(constraint, Equality):
        return LinearConstraint(matrix, limit, limit, name=name)
    if matrix.max() <= 0:  # cvxpy has turned a lower limit round
        return LinearConstraint(-matrix, lower=-limit, name=name)
    return LinearConstraint(matrix, upper=limit, name=name)
