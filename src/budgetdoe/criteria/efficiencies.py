"""Criteria made of efficiencies, each measured against the best relaxed design for its own criterion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from budgetdoe.criteria.base import AgainstBest, Criterion, Model, ResolvedCriterion
from budgetdoe.criteria.combined import CombinedCriterion
from budgetdoe.criteria.letters import as_criterion
from budgetdoe.criteria.single import CompiledCriterion, Frame
from budgetdoe.errors import InputError
from budgetdoe.inputs import per_row, positive


class OfEfficiencies(Criterion):
    """The loss is minus the logarithm of an efficiency, which is the design's value."""

    def value(self, resolved: ResolvedCriterion, loss: float) -> tuple[float, float]:
        return math.exp(-loss), -math.exp(-loss)

    def loss(self, resolved: ResolvedCriterion, value: object) -> float:
        raise InputError(
            f"{type(self).__name__} is an efficiency against the best design for the same budget, so it "
            "does not improve with the budget. Use a plain criterion, or `cheapest` with standard_errors."
        )


@dataclass(frozen=True, eq=False)
class WorstCase(OfEfficiencies):
    """The least efficiency over the response's parameter draws, each against the best relaxed design for it.

    Args:
        criterion: The criterion that each efficiency is measured by, other than E and G.

    Examples:
        >>> decay = bd.Nonlinear("exp(-rate * t)", {"rate": [0.25, 1]})
        >>> problem = bd.Problem({"t": [1, 2, 4]}, decay, criterion=bd.WorstCase("D"), constraints=[bd.RunCount(4)])
        >>> design = bd.solve(problem)
        >>> design.counts.tolist(), round(design.value, 2)
        ([1, 3, 0], 0.58)
    """

    criterion: Criterion | str = "D"
    meaning = "worst-case efficiency"
    smooth = False

    def resolve(self, problem: Model) -> ResolvedCriterion:
        if len(problem.rows) == 1:
            raise InputError("WorstCase needs several parameter draws in the response. Give them, or drop WorstCase.")
        if isinstance(self.criterion, Weighted):
            raise InputError("WorstCase takes one plain criterion. Give it one, or use Weighted alone for the average.")
        return ResolvedCriterion(self, parts=(resolve_for_efficiency(self.criterion, problem),))

    def compile(
        self, resolved: ResolvedCriterion, frames: Sequence[Frame], against_best: AgainstBest
    ) -> CompiledCriterion:
        draws = [against_best(draw) for draw in resolved.parts[0].compile(frames, against_best).singles()]
        return CombinedCriterion(draws, np.ones(len(draws)), math.inf)


@dataclass(frozen=True, eq=False)
class Weighted(OfEfficiencies):
    """A weighted mean of criteria, each divided by its own best relaxed value so that units do not matter.

    Args:
        criteria: Letters or criterion objects, other than E and G.
        weights: One for each criterion, on any scale.

    Examples:
        >>> both = bd.Weighted(["A", "D"], [3, 1])
        >>> problem = bd.Problem({"x": [-1, 0, 1]}, "x + x**2", criterion=both, constraints=[bd.RunCount(15)])
        >>> bd.solve(problem).counts.tolist()
        [4, 7, 4]
    """

    criteria: Sequence[Criterion | str]
    weights: ArrayLike = 1.0
    meaning = "weighted harmonic mean of the efficiencies"

    def resolve(self, problem: Model) -> ResolvedCriterion:
        parts = tuple(resolve_for_efficiency(part, problem) for part in self.criteria)
        if not parts:
            raise InputError("Weighted has no criteria. Give two or more.")
        weights = positive(per_row(self.weights, len(parts), "weights"), "weights")
        return ResolvedCriterion(self, parts=parts, weights=tuple(weights / weights.sum()))

    def compile(
        self, resolved: ResolvedCriterion, frames: Sequence[Frame], against_best: AgainstBest
    ) -> CompiledCriterion:
        parts = [against_best(part.compile(frames, against_best)) for part in resolved.parts]
        return CombinedCriterion(parts, np.array(resolved.weights), 1)


def resolve_for_efficiency(criterion: Criterion | str, problem: Model) -> ResolvedCriterion:
    """A criterion whose best value will be needed, to measure efficiencies against."""
    resolved = as_criterion(criterion).resolve(problem)
    if not resolved.criterion.smooth:
        raise InputError(
            f"{type(resolved.criterion).__name__} cannot be used inside Weighted, WorstCase or MinEfficiency. "
            "Make it the problem's criterion, or use A in place of E, and D or I in place of G."
        )
    return resolved
