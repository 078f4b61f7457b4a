"""Nonlinear cvxpy expressions on a scale near one, whatever the units that they were written in.

Dividing the rows of a cone cannot do this: the square of a cost in FLOPs becomes a cone that holds both 1 and 1e40.
So the division is moved inside each function that scales as a power of its arguments, which is tried on numbers.
"""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality


def divided(constraint: Any) -> Any:
    """The same constraint. Its scale is that of its limit, or else its value at a small design."""
    if not isinstance(constraint, Inequality) or constraint.expr.is_affine():
        return constraint
    limits = [usual_size(side) for side in constraint.args if side.is_constant() and np.any(side.value)]
    size = max(limits or map(usual_size, constraint.args))
    return constraint.copy([over(side, size) for side in constraint.args])


def usual_size(expression: Any) -> float:
    """The expression's largest magnitude where each variable's entries add up to one."""
    sample = {id(each): cp.Constant(np.full(each.shape, 1 / each.size)) for each in expression.variables()}
    size = _magnitude(expression.tree_copy(sample))
    return size if 0 < size < math.inf else 1.0


def over(expression: Any, size: float) -> Any:
    """expression / size, with the division as deep inside as it can go."""
    if expression.is_affine():
        return expression / size
    arguments = expression.args
    varying = [not argument.is_constant() for argument in arguments]
    # A constant factor takes as much of the division as makes it one.
    for place, argument in enumerate(arguments):
        if not varying[place] and _degree(expression, [other is argument for other in arguments]) == 1:
            factor = _magnitude(argument) or 1.0
            if factor != 1:
                smaller = [cp.Constant(other.value / factor) if other is argument else other for other in arguments]
                return over(expression.copy(smaller), size / factor)
    for scaled in (varying, [True] * len(arguments)):
        if degree := _degree(expression, scaled):
            pairs = zip(arguments, scaled, strict=True)
            return expression.copy([over(each, size ** (1 / degree)) if chosen else each for each, chosen in pairs])
    return expression / size


def _degree(atom: Any, scaled: list[bool]) -> float | None:
    """The power d, if multiplying the `scaled` arguments by any k multiplies the function by kᵈ."""
    random = np.random.default_rng(0)
    points = [each.value if each.is_constant() else random.uniform(1, 2, each.shape) for each in atom.args]
    # Arguments far above and far below the constants show any term that the constants hold apart.
    reach = (
        max(_magnitude(each) for each in atom.args if each.is_constant()) if any(map(_is_constant, atom.args)) else 1
    )
    degrees = []
    for level in (1e-3, 1e3):
        start = [
            p if each.is_constant() else p * level * (reach or 1) for p, each in zip(points, atom.args, strict=True)
        ]
        doubled = [2 * point if chosen else point for point, chosen in zip(start, scaled, strict=True)]
        try:
            with np.errstate(all="ignore"):
                before, after = (np.ravel(atom.copy([cp.Constant(p) for p in at]).value) for at in (start, doubled))
                degrees += list(np.log2(after / before)[(before != 0) | (after != 0)])
        except (ValueError, np.linalg.LinAlgError):  # the function needs a special argument, such as a symmetric one
            return None
    if degrees and np.isfinite(degrees).all() and np.ptp(degrees) < 1e-11:
        return round(float(degrees[0]), 12)
    return None


def _is_constant(expression: Any) -> bool:
    return bool(expression.is_constant())


def _magnitude(constant: Any) -> float:
    with np.errstate(all="ignore"):
        return float(abs(constant.value).max()) if np.ndim(constant.value) else float(abs(constant.value))
