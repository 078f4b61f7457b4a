"""What a design means for each candidate: how well it is predicted, and how much a run there would help."""

from __future__ import annotations

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array
from budgetdoe.problem.design import Design, as_design
from budgetdoe.problem.matrices import row_minima, row_of
from budgetdoe.solving.preparing import prepare


def prediction_variance(design: Design, points: object = None) -> Array:
    """At `points` or each candidate: summed over outputs, averaged over draws, and infinite where not estimable."""
    gradients = as_design(design).problem.gradient(points)
    total = np.zeros(gradients.shape[1])
    for gradient, posterior in zip(gradients, design.posteriors, strict=True):
        rows = np.pad(gradient.reshape(-1, gradient.shape[-1]), ((0, 0), (0, posterior.size - gradient.shape[-1])))
        variances = np.where(posterior.span.determines(rows), ((rows @ posterior.span.whitening) ** 2).sum(1), np.inf)
        total += variances.reshape(len(total), -1).sum(axis=1)
    return total / len(gradients)


def sensitivity(design: Design) -> Array:
    """The gain from spending on each candidate, over the design's own mean gain for the same spending.

    Under one budget or run count, a relaxed design is optimal exactly when this is nowhere above 1 (the equivalence
    theorem). Under several, the cost is that of the tightest.
    """
    problem = as_design(design).problem
    counts = design.counts.astype(float)
    compiled = prepare(problem, integer=bool(problem.constraint_set.indicator_count), limited=False)
    if not compiled.criterion.smooth:
        raise InputError(
            f"{type(problem.criterion).__name__} has no derivative at its optimum, and so no one sensitivity function. "
            "Read its efficiency_bound, or `evaluate` the counts under A, D or I."
        )
    scores = compiled.criterion.padded(1e-10).tangent(counts).scores
    constraint_set = problem.constraint_set
    cost = np.ones(len(counts))
    if len(
        limits := np.flatnonzero(
            (row_minima(constraint_set.matrix) > 0) & (constraint_set.upper > 0) & (constraint_set.upper < np.inf)
        )
    ):
        cost = row_of(
            constraint_set.matrix,
            limits[np.argmax(constraint_set.totals(counts)[0][limits] / constraint_set.upper[limits])],
        )
    if not scores @ counts > 0:
        raise InputError("the design has no run that informs the criterion. Give it at least one.")
    return scores / cost * (cost @ counts) / (scores @ counts)
