"""A problem on other candidates, which measures designs as before."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from budgetdoe.criteria.base import Criterion
from budgetdoe.criteria.efficiencies import Weighted, WorstCase
from budgetdoe.criteria.largest_variance import GOptimal
from budgetdoe.criteria.letters import as_criterion
from budgetdoe.criteria.trace import IOptimal
from budgetdoe.problem.constraints import MinEfficiency
from budgetdoe.problem.declaration import Problem
from budgetdoe.problem.design import Design
from budgetdoe.problem.regions import Region


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionDesign(Design):
    """A design whose `problem` lists only some points of `region`, over which it is still meant to predict."""

    region: Region


def relisted(problem: Problem, candidates: Any, constraints: Any = None) -> Problem:
    """The parameters and the points to predict at stay those of `problem`, as by default do the constraints."""

    def kept(constraint: Any) -> Any:
        if isinstance(constraint, MinEfficiency):
            return replace(constraint, criterion=pinned(constraint.criterion, problem.candidates))
        return constraint

    return replace(
        problem,
        candidates=candidates,
        response=problem.bound_response,
        criterion=pinned(problem.criterion, problem.candidates),
        constraints=list(map(kept, problem.constraints if constraints is None else constraints)),
    )


def pinned(criterion: Any, candidates: Any) -> Criterion:
    """The criterion, naming its points wherever it would take them from the candidates."""
    match criterion := as_criterion(criterion):
        case IOptimal(points=None) if isinstance(candidates, Region) and not candidates.is_listed:
            points, weights = candidates.spread()
            return replace(criterion, points=candidates.table(points), weights=weights)
        case IOptimal(points=None) | GOptimal(points=None):
            return replace(criterion, points=candidates.listed() if isinstance(candidates, Region) else candidates)
        case WorstCase():
            return replace(criterion, criterion=pinned(criterion.criterion, candidates))
        case Weighted():
            return replace(criterion, criteria=[pinned(part, candidates) for part in criterion.criteria])
    return criterion
