"""Read users' own cvxpy constraints before any scaling is chosen, so that they may be in any units."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from budgetdoe.errors import InputError
from budgetdoe.problem.constraints import LinearConstraint
from budgetdoe.problem.declaration import Problem


def split_cvxpy(problem: Problem, extra: Callable[[Any], Any] | None) -> tuple[Problem, Callable[[Any], list[Any]]]:
    """The problem with the linear constraints of `extra` as its own rows, and a function that builds the others."""
    if extra is None:
        return problem, lambda counts: []
    if not callable(extra):
        raise InputError("extra must be a function of the counts, such as `lambda counts: [counts[0] <= 2]`.")
    probe = cp.Variable(problem.candidate_count, nonneg=True, name="counts")
    try:
        given = extra(probe)
    except ValueError as error:
        raise InputError(f"extra cannot be built on {probe.size} counts ({error}). Check its shapes.") from error
    rows, curved = [], []
    several = isinstance(given, Iterable) and not hasattr(given, "args")
    for place, constraint in enumerate(given if several else [given]):
        name = f"extra[{place}]"
        if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
            raise InputError(f"{name} is not a convex cvxpy constraint. For either-or rules, use pyomo_model.")
        if any(variable.attributes["integer"] or variable.attributes["boolean"] for variable in constraint.variables()):
            raise InputError(f"{name} has integer variables, which conic solvers do not take. Use pyomo_model.")
        if constraint.parameters():
            raise InputError(f"{name} has a cvxpy Parameter, but scaling depends on its value. Pass the number itself.")
        on_counts = [variable.id for variable in constraint.variables()] == [probe.id]
        if isinstance(constraint, Inequality | Equality) and constraint.expr.is_affine() and on_counts:
            rows.append(_linear(constraint, probe, name))
        else:
            curved.append(constraint)
    problem = replace(problem, constraints=[*problem.constraints, *rows])
    return problem, lambda counts: [constraint.tree_copy({id(probe): counts}) for constraint in curved]


def _linear(constraint: Any, probe: Any, name: str) -> LinearConstraint:
    probe.value = np.zeros(probe.size)
    limit, slope = -np.ravel(constraint.expr.value, order="F"), constraint.expr.grad[probe]
    matrix = slope.T if hasattr(slope, "toarray") else np.reshape(slope, (probe.size, -1)).T
    if isinstance(constraint, Equality):
        return LinearConstraint(matrix, limit, limit, name=name)
    if matrix.max() <= 0:  # cvxpy has turned a lower limit round
        return LinearConstraint(-matrix, lower=-limit, name=name)
    return LinearConstraint(matrix, upper=limit, name=name)
