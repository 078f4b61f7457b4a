"""Read users' own cvxpy constraints before any scaling is chosen, so that they may be in any units."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.constraints import Equality, Inequality

from budgetdoe.errors import InputError
from budgetdoe.problem.constraints import LinearConstraint
from budgetdoe.problem.declaration import Problem

HOMOGENEOUS = {"abs", "maximum", "minimum", "max", "min", "norm1", "norm_inf", "Pnorm", "PnormApprox", "sum_largest"}


def split_cvxpy(problem: Problem, extra: Callable[[Any], Any] | None) -> tuple[Problem, Callable[[Any], list[Any]]]:
    """The problem with the linear constraints of `extra` as its own rows, and a function that builds the others."""
    if extra is None:
        return problem, lambda counts: []
    if not callable(extra):
        raise InputError("extra must be a function of the counts, such as `lambda counts: [counts[0] <= 2]`.")
    probe = cp.Variable(problem.rules.size, nonneg=True, name="counts")
    try:
        given = extra(probe)
    except ValueError as error:
        raise InputError(f"extra cannot be built on {probe.size} counts ({error}). Check its shapes.") from error
    rows, curved = [], []
    for place, constraint in enumerate(
        given if isinstance(given, Iterable) and not hasattr(given, "args") else [given]
    ):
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


def divided(constraint: Any) -> Any:
    """The same constraint on a scale near one, the division reaching inside norms and squares."""
    if not isinstance(constraint, Inequality | Equality):
        return constraint
    sizes = [np.abs(side.value).max() for side in constraint.args if side.is_constant()]
    if not any(sizes):  # no limit sets the scale, so take it from a design
        for variable in constraint.variables():
            variable.value = np.full(variable.shape, 1 / variable.size)
        sizes = [np.abs(side.value).max() for side in constraint.args]
    size = max(sizes) if 0 < max(sizes) < np.inf else 1
    return constraint.copy([_over(side, size) for side in constraint.args])


def _over(expression: Any, size: float) -> Any:
    kind, arguments = type(expression).__name__, expression.args
    if expression.is_affine():
        return expression / size
    if kind in HOMOGENEOUS or kind in {"AddExpression", "NegExpression", "Sum", "index", "Hstack", "Promote"}:
        return expression.copy([_over(argument, size) for argument in arguments])
    if isinstance(expression, AffAtom) and kind in {"multiply", "MulExpression"}:
        factor = max(np.abs(argument.value).max() for argument in arguments if argument.is_constant()) or 1
        return expression.copy([a / factor if a.is_constant() else _over(a, size / factor) for a in arguments])
    if kind == "quad_over_lin":
        return expression.copy([_over(arguments[0], size**0.5), *arguments[1:]])
    if kind in {"Power", "PowerApprox"}:
        return expression.copy([_over(arguments[0], size ** (1 / float(expression.p.value)))])
    return expression / size
