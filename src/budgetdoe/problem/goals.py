"""A criterion resolved against a problem: checked target matrices, and how several are combined."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from budgetdoe.errors import InputError
from budgetdoe.inputs import Array, finite, per_row, positive
from budgetdoe.problem.criteria import Criterion, CustomCriterion, Weighted, WorstCase, as_criterion

if TYPE_CHECKING:
    from budgetdoe.problem.declaration import Problem


@dataclass(frozen=True, eq=False)
class Goal:
    """Either `targets`, as (draws, targets, parameters with nuisance), or weighted `parts`."""

    criterion: Criterion
    targets: Array | None = None
    parts: tuple[Goal, ...] = ()
    weights: tuple[float, ...] = ()

    def all_targets(self) -> list[Array]:
        if self.targets is not None:
            return [self.targets]
        return [targets for part in self.parts for targets in part.all_targets()]


def make_goal(criterion: Criterion | str, problem: Problem) -> Goal:
    criterion = as_criterion(criterion)
    if isinstance(criterion, WorstCase):
        if len(problem.rows) == 1:
            raise InputError("WorstCase needs several parameter draws in the response. Give them, or drop WorstCase.")
        if isinstance(criterion.criterion, Weighted):
            raise InputError("WorstCase takes one plain criterion. Give it one, or use Weighted alone for the average.")
        return Goal(criterion, parts=(efficiency_goal(criterion.criterion, problem),))
    if isinstance(criterion, Weighted):
        parts = tuple(efficiency_goal(part, problem) for part in criterion.criteria)
        if not parts:
            raise InputError("Weighted has no criteria. Give two or more.")
        weights = positive(per_row(criterion.weights, len(parts), "weights"), "weights")
        return Goal(criterion, parts=parts, weights=tuple(weights / weights.sum()))
    targets = finite(criterion.targets(problem), "the criterion's targets")
    size = len(problem.parameters)
    if targets.ndim < 2 or not targets.any():
        raise InputError("the criterion has no target. Name a term, or give a non-zero coefficient or weight.")
    if targets.shape[-1] != size:
        raise InputError(
            f"the criterion's targets have {targets.shape[-1]} entries. Give one for all {size} parameters."
        )
    if isinstance(criterion, CustomCriterion):
        _spot_check(criterion, targets.shape[-2])
    if nuisance := len(problem.regressors.nuisance_sd):
        targets = np.concatenate([targets, np.zeros((*targets.shape[:-1], nuisance))], axis=-1)
    return Goal(criterion, np.broadcast_to(targets, (len(problem.rows), *targets.shape[-2:])))


def efficiency_goal(criterion: Criterion | str, problem: Problem) -> Goal:
    """A goal whose best value will be needed as a yardstick."""
    goal = make_goal(criterion, problem)
    if not goal.criterion.smooth:
        raise InputError(
            f"{type(goal.criterion).__name__} cannot be used inside Weighted, WorstCase or MinEfficiency. "
            "Make it the problem's criterion, or use A in place of E, and D or I in place of G."
        )
    if len(problem.rules.groups):
        raise InputError(
            "efficiencies are measured against a relaxed design, which constraints on `runs.any` do not have. "
            "Use one plain criterion with them, or LOptimal for a weighted sum of variances."
        )
    return goal


def _spot_check(criterion: CustomCriterion, size: int) -> None:
    """The bounds rest on the tangents of 1/size lying above it. Try that at a few covariances."""
    random = np.random.default_rng(0)
    name = type(criterion).__name__
    for _ in range(10):
        here, there = (root @ root.T / size for root in random.standard_normal((2, size, 2 * size)))
        value, slope = criterion.size(here), finite(criterion.gradient(here), f"{name}.gradient", ndim=2)
        if not (value > 0 and np.isclose(criterion.size(2 * here), 2 * value, rtol=1e-6, atol=0)):
            raise InputError(f"{name}.size must be positive and double when the covariance does. Take a suitable root.")
        change = (criterion.size(here + 1e-6 * there) - criterion.size(here - 1e-6 * there)) / 2e-6
        if slope.shape != here.shape or not np.isclose((slope * there).sum(), change, rtol=1e-4, atol=1e-8 * value):
            raise InputError(f"{name}.gradient is not the derivative of its size. Correct one of them.")
        tangent = np.trace(slope @ here @ np.linalg.solve(there, here)) / value**2
        if tangent * criterion.size(there) < 1 - 1e-6 or np.linalg.eigvalsh(slope + slope.T)[0] < -1e-8 * slope.trace():
            raise InputError(
                f"{name}.size has no valid bound. Use a size that is convex and grows with the covariance."
            )
