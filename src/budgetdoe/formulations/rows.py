"""A problem's linear constraints as both libraries write them: sparse, and each on a scale near one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from budgetdoe.backends.units import largest_in_rows
from budgetdoe.inputs import Array
from budgetdoe.problem.constraint_set import ConstraintSet


class Rows(NamedTuple):
    """lower <= matrix @ x <= upper."""

    matrix: Any
    lower: Array
    upper: Array

    def scaled(self, most: Array) -> Rows:
        """Over the most that one variable can add to each row. Powers of two keep the division exact."""
        matrix = sparse.csr_array(self.matrix)
        largest = largest_in_rows(matrix, matrix.data * usual_counts(most)[matrix.indices])
        factors = 2.0 ** -np.floor(np.log2(np.where(largest > 0, largest, 1)))
        return Rows(sparse.csr_array(sparse.diags_array(factors) @ matrix), self.lower * factors, self.upper * factors)


def own_rows(constraint_set: ConstraintSet, most: Array) -> Rows:
    """The scaled rows over the counts and then the indicators."""
    matrix = sparse.hstack([sparse.csr_array(constraint_set.matrix), sparse.csr_array(constraint_set.indicator_matrix)])
    limits = np.append(most, np.ones(matrix.shape[1] - len(most)))
    return Rows(matrix, constraint_set.lower, constraint_set.upper).scaled(limits)


def members(constraint_set: ConstraintSet) -> Any:
    """A sparse row for each indicator, with a 1 at each of its candidates."""
    return sparse.csr_array(constraint_set.indicators, dtype=float)


def usual_counts(most: Array) -> Array:
    """The most that each candidate can be run, or one where that says nothing."""
    return np.where((most > 0) & (most < np.inf), most, 1.0)
