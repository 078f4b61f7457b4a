"""Numbers that users give term by term."""

from __future__ import annotations

import numpy as np

from budgetdoe.criteria.base import OnTerms
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, number, per_row
from budgetdoe.problem.declaration import Problem


def per_term(values: object, problem: Problem, name: str) -> Array:
    """One number for each parameter, from a number, a vector or {term: number}. Terms left out get NaN."""
    if not hasattr(values, "items"):
        return per_row(values, len(problem.parameters), name)
    result = np.full(len(problem.parameters), np.nan)
    for term, value in values.items():
        result[OnTerms([term]).targets(problem).any(axis=0)] = number(value, f"{name} for {term}")
    if np.isnan(result).all():
        raise InputError(f"{name} names no term. Choose from: {', '.join(problem.parameters[:20])}.")
    return result
