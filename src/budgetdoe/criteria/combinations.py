"""D_A: the volume of the confidence ellipsoid of several linear combinations of the parameters."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from budgetdoe.criteria.base import Model, Terms, linear_targets
from budgetdoe.criteria.determinant import DOptimal
from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.posterior import Span


@dataclass(frozen=True, eq=False)
class DAOptimal(DOptimal):
    """D for linear targets: a matrix with one a row, or a list of {term: coefficient}.

    Args:
        matrix: The targets, which must be independent.

    Examples:
        >>> shape = bd.DAOptimal([{"x": 1}, {"x**2": 1}])
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion=shape, constraints=[bd.RunCount(12)])
        >>> bd.solve(problem).counts.tolist()
        [4, 4, 4]
    """

    terms: Terms = field(default=None, init=False, repr=False)
    matrix: Any
    meaning = "log det of the targets' information"

    def targets(self, problem: Model) -> Array:
        targets = linear_targets(self.matrix, problem)
        if targets.ndim == 2 and targets.any() and (rank := Span(targets.T).rank) < len(targets):
            raise InputError(
                f"the criterion's {len(targets)} targets have rank {rank}, so their ellipsoid has no volume. "
                f"Keep {rank} that are independent: any such choice gives the same design."
            )
        return targets
