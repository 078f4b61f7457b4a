"""cvxpy constraints on a scale near one, whatever the units that they were written in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.constraints import Equality, Inequality

from budgetdoe.compiled.polytope import Polytope

HOMOGENEOUS = {"abs", "maximum", "minimum", "max", "min", "norm1", "norm_inf", "Pnorm", "PnormApprox", "sum_largest"}


def scaled_rows(polytope: Polytope, shares: Any) -> Iterator[Any]:
    """lower <= A counts <= upper, in terms of the shares, with each row over its largest coefficient."""
    spent = polytope.matrix @ polytope.least
    rows = polytope.matrix * (polytope.most - polytope.least)
    for row, low, high in zip(rows, polytope.lower - spent, polytope.upper - spent, strict=True):
        if not (size := np.abs(row).max()):
            continue
        if low == high:
            yield row / size @ shares == high / size
            continue
        # A limit that cannot be reached only harms the solver.
        if high < row.clip(min=0).sum():
            yield row / size @ shares <= high / size
        if low > row.clip(max=0).sum():
            yield row / size @ shares >= low / size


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
